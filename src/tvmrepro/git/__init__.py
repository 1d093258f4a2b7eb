"""git: a private clone, its history, and the work tree that builds happen in."""
