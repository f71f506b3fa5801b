"""What the name of a file says about its format."""

import re

CODE = "source code"
_CODE_SUFFIXES = """
    adb asm bash bat c cc cjs clj cmake cpp cs css cu cuh cxx dart el elm erl ex exs f f90 f95 fs
    glsl go gradle groovy h hh hpp hs java jl js jsx kt kts lean lisp lua m mjs ml mli mm nim pas
    php pl pm proto ps1 py pyi pyx r rb rkt rs scala scm scss sh sol sql sv svelte swift tcl tex tf
    ts tsx v vb vhd vue zig zsh
"""
MARKUP = ("md", "markdown", "rst")
FORMATS = {
    **dict.fromkeys(["jsonl", "ndjson"], "JSON Lines"),
    "json": "JSON",
    "parquet": "Parquet",
    **dict.fromkeys(["arrow", "arrows", "feather", "ipc"], "Arrow"),
    "csv": "CSV",
    "tsv": "TSV",
    **dict.fromkeys(["txt", "text", *MARKUP], "text"),
    **dict.fromkeys(["fasta", "fa", "faa", "fna", "ffn", "fas"], "FASTA"),
    **dict.fromkeys(_CODE_SUFFIXES.split(), CODE),
}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zstd")
_WIKIEXTRACTOR = re.compile(r"wiki_\d+")


def uncompressed(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(_COMPRESSED) else name


def base_name(name: str) -> str:
    """Return the last step of a path, in lower case and without the suffix of a compression."""
    return uncompressed(name.rpartition("/")[2].lower())


def suffix_of(name: str) -> str:
    """Return the suffix of the base name, such as "jsonl" for "data/A.JSONL.gz"."""
    _, dot, suffix = base_name(name).rpartition(".")
    return suffix if dot else ""


def named_format(name: str) -> str | None:
    if suffix := suffix_of(name):
        return FORMATS.get(suffix)
    return "WikiExtractor" if _WIKIEXTRACTOR.fullmatch(base_name(name)) else None


def is_archive(name: str) -> bool:
    return suffix_of(name) in ("zip", "tar", "tgz", "tbz", "tbz2", "txz")
