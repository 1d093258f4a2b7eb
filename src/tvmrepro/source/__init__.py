"""Python source: parsing it, what its names stand for, and editing it."""
