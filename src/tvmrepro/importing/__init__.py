"""From somebody's report to a recipe. Nothing here runs what it reads."""
