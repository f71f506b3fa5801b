"""What a build needs of memory, and how many jobs a budget lets run at once.

The figures are upper estimates of what benchmarks/scaling.py measures on real text.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from corpusforge.errors import CorpusforgeError

MB = 10**6
PROCESS = 300 * MB  # Python, the libraries, the kernels and a small tokenizer
_ENCODER = 250 * MB  # a full word table, and one slice on its way through
_FOR_NEW_WORDS = 64 * MB  # of that
_ANALYSER = 700 * MB
_PER_TOKENIZER_BYTE, _SMALL_TOKENIZER = 50, 2 * MB  # of its file
PER_INPUT_FILE = 5500  # its name, checksum and counts, and their copies as the manifest is written
_PER_WINDOW_TOKEN, _PER_WINDOW_DOCUMENT = 50, 300
_PER_TEXT_BYTE = 14  # of a slice that is one very long document; most of it is the JSON reader's
_PER_ANALYSED_BYTE = 26
_MACHINE_SHARE = 0.8
_CGROUPS = Path("/sys/fs/cgroup")


class Resources(NamedTuple):
    """What the jobs of one stage need of memory and time."""

    memory: int = 20 * MB  # for each worker
    holds_gil: bool = False
    seconds: float = 0  # roughly, for all of them on one core; 0 keeps them out of other processes


def tokenising_needs(holds_gil: bool, is_slow: bool) -> Resources:
    return Resources(_ENCODER + PROCESS * holds_gil + _ANALYSER * is_slow, holds_gil)


def window_needs(window_tokens: int, documents_a_token: float = 0) -> Resources:
    """Return what a job needs to hold a window. In very short lines, the documents weigh most."""
    per_token = _PER_WINDOW_TOKEN + _PER_WINDOW_DOCUMENT * documents_a_token
    return Resources(int(per_token * window_tokens))


def process_memory(tokenizer_bytes: int) -> int:
    return PROCESS + _PER_TOKENIZER_BYTE * max(0, tokenizer_bytes - _SMALL_TOKENIZER)


def long_text_memory(length: int, is_analysed: bool) -> int:
    """Return the memory that these bytes of text need, beyond the usual slice."""
    return length * (_PER_ANALYSED_BYTE if is_analysed else _PER_TEXT_BYTE)


class Budget(NamedTuple):
    """The memory that a build may use."""

    size: int
    is_binding: bool  # the user gave it, so work that may not fit is refused rather than tried
    process: int = PROCESS  # what the build needs before any worker

    def require(self, memory: int, what: str) -> None:
        if self.is_binding and self.process + memory > self.size:
            raise MemoryError(
                f"{what} needs about {-(-(self.process + memory) // MB):,} MB, more than the "
                f"{self.size // MB:,} MB of --memory"
            )

    @property
    def longest(self) -> int | None:
        """Return the most bytes that a reader may hold for one document, if that is limited."""
        return self.size // 12 if self.is_binding else None

    def workers(self, needs: Resources, wanted: int) -> int:
        return max(1, min(wanted, (self.size - self.process) // needs.memory))

    def in_processes(self, needs: Resources, workers: int) -> Resources:
        """Return the needs of a process for each worker if memory is to spare, and else these."""
        apart = needs._replace(memory=needs.memory + self.process, holds_gil=True)
        return needs if self.is_binding or self.workers(apart, workers) < workers else apart

    def spare(self, needs: Resources, workers: int) -> int:
        return max(0, self.size - self.process - workers * needs.memory)

    def room(self, needs: Resources, wanted: int, taken: int) -> int:
        """Return what one worker has for text without a cut, once its job has `taken` its own."""
        workers = self.workers(needs, wanted)
        return _FOR_NEW_WORDS + max(0, self.spare(needs, workers) // workers - taken)


def reuse_freed_memory() -> None:
    """Spare each job the page faults of fresh memory, which are a tenth of its time.

    Once glibc has freed a block of up to 32 MiB, it keeps twice as much for later use.
    """
    np.empty(31 << 20, np.uint8)


def parse_size(size: int | str) -> int:
    """Return the bytes in a size such as 1000, "600MB", "1.5G" or "8GiB"."""
    if isinstance(size, int):
        return size
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT])(I?)B?", size.strip().upper())
    if not match:
        raise CorpusforgeError(f"--memory is {size!r}, but must be a size such as 800MB or 16GB")
    number, unit, is_binary = match.groups()
    return int(float(number) * (1024 if is_binary else 1000) ** ("KMGT".index(unit) + 1))


def machine_memory() -> int:
    """Return most of the memory of this machine, or of our container or batch job."""
    limits = [int(psutil.virtual_memory().total)]
    with suppress(OSError):  # only Linux has them
        limits += cgroup_limits(Path("/proc/self/cgroup").read_text(), _CGROUPS)
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:  # set by ulimit
                limits.append(limit - taken + PROCESS)
    return int(_MACHINE_SHARE * min(limits))


def cgroup_limits(memberships: str, root: Path) -> list[int]:
    """Return the limits of a process's groups and all above them, in cgroups 1 or 2."""
    files = []
    for line in memberships.splitlines():
        _, controllers, group = line.split(":", 2)
        for level in (path := Path(group.lstrip("/")), *path.parents):
            if not controllers:
                files.append(root / level / "memory.max")
            elif "memory" in controllers.split(","):
                files.append(root / "memory" / level / "memory.limit_in_bytes")
    values = [file.read_text().strip() for file in files if file.is_file()]
    return [int(value) for value in values if value.isdigit()]
