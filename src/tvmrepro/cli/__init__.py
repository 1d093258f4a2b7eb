"""The command line: one thin module for each command. Nothing outside this package prints.

`--help` imports every command's module, so each imports its machinery inside its function.
"""
