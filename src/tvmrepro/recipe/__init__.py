"""Recipes: their header, where they are found, and all that goes with one in a run."""
