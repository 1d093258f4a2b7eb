"""Python source: `tree` parses and locates, `script` resolves names, `editing` changes text."""
