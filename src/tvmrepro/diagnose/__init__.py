"""Where a failure comes from: its stage, its compiler pass and its native frames."""
