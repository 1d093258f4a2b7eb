"""Run recipes, and tell what differs from the status that their headers record."""
