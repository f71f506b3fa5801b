"""A checkpoint is one safetensors file, replaced whole: no pickle, and never half written."""

import json
import os
from pathlib import Path
from typing import Any

from accelerate.utils import gather
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from corpusforge.errors import CorpusforgeError
from corpusforge.storage.location import on_disk
from corpusforge.trainers.learner import Learner

FORMAT_VERSION = 1


def save_checkpoint(path: Path, learner: Learner, progress: dict[str, Any]) -> None:
    """Save the model, the optimizer and `progress`, which is kept as JSON.

    Every process calls this, and the first one writes.
    """
    tensors = _model_state(learner)
    for index, moments in learner.optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": value for name, value in moments.items()}
    if learner.memory is not None:
        tensors["memory"] = gather(learner.memory)
    if not learner.process.is_main_process:
        return
    fields = {"format_version": FORMAT_VERSION, "step": learner.steps_done, "progress": progress}
    with on_disk(path).writing() as partial:
        dense = {name: tensor.contiguous() for name, tensor in tensors.items()}
        save_file(dense, partial, {"corpusforge": json.dumps(fields)})
        flush_to_disk(partial)


def load_checkpoint(path: Path, learner: Learner) -> dict[str, Any]:
    """Restore the learner, on any number of processes, and return the `progress`."""
    try:
        with safe_open(path, "pt") as file:
            fields = json.loads(file.metadata()["corpusforge"])
            if fields["format_version"] > FORMAT_VERSION:
                raise CorpusforgeError(
                    f"{path} has format version {fields['format_version']}, and this release "
                    f"reads up to {FORMAT_VERSION}: upgrade corpusforge"
                )
            _restore(file, learner)
        learner.steps_done = fields["step"]
        return dict(fields["progress"])
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise CorpusforgeError(
            f"{path} is damaged or holds another model: copy it again, or delete it to start over"
        ) from None


def flush_to_disk(path: Path) -> None:
    """Force a file onto the disk, or a power cut could keep its rename and lose its contents."""
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())


def _restore(file: Any, learner: Learner) -> None:
    names, state = file.keys(), dict[int, dict[str, Tensor]]()
    for name, tensor in _model_state(learner).items():
        if name not in names or (saved := file.get_tensor(name)).shape != tensor.shape:
            raise CorpusforgeError(
                f"the checkpoint has no {name} of shape {list(tensor.shape)}, as longer rows, "
                "more tokens or other labels need: finish the run without the sources that have "
                "them, and continue it with --from"
            )
        tensor.copy_(saved)
    for name in names:
        if name.startswith("optimizer/"):
            _, index, moment = name.split("/")
            # The copy lets go of the mapped file, which the next checkpoint replaces.
            state.setdefault(int(index), {})[moment] = file.get_tensor(name).clone()
    if {"model/model.predictions.bias", "model/model.predictions.decoder.bias"} <= set(names):
        state = _with_one_albert_bias(state, learner)
    learner.optimizer.load_state_dict(learner.optimizer.state_dict() | {"state": state})
    if "memory" in names:
        shares = file.get_tensor("memory").chunk(learner.process.num_processes)
        learner.memory = shares[learner.process.process_index].to(learner.device, copy=True)


def _with_one_albert_bias(state: dict[int, Any], learner: Learner) -> dict[int, Any]:
    """Return an old checkpoint's optimizer state, renumbered for an ALBERT with one output bias.

    Release 0.1.0 trained a released ALBERT's decoder bias as a parameter of its own.
    """
    ids = [id(p) for group in learner.optimizer.param_groups for p in group["params"]]
    tied, before = (
        ids.index(id(learner.objectives.get_parameter(f"model.predictions.{name}")))
        for name in ("bias", "dense.bias")
    )
    state[tied] = state.pop(before + 1)
    return {index - (index > before): moments for index, moments in state.items()}


def _model_state(learner: Learner) -> dict[str, Tensor]:
    """Return each of the model's tensors once, under the last of the names that share it."""
    state = learner.objectives.state_dict(keep_vars=True)
    names = {id(tensor): name for name, tensor in state.items()}
    return {f"model/{name}": state[name].detach() for name in names.values()}
