"""From a raw outcome to a failure, and from a failure to a verdict. Nothing here does I/O."""
