"""Which files an argument names, which of them are read, and in which format."""
