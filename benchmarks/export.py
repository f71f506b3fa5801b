"""Flat exports against a copy of the same bytes, and their memory.

Usage: python benchmarks/export.py DIR [TIMES]    DIR is a built folder, exported TIMES over.
"""

import os
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

from corpusforge.export.export import export
from corpusforge.export.flat import LAYOUTS


def seconds(write: Callable[[], object], output: Path) -> tuple[float, float]:
    """The best of three: on the clock until the disk has it, and of CPU."""
    times = []
    for _ in range(3):
        shutil.rmtree(output, ignore_errors=True)
        clock, cpu = time.perf_counter(), time.process_time()
        write()
        for path in output.rglob("*"):
            os.fsync(descriptor := os.open(path, os.O_RDONLY))
            os.close(descriptor)
        times.append((time.perf_counter() - clock, time.process_time() - cpu))
    return min(clock for clock, _ in times), min(cpu for _, cpu in times)


def main(folder: str, times: str = "1") -> None:
    with tempfile.TemporaryDirectory(dir=Path(folder).parent) as scratch:
        output, copy = Path(scratch, "export"), Path(scratch, "copy")
        for format, shuffle in product(LAYOUTS, (False, True)):
            write = partial(export, [folder] * int(times), output, format, shuffle=shuffle)
            ours = seconds(write, output)
            plain = seconds(partial(shutil.copytree, output, copy), copy)
            size = sum(path.stat().st_size for path in output.rglob("*")) / 1e6
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(
                f"{format:10} {'shuffled' if shuffle else 'in order'}  {size:,.0f} MB  "
                f"{size / ours[0]:,.0f} MB/s  of a copy's speed: {plain[0] / ours[0]:.2f} "
                f"(CPU {plain[1] / ours[1]:.2f})  peak {peak:,.0f} MiB"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
