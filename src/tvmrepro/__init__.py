"""Reproduce, bisect and report bugs in Apache TVM. Programs start from `tvmrepro.api`."""

# Recipes import this file beside TVM, on Python 3.7 and without the tool's dependencies.
__version__ = "0.1.0"
