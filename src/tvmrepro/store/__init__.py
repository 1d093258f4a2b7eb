"""Places on disk: locks, atomic writes, format versions and the cache."""
