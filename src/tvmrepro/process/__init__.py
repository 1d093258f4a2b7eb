"""How every child process starts, is limited and ends."""
