"""Choosing documents by their fields, by a sample, or by a list of those to take down."""
