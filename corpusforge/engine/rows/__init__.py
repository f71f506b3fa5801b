"""The way from a split of the corpus to rows: windows, their passages, and examples."""
