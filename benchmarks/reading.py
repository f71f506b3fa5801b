"""Tokens a second of one core, from files to tensors with fresh masks, beside the usual routes.

    python -m benchmarks.reading CORPUS.jsonl[.gz] [--seconds 5] [--memory] [--sources 500]

All read the same rows of 512 tokens in random order, in this process, at batch 256. Times are
CPU seconds. litdata is measured if it is installed; it has no masks of its own.
With --sources, it compares only one folder and a plan of so many folders of the same text.
"""

import argparse
import gzip
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import yaml

import corpusforge
from corpusforge.kernels.arrays import Lists, to_arrow
from corpusforge.marks import WORD
from corpusforge.objectives.corruption import restore

BATCH, LENGTH = 256, 512
BASELINE = "datasets + stock collator, tokens"
Route = Callable[[], Iterable[Any]]  # gives one epoch of batches


def build(corpus: str, folder: Path, copies: int = 1) -> Path:
    settings = {"select.unit": "word", "copies": copies}
    options = {"tokenizer": "google-bert/bert-base-uncased", "max_length": LENGTH, "validation": 0}
    corpusforge.build("roberta", corpus, folder, settings=settings, **options)
    return folder


def our_routes(folder: Path) -> Iterator[tuple[str, Route]]:
    from torch.utils.data import DataLoader

    loader = corpusforge.Loader(folder, BATCH, workers=0)
    for _ in loader:  # the first epoch reads stored masks, which would be too easy
        pass
    yield "corpusforge.Loader, whole words", lambda: loader
    data = corpusforge.load(folder)
    data.set_epoch(1)
    batches = DataLoader(data, BATCH, shuffle=True, collate_fn=data.collate)
    yield "corpusforge.load + DataLoader, whole words", lambda: batches


def peer_routes(folder: Path, scratch: Path) -> Iterator[tuple[str, Route]]:
    import datasets
    import pyarrow as pa
    from torch.utils.data import DataLoader
    from transformers import DataCollatorForLanguageModeling, PreTrainedTokenizerFast

    data = corpusforge.load(folder)
    rows = data.rows(np.arange(len(data)))
    ids, marks = rows["input_ids"], rows["marks"].values
    restore(rows)
    specials = np.isin(ids.values, list(data.manifest.special_ids.values()))
    # The stock collator finds words by their offsets, which touch within a word.
    ends = np.cumsum(1 + (marks & WORD), dtype=np.int32)
    pairs = pa.FixedSizeListArray.from_arrays(np.column_stack([ends - 1, ends]).ravel(), 2)
    table = {
        "input_ids": to_arrow(Lists(ids.values.astype(np.int32), ids.offsets)),
        "special_tokens_mask": to_arrow(Lists(specials.astype(np.int8), ids.offsets)),
        "offset_mapping": pa.ListArray.from_arrays(ids.offsets.astype(np.int32), pairs),
    }
    datasets.disable_progress_bars()
    datasets.Dataset(pa.table(table)).save_to_disk(scratch / "datasets")
    stored = datasets.load_from_disk(scratch / "datasets")
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"),
        **{f"{role}_token": f"[{role.upper()}]" for role in ("mask", "pad", "cls", "sep")},
    )
    stock = DataCollatorForLanguageModeling(tokenizer)
    plain = stored.remove_columns("offset_mapping")
    yield BASELINE, partial(DataLoader, plain, BATCH, shuffle=True, collate_fn=stock)

    whole = DataCollatorForLanguageModeling(tokenizer, whole_word_mask=True)

    def collate_words(examples: list[dict[str, Any]]) -> Any:
        width = max(len(example["input_ids"]) for example in examples)
        for example in examples:  # the tokenizer pads all but these
            example["offset_mapping"] += [[0, 0]] * (width - len(example["input_ids"]))
        return whole(examples)

    words = partial(DataLoader, stored, BATCH, shuffle=True, collate_fn=collate_words)
    yield "datasets + stock collator, whole words", words
    if find_spec("litdata"):
        yield from litdata_routes(ids, scratch / "litdata", stock)


def litdata_routes(ids: Lists, folder: Path, stock: Any) -> Iterator[tuple[str, Route]]:
    import torch
    from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
    from litdata.streaming import Cache

    cache = Cache(str(folder), chunk_bytes="64MB", item_loader=TokensLoader())
    for row in range(len(ids.offsets) - 1):
        cache[row] = torch.from_numpy(ids.at(row).astype(np.int64))
    cache.done()
    cache.merge()
    data = StreamingDataset(str(folder), item_loader=TokensLoader(LENGTH), shuffle=True)
    for name, collate in (
        ("litdata + stock collator, tokens", stock),
        ("litdata, no masks", lambda rows: {"input_ids": torch.stack(rows)}),
    ):
        yield name, partial(StreamingDataLoader, data, batch_size=BATCH, collate_fn=collate)


def tokens_per_second(route: Route, seconds: float) -> float:
    """Counts the padding too, of which packed rows have little."""
    batches = (batch for _ in count() for batch in route())
    next(batches)
    tokens, start = 0, time.process_time()
    while (elapsed := time.process_time() - start) < seconds:
        tokens += next(batches)["input_ids"].numel()
    return tokens / elapsed


def peak_megabytes(folder: Path) -> float:
    process = psutil.Process()
    batches = corpusforge.Loader(folder, BATCH, epochs=2, tensors="numpy")
    return max(process.memory_info().rss for _ in batches) / 1e6


def write_plan(corpus: str, recipe: str, sources: int, scratch: Path) -> tuple[Path, Path]:
    """Return a folder of all the text, and a plan of three stages over folders of its parts."""
    with (gzip.open if corpus.endswith(".gz") else open)(corpus, "rb") as file:
        lines = file.readlines()
    options = {"max_length": LENGTH, "workers": 1}
    corpusforge.build(recipe, corpus, whole := scratch / recipe, **options)
    folders = {f"part-{number}": str(scratch / f"{recipe}-{number}") for number in range(sources)}
    for number, folder in enumerate(folders.values()):
        (text := scratch / f"{number}.jsonl").write_bytes(b"".join(lines[number::sources]))
        corpusforge.build(recipe, text, folder, **options)
    stages = [{"tokens": "10B", "weights": dict.fromkeys(folders, 1)} for _ in range(3)]
    (plan := scratch / f"{recipe}.yaml").write_text(
        yaml.dump({"sources": folders, "stages": stages})
    )
    return whole, plan


def seconds_to_first_batch(plan: Path, folder: Path) -> float:
    """Imports and loading the kernels are left out, since one folder needs those too."""
    next(iter(corpusforge.Loader(folder, BATCH, workers=0)))
    start = time.process_time()
    next(iter(corpusforge.Loader(plan, BATCH, workers=0)))
    return time.process_time() - start


def compare_sources(folder: Path, plan: Path, seconds: float) -> None:
    logging.disable()  # each source warns that it repeats
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        wait = fresh.submit(seconds_to_first_batch, plan, folder).result()
    for size in 32, BATCH:
        speeds = []
        for data, steps in (folder, 10**6), (plan, None):
            batches = iter(corpusforge.Loader(data, size, steps=steps, workers=0))
            for _ in islice(batches, 3 * len(corpusforge.load(folder)) // size):
                pass  # so that every shard has been checked, and masks are drawn
            speeds.append(tokens_per_second(partial(iter, batches), seconds) / 1e6)
        one, many = speeds
        print(
            f"| {folder.name} | {wait:.1f} | {size} | {one:.1f} | {many:.1f} | {many / one:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus")
    parser.add_argument("--seconds", type=float, default=5, help="for each route")
    parser.add_argument("--memory", action="store_true", help="also read 4 and 40 copies")
    parser.add_argument("--sources", type=int, help="mix so many folders")
    options = parser.parse_args()
    import torch

    torch.set_num_threads(1)
    with TemporaryDirectory() as scratch:
        if options.sources:
            print("| Recipe | First batch, s | Batch | One folder | The plan | Ratio |")
            print("|---|--:|--:|--:|--:|--:|")
            for recipe in "llama", "roberta":
                written = write_plan(options.corpus, recipe, options.sources, Path(scratch))
                compare_sources(*written, options.seconds)
            return
        folder = build(options.corpus, Path(scratch, "built"))
        routes = [*our_routes(folder), *peer_routes(folder, Path(scratch))]
        speeds = {name: tokens_per_second(route, options.seconds) for name, route in routes}
        print("| Route | Million tokens a second | Ratio |\n|---|--:|--:|")
        for name, speed in speeds.items():
            print(f"| {name} | {speed / 1e6:.1f} | {speed / speeds[BASELINE]:.1f} |")
        for copies in (4, 40) if options.memory else ():
            larger = build(options.corpus, Path(scratch, f"copies-{copies}"), copies)
            size = sum(shard.size for shard in corpusforge.load(larger).shards) / 1e6
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                peak = fresh.submit(peak_megabytes, larger).result()
            print(f"\n{size:,.0f} MB of shards: at most {peak:.0f} MB resident")


if __name__ == "__main__":
    main()
