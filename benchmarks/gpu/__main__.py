"""All that only a GPU can tell, in parts that each end within ten minutes and need no network.

    python -m benchmarks.gpu CORPUS [--only PART]... [--results FILE] [--smoke]

The parts, the most valuable first:

kernel      Flash attention against plain, with dropout, grouped keys and each kind of window.
recipes     A few steps of each, tiny, in bf16 and compiled. The loss and the embeddings' gradient
            are held to the stock model's in fp32, and the attention kernel that ran is named.
bert, modernbert-1024, modernbert-8192, gpt2
            The base model against the faster of the stock model's eager and compiled runs on the
            same rows, which it finds already on the device. The share of the matrix rate counts
            only the arithmetic that is needed.
builds      The same build with more and more workers.

Each result is printed and appended to FILE as it comes. A job that is wrong, raises or runs out
of time leaves its whole traceback there, and the exit status is then 1. A missed goal of speed is
no failure. CORPUS is at least 10 MB of English prose, from which the tokenizer is trained too.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import torch
import transformers

from benchmarks.gpu.builds import time_builds
from benchmarks.gpu.checks import check_kernel, check_recipes
from benchmarks.gpu.races import RACES, run_race
from benchmarks.gpu.visit import Visit
from benchmarks.learning import RECIPES

PARTS = {
    "kernel": check_kernel,
    "recipes": check_recipes,
    **dict.fromkeys(RACES, run_race),
    "builds": time_builds,
}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus")
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--recipe", action="append", choices=RECIPES)
    parser.add_argument("--results", default="gpu-results.jsonl", metavar="FILE")
    parser.add_argument("--minutes", type=float, default=9, help="that each part may take")
    parser.add_argument("--smoke", action="store_true", help="tiny and uncompiled, for any CPU")
    parser.add_argument("--in-process", action="store_true", help="one job at a time, to debug")
    options = parser.parse_args(argv)
    has_gpu = torch.cuda.is_available()
    if not (has_gpu or options.smoke):
        parser.error("there is no GPU: --smoke rehearses on a CPU")
    with tempfile.TemporaryDirectory() as scratch:
        visit = Visit(options, Path(scratch))
        versions = {module.__name__: str(module.__version__) for module in (torch, transformers)}
        card = torch.cuda.get_device_name() if has_gpu else "CPU"
        visit.record("machine", {"device": card, "cores": os.cpu_count(), **versions})
        for part in options.only or list(PARTS)[not has_gpu :]:  # a CPU has no flash kernel
            visit.run(part, PARTS[part])
    return int(visit.failures > 0)


if __name__ == "__main__":
    sys.exit(main())
