"""What the user would miss: stored runs, and what was found out about a script."""
