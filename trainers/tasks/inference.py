"""Runs a model over many rows, in batches of like length."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array
from corpusforge.report.terminal import progress_bars
from corpusforge.trainers.tasks.metrics import Outcome
from corpusforge.trainers.tasks.task import HeadTask

_CPU_TOKENS, _GPU_TOKENS = 1024, 8192  # in a batch, with its padding


def batches_by_length(
    lengths: Sequence[int], device: torch.device, shows_progress: bool = True
) -> Iterator[list[int]]:
    """Yield the indices of each batch, longest first, so that a lack of memory shows at once."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    tokens, done = _CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS, 0
    with progress_bars() if shows_progress else nullcontext() as bars:
        if bars:
            bars.begin("Scoring", sum(lengths))
        while done < len(order):
            batch = order[done : done + max(tokens // lengths[order[done]], 1)]
            yield batch
            done += len(batch)
            if bars:
                bars.advance(sum(lengths[index] for index in batch))


def on_device(arguments: Mapping[str, Tensor], model: Any) -> dict[str, Tensor]:
    return {name: tensor.to(model.device) for name, tensor in arguments.items()}


def logits_of(output: Any) -> Tensor:
    """Return the logits as (B, classes) or (B, T, classes). A span's start and end are classes."""
    if "start_logits" in output:
        return torch.stack([output.start_logits, output.end_logits], -1)
    logits: Tensor = output.logits
    return logits


def finite(values: Tensor) -> Array:
    if not values.isfinite().all():
        raise CorpusforgeError("the model's outputs are not finite: its weights are damaged")
    return values.float().cpu().numpy()


@torch.no_grad()
def judge(task: HeadTask[Any], model: Any, shows_progress: bool = True) -> Outcome:
    """Run the model on the task's examples, and return its results and predictions.

    It runs in full precision, so that `finetune` and `evaluate` agree.
    """
    model.eval()
    rows = [row for item in task.items for row in item.rows]
    lengths, outputs = [len(row.ids) for row in rows], dict[int, Array]()
    for batch in batches_by_length(lengths, model.device, shows_progress):
        arguments = on_device(task.batch([rows[index] for index in batch]), model)
        for index, logits in zip(batch, finite(logits_of(model(**arguments))), strict=True):
            outputs[index] = logits[: lengths[index]] if logits.ndim > 1 else logits
    in_order = (outputs[index] for index in range(len(rows)))
    results, predictions = task.judge(
        [np.stack(list(islice(in_order, len(item.rows)))) for item in task.items]
    )
    layers = model.layer_weights() if task.model.is_elmo else {}
    return Outcome(results | task.counts | layers, predictions)
