"""Whether a change fixes a bug, and whether its tests prove that."""
