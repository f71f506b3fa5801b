"""Time and peak memory of whole builds, as the input grows or takes awkward shapes.

    python benchmarks/scaling.py FOLDER_OF_TEXT [--sizes 25 250 2500] [--only sizes line ...]

The text is repeated as needed, each copy of a document with its own first line. Every build runs
in a new process, after a small one there has loaded the kernels. It needs Linux for peak memory.
"""

import argparse
import json
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from itertools import count, islice
from pathlib import Path

import loky
import numpy as np

from corpusforge import build
from corpusforge.engine.rows.windows import WindowPlan
from corpusforge.engine.shards import plan_shards
from corpusforge.jobs.executors import count_workers
from corpusforge.recipes.files import load_recipe
from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from corpusforge.store.corpus_record import Corpus, Part
from corpusforge.store.holdout import Holdout

CASES = ["sizes", "words", "line", "files", "workers", "plan"]
MB = 10**6
DOCUMENT_CHARACTERS = 20_000  # longer ones are cut, so that all corpora give similar rows


def real_documents(source: str, characters: int = DOCUMENT_CHARACTERS) -> Iterator[str]:
    for copy in count():
        for piece in open_sources([source], Input()).slices():
            for text in piece.read().texts.strings():
                for start in range(0, len(text), characters):
                    yield f"Copy {copy}.\n{text[start : start + characters]}"


def unrepeating_documents() -> Iterator[str]:
    rng = np.random.default_rng(0)
    while True:
        letters = rng.integers(ord("a"), ord("z") + 1, DOCUMENT_CHARACTERS, np.uint8)
        letters[9::10], letters[198::200] = ord(" "), ord(".")
        yield letters.tobytes().decode()


def up_to(megabytes: float, documents: Iterable[str]) -> Iterator[str]:
    size = 0
    for document in documents:
        yield document
        if (size := size + len(document.encode())) >= megabytes * MB:
            return


def write_lines(path: Path, documents: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps({"text": d}, ensure_ascii=False) + "\n" for d in documents)
    return path


def timed_build(recipe: str, warm_up: Path, source: Path, workers: int) -> tuple[float, float]:
    build(recipe, warm_up, output := source.with_name("out"), workers=1)
    shutil.rmtree(output)
    started = time.perf_counter()
    build(recipe, source, output, workers=workers)
    seconds = time.perf_counter() - started
    shutil.rmtree(output)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return seconds, int(peak) * 1024 / MB


class Table:
    def __init__(self, recipe: str, warm_up: Path) -> None:
        self._recipe, self._warm_up = recipe, warm_up
        print(f"{'':32}{'MB':>8}{'seconds':>9}{'MB/s':>8}{'peak MB':>9}")

    def add(self, name: str, source: Path, workers: int = 1) -> float:
        size = sum(
            f.stat().st_size for f in (source.rglob("*.txt") if source.is_dir() else [source])
        )
        with loky.ProcessPoolExecutor(1) as pool:
            job = pool.submit(timed_build, self._recipe, self._warm_up, source, workers)
            seconds, peak = job.result()
        print(f"{name:32}{size / MB:8.0f}{seconds:9.2f}{size / MB / seconds:8.1f}{peak:9.0f}")
        return seconds


def compare_small_files(table: Table, scratch: Path, source: str, files: int) -> None:
    documents = list(islice(real_documents(source, characters=2000), files))
    for number, document in enumerate(documents):
        path = scratch / "files" / f"{number // 1000:04}" / f"{number:07}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(document, "utf-8")
    one = table.add("their text in one file", write_lines(scratch / "in.jsonl", documents))
    many = table.add(f"{files:,} small files", scratch / "files")
    print(f"  small files take {many / one:.2f} times as long")


def time_plan(recipe_name: str, pieces: int) -> None:
    """The second plan, for parts of a million tokens each."""
    counts = {"documents": 300, "empty_documents": 0, "characters": 0, "lost_characters": 0}
    part = Part(path="", size=0, xxh3_128="", tokens=10**6, held_out_tokens=10**4, **counts)
    parts = [part.model_copy(update={"path": f"corpus/{n}.arrow"}) for n in range(pieces)]
    corpus = Corpus(read_as="", inputs=[], skipped=[], analysers={}, parts=parts)
    recipe, shards, started = load_recipe(recipe_name), 0, time.perf_counter()
    for split in "train", "validation":
        plan = WindowPlan.of(Path(), corpus, split, Holdout(share=0.01), recipe.window_tokens)
        shards += len(plan_shards(recipe, next(iter(recipe.all_tasks)), plan))
    print(
        f"Planning {shards:,} shards from {pieces:,} pieces: {time.perf_counter() - started:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a folder, file or glob of text")
    parser.add_argument("--recipe", default="roberta", help="one that can use a single document")
    parser.add_argument("--sizes", type=float, nargs="+", default=[25, 250, 2500], help="in MB")
    parser.add_argument("--line", type=float, default=100, help="in MB")
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--pieces", type=int, default=10**6)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    source, sizes = options.source, options.sizes

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        path = scratch / "in.jsonl"
        warm_up = write_lines(scratch / "warm-up.jsonl", up_to(0.2, real_documents(source)))
        table = Table(options.recipe, warm_up)
        for size in sizes if "sizes" in options.only else ():
            table.add("real text", write_lines(path, up_to(size, real_documents(source))))
        for size in sizes[:2] if "words" in options.only else ():
            table.add(
                "words that never repeat", write_lines(path, up_to(size, unrepeating_documents()))
            )
        if "line" in options.only:
            line = " ".join(up_to(options.line, real_documents(source))).replace("\n", " ")
            table.add("one line", write_lines(path, [line]))
        if "files" in options.only:
            compare_small_files(table, scratch, source, options.files)
        if "workers" in options.only:
            write_lines(path, up_to(sizes[:2][-1], real_documents(source)))
            cores = count_workers(None)
            ratio = table.add("1 worker", path) / table.add(f"{cores} workers", path, cores)
            print(f"  {cores} workers are {ratio:.2f} times as fast")
    if "plan" in options.only:
        time_plan(options.recipe, options.pieces)


if __name__ == "__main__":
    main()
