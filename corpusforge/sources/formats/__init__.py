"""A reader for each format, which cuts a file into slices and parses those."""
