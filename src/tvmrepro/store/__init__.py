"""Caches and run records: locks, atomic writes and format versions."""
