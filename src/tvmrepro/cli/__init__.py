"""The command line: each module parses one command, calls `api` and prints the result.

Nothing outside this package prints.
"""
