"""Recipes: their header, where they are found, and how they move between TVM versions."""
