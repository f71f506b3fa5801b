"""Millions of tokens a CPU second from a default `Loader`, for the recipes with square masks.

python -m benchmarks.batches CORPUS

The masks are not made, since that happens on the device that takes them. `llama` has none.
"""

import sys
import tempfile
import time

import corpusforge

_CASES = [
    ("llama", 1024, 32),
    ("modernbert", 1024, 32),
    ("modernbert", 8192, 8),
    ("diffusion", 1024, 32),
    ("xlnet", 512, 32),
]


def _speed(folder: str, batch_size: int) -> float:
    batches = iter(corpusforge.Loader(folder, batch_size, steps=101, workers=0))
    next(batches)
    start = time.process_time()
    tokens = sum(batch["input_ids"].numel() for batch in batches)
    return float(tokens / (time.process_time() - start) / 1e6)


def main(corpus: str) -> None:
    print("| Recipe | Batch | M tokens a second | Of `llama` |\n|---|--:|--:|--:|")
    speeds = []
    for recipe, length, batch_size in _CASES:
        with tempfile.TemporaryDirectory() as folder:
            corpusforge.build(recipe, corpus, folder, max_length=length, workers=1)
            speeds.append(sorted(_speed(folder, batch_size) for _ in range(3))[1])
        shape = f"{batch_size} × {length}"
        print(f"| `{recipe}` | {shape} | {speeds[-1]:.0f} | {speeds[-1] / speeds[0]:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
