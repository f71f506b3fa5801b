"""What reading costs for the same text in one file, in many small ones, and in many gzip files.

    python -m benchmarks.inputs CORPUS.jsonl [--files 100000] [--workers N]

Each time covers listing, fingerprinting and parsing, but not tokenising.
"""

import argparse
import gzip
import json
import tempfile
import time
from pathlib import Path

from corpusforge.jobs.executors import count_workers
from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from corpusforge.sources.slices import InputSlice
from corpusforge.storage.threads import work_ahead


def lay_out(root: Path, texts: list[str]) -> None:
    lines = [json.dumps({"text": text}, ensure_ascii=False).encode() + b"\n" for text in texts]
    layouts = {
        "one.jsonl": [b"".join(lines)],
        "small.jsonl": lines,
        "small.txt": [text.encode() for text in texts],
        "many.jsonl.gz": [gzip.compress(b"".join(lines[first::32]), 6) for first in range(32)],
    }
    for name, contents in layouts.items():
        (root / name).mkdir()
        for index, content in enumerate(contents):
            (root / name / f"{index}-{name}").write_bytes(content)


def seconds_to_read(folder: Path, workers: int) -> float:
    started = time.perf_counter()
    sources = open_sources([folder], Input())
    sources.fingerprints()
    for _ in work_ahead(InputSlice.read, sources.slices(threads=workers), workers):
        pass
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    workers = count_workers(arguments.workers)
    pieces = open_sources([arguments.corpus], Input()).slices()
    text = "\n".join(text for piece in pieces for text in piece.read().texts.strings())
    step = -(-len(text) // arguments.files)
    with tempfile.TemporaryDirectory() as scratch:
        lay_out(Path(scratch), [text[start : start + step] for start in range(0, len(text), step)])
        print(f"{'layout':16}{'files':>8}{'s, 1 worker':>14}{f's, {workers} workers':>14}")
        for folder in sorted(Path(scratch).iterdir()):
            one, all = (min(seconds_to_read(folder, n) for _ in range(3)) for n in (1, workers))
            print(f"{folder.name:16}{len(list(folder.iterdir())):8}{one:14.2f}{all:14.2f}")


if __name__ == "__main__":
    main()
