"""One build in a new process, and a read of what it wrote."""

import re
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import loky
import numpy as np
import psutil

from corpusforge.bench.probe import Probe
from corpusforge.bench.stopwatch import Stopwatch
from corpusforge.engine.build import build
from corpusforge.reading.dataset import open_split
from corpusforge.recipes.files import load_recipe
from corpusforge.storage.location import locate
from corpusforge.store.manifest import Manifest, is_built
from corpusforge.text.characters import character_kinds
from corpusforge.text.encoder import Encoder
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.units.annotator import Annotator

_READING_SECONDS = 0.5
_BATCH_TOKENS = 2**17


class Measurement(NamedTuple):
    """The figures of one build."""

    recipe: str
    workers: int
    input_mb: float  # on disk; for a built folder, the input that it was built from
    tokens: int  # in the rows, or without any in the corpus
    seconds: float  # from the call to the finished folder
    stage_seconds: dict[str, float]
    mb_per_second: float
    tokens_per_second: float
    shard_bytes_per_token: float
    peak_memory_mb: float  # of the main process
    reading_tokens_per_second: float  # on one core, with fresh masks
    start_up_seconds: float  # imports, the tokenizer, dictionaries, and loading compiled kernels
    compilation_seconds: float  # paid once after installing
    gil_share: float | None  # of the CPU time; measured with one worker, on Linux
    serial_share: float | None  # ... and this with several


def measure(
    recipe: str, inputs: Sequence[str], settings: Mapping[str, Any], workers: int
) -> Measurement:
    """Time a build in a new process. One that had to compile is repeated, as that takes memory."""

    def run() -> Measurement:
        with loky.ProcessPoolExecutor(1) as pool:
            result: Measurement = pool.submit(_run, recipe, inputs, settings, workers).result()
        return result

    first = run()
    if first.compilation_seconds:
        return run()._replace(compilation_seconds=first.compilation_seconds)
    return first


def _run(
    name: str, inputs: Sequence[str], settings: Mapping[str, Any], workers: int
) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch, Stopwatch() as watch:
        folder, recipe = Path(scratch, "out"), load_recipe(name, settings)
        if not is_built(locate(inputs[0])):
            text = recipe.text
            tokenizer = Tokenizer.load(
                recipe.tokenizer, text.special_tokens, text.keep_special_tokens
            )
            Encoder(tokenizer, text)
            character_kinds()
            Annotator(text).load(tokenizer)
        start_up = time.process_time() - watch.numba_seconds
        watch.begin("opening", 0)
        with Probe() as probe:
            manifest = build(
                name, inputs, folder, settings=settings, workers=workers, progress=watch
            )
        stages, memory = watch.stop(), peak_memory()
        start_up += watch.numba_seconds - watch.compilation_seconds
        reading = _reading_speed(folder, manifest) if manifest.shards else 0.0
    seconds = sum(stages.values())
    size = sum(int(item["size"]) for item in manifest.corpus.inputs) / 1e6
    files = manifest.shards or manifest.corpus.parts
    stored = sum(file.tokens for file in files)
    return Measurement(
        name,
        workers,
        size,
        stored,
        seconds,
        stages,
        size / seconds,
        stored / seconds,
        sum(file.size for file in files) / stored,
        memory / 1e6,
        reading,
        start_up,
        watch.compilation_seconds,
        probe.gil_share if workers == 1 else None,
        probe.serial_share if workers > 1 else None,
    )


def _reading_speed(folder: Path, manifest: Manifest) -> float:
    data = open_split(folder)
    data.set_epoch(1)
    size = min(len(data), 256, max(1, _BATCH_TOKENS // manifest.recipe.max_length))
    rng, tokens = np.random.default_rng(0), 0
    data.batch(np.linspace(0, len(data) - 1, size).astype(int))  # loads kernels, checks shards
    started = time.perf_counter()
    while (seconds := time.perf_counter() - started) < _READING_SECONDS:
        rows = rng.integers(len(data), size=size)
        data.batch(rows)
        tokens += int(data.lengths(rows).sum())
    return tokens / seconds


def peak_memory() -> int:
    """Return the most bytes that this process has held."""
    if sys.platform == "linux":  # where getrusage would count the parent's memory too
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
