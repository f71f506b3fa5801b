"""The two kinds of input, text and built folders, and how they join into one corpus."""
