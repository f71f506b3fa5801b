"""What more workers gain, against as many separate builds side by side, by the wall clock.

    python -m benchmarks.workers CORPUS.jsonl [--workers 2] [--recipe bert] [--rounds 5]

Separate builds share only the machine, so their gain is the most that it allows.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from threading import Barrier

from benchmarks.timed_build import warm_up
from corpusforge import build
from corpusforge.jobs.executors import count_workers


def timed(recipe: str, corpus: Path, workers: int, start: Barrier) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        warm_up(recipe, Path(scratch), {})
        start.wait()
        started = time.perf_counter()
        build(recipe, corpus, Path(scratch, "out"), workers=workers)
        seconds = time.perf_counter() - started
        start.wait()  # so that no build competes with the removal of another
    return seconds


def builds_a_second(recipe: str, corpus: Path, builds: int, workers: int) -> float:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(builds, context) as pool:
        start = manager.Barrier(builds)
        runs = [pool.submit(timed, recipe, corpus, workers, start) for _ in range(builds)]
        return sum(1 / run.result() for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--workers", type=int, default=count_workers(None))
    parser.add_argument("--recipe", default="bert")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    count, size = options.workers, options.corpus.stat().st_size / 1e6
    ways = {"1 worker": (1, 1), f"{count} workers": (1, count), f"{count} builds": (count, 1)}
    rounds = [
        [size * builds_a_second(options.recipe, options.corpus, *way) for way in ways.values()]
        for _ in range(options.rounds)
    ]
    print("| | MB/s, median | Range | Gain |\n|---|--:|--:|--:|")
    alone = median(speeds[0] for speeds in rounds)
    for name, speeds in zip(ways, zip(*rounds, strict=True), strict=True):
        spread, gain = f"{min(speeds):.0f}–{max(speeds):.0f}", median(speeds) / alone
        print(f"| {name} | {median(speeds):.0f} | {spread} | {gain:.2f}× |")


if __name__ == "__main__":
    main()
