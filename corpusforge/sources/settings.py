"""The `input` section of a recipe."""

from typing import Literal

from corpusforge.section import Section

Format = Literal[
    "auto", "json", "parquet", "arrow", "csv", "tsv", "text", "code", "fasta", "wikiextractor"
]


class Input(Section):
    """How files become documents."""

    format: Format = "auto"
    text_field: str = "text"
    encoding: str = "utf-8"
    documents: Literal["file", "block", "line"] = "file"
    records: Literal["text", "dialogue", "graded_pair"] = "text"
    quotes: Literal["auto", "cells", "text"] = "auto"  # what they are in a tab-separated file
    broken_records: Literal["stop", "skip"] = "stop"
