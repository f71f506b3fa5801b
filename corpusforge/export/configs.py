"""The lines that make each trainer read the stages of an export, once and in order."""

import json
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from corpusforge.export.flat import LAYOUTS
from corpusforge.export.writer import OF_SAMPLES, Format
from corpusforge.report.wording import counted

CONFIG = "trainer-config.txt"

# Each has a line for training, and most have one for validation.
# Paths are relative to the stage's folder.
_OPTIONS = {
    "megatron": (
        "--train-data-path {train} --seq-length {length} --global-batch-size {batch} "
        "--train-iters {steps}",
        "--valid-data-path {validation}",
    ),
    "nanogpt": ("--dataset={folder} --block_size={length} --max_iters={steps}",),
    "llmc": ("-i {train} -t {length} -d {batch_tokens} -x {steps}", "-j {validation}"),
}
_PYTHON = {
    "olmo": (
        "train = NumpyFSLDatasetConfig.glob({train}, sequence_length={length}, "
        "tokenizer=tokenizer)",
        "validation = NumpyFSLDatasetConfig.glob({validation}, sequence_length={length}, "
        "tokenizer=tokenizer)",
    ),
    "mds": (
        "train = StreamingDataset(local={train}, num_canonical_nodes=1, "
        "batch_size={batch} // world_size)",
        "validation = StreamingDataset(local={validation}, batch_size={batch} // world_size)",
    ),
    "parquet": (
        "data = load_dataset({folder})\narguments = dict(max_steps={steps}, "
        'train_sampling_strategy="sequential")',
    ),
}
_PATHS = {
    "llmc": ("train_*.bin", "val_*.bin"),
    "olmo": ("train/*.npy", "validation/*.npy"),
}


class WrittenStage(NamedTuple):
    """One stage of an export, or in a format of samples, one task of it."""

    folder: str  # within the export
    size: int  # of its training split, in tokens or samples
    length: int
    batch_size: int
    has_validation: bool

    def steps(self, format: Format) -> int:
        """Return how many whole batches the trainer can make of it."""
        rows = self.size if format in OF_SAMPLES else (self.size - 1) // self.length
        if format == "datatrove":  # its windows do not overlap, and leave out the end of each file
            rows = self.size // (self.length + 1) - self.size // LAYOUTS[format].file_tokens
        return max(rows // self.batch_size, 1)


def config_for(format: Format, output: Path, stages: Sequence[WrittenStage]) -> str:
    """Return the text of the file `CONFIG`."""
    lines = _nanotron(output, stages) if format == "datatrove" else _others(format, output, stages)
    return "\n".join(lines) + "\n"


def _others(format: Format, output: Path, stages: Sequence[WrittenStage]) -> Iterator[str]:
    """Yield a comment for each stage, and then its command-line options or its lines of Python."""
    templates = (_OPTIONS | _PYTHON)[format]
    quote, between = (shlex.quote, " ") if format in _OPTIONS else (_as_string, "\n")
    for stage in stages:
        paths = [*_PATHS.get(format, ("train", "validation")), ""]
        train, held_out, folder = (quote(str(output / stage.folder / path)) for path in paths)
        steps, batch, length = stage.steps(format), stage.batch_size, stage.length
        unit = "sample" if format in OF_SAMPLES else "row"
        yield f"# {stage.folder}: {counted(steps, 'step')} of {counted(batch, unit)}"
        places = {"train": train, "validation": held_out, "folder": folder}
        sizes = {"length": length, "batch": batch, "batch_tokens": batch * length, "steps": steps}
        yield between.join(templates[: 1 + stage.has_validation]).format(**places, **sizes)


def _nanotron(output: Path, stages: Sequence[WrittenStage]) -> Iterator[str]:
    """Yield a config for each run. nanotron needs a new one for another length or batch size."""
    for (length, batch_size), run in groupby(stages, lambda own: (own.length, own.batch_size)):
        yield f"---  # a run with a global batch of {counted(batch_size, 'row')}\ndata_stages:"
        done = 0
        for stage in run:
            folder = _as_string(str(output / stage.folder / "train"))
            yield f"- name: {stage.folder}\n  start_training_step: {done + 1}"
            yield f"  data: {{seed: 0, dataset: {{dataset_folder: {folder}}}}}"
            done += stage.steps("datatrove")
        yield f"tokens:\n  sequence_length: {length}\n  train_steps: {done}"


def _as_string(text: str) -> str:
    """Return a string as both Python and YAML read it."""
    return json.dumps(text, ensure_ascii=False)
