"""Finding the release, then the commit, at which a script's verdict changed."""
