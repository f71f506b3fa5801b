"""Turns a window of tokens into examples. This package knows arrays, and nothing of files."""
