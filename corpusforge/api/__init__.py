"""`build` and `inspect` for programs and notebooks, which have objects where a shell has files."""
