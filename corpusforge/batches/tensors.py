"""Batches as torch tensors.

Some labels would go wrong without a word in a loop that we do not see. Each kind gets a class of
its own, which steps in at the one operation concerned.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from corpusforge.batches.batch import Batch, is_label, map_arrays
from corpusforge.batches.batcher import NOT_FOR_A_DISCRIMINATOR
from corpusforge.batches.families import ModelTraits
from corpusforge.batches.squares import Square
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array
from corpusforge.objectives.schema import IGNORED

try:
    import torch
    from torch import Tensor
    from torch._compile import _disable_dynamo  # `torch.compiler.disable` is slow to import
    from torch.nn.functional import cross_entropy

    from corpusforge.batches.square_tensors import SquareTensor
except ModuleNotFoundError:
    raise CorpusforgeError(
        'torch batches need torch: pip install torch, or give a Loader tensors="numpy" and a '
        'Collator return_tensors="np"'
    ) from None

from_numpy = torch.from_numpy  # for modules that must load without torch
_KEEP_VALUES = {
    *("to", "cpu", "cuda", "pin_memory", "clone", "detach", "contiguous"),
    *("__getitem__", "view", "reshape", "flatten", "squeeze", "pad"),
}


class _Guarded(Tensor):
    """A tensor that keeps its class when moved or reshaped. What is computed from it is plain."""

    @classmethod
    @_disable_dynamo  # compiled graphs take only plain tensors
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **cls.checked(func.__name__, kwargs or {}))
            if func.__name__ in _KEEP_VALUES and isinstance(args[0], cls):
                return result.as_subclass(cls)
            return result

    @staticmethod
    def checked(operation: str, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the keyword arguments that this operation runs with, or refuse it."""
        raise NotImplementedError

    def new_empty(self, *args: Any, **kwargs: Any) -> Any:  # `deepcopy` wants the same class
        return super().new_empty(*args, **kwargs).as_subclass(type(self))


class GeneratorLabels(_Guarded):
    """Labels that refuse to become floats, which ELECTRA's discriminator would then train on."""

    @staticmethod
    def checked(operation: str, kwargs: dict[str, Any]) -> dict[str, Any]:
        if operation == "float":
            raise CorpusforgeError(NOT_FOR_A_DISCRIMINATOR)
        return kwargs


class FillerLabels(_Guarded):
    """The labels of a batch that has no target. Their loss is 0, where a mean would be NaN."""

    @staticmethod
    def checked(operation: str, kwargs: dict[str, Any]) -> dict[str, Any]:
        is_mean = operation == "cross_entropy" and kwargs["reduction"] == "mean"
        return kwargs | {"reduction": "sum"} if is_mean else kwargs


class WeightedLabels(_Guarded):
    """Labels of masked diffusion, which refuse a loss that would weigh all targets the same."""

    @staticmethod
    def checked(operation: str, kwargs: dict[str, Any]) -> dict[str, Any]:
        if operation == "cross_entropy" and kwargs["reduction"] != "none":
            raise CorpusforgeError(
                "these labels have loss_weights, which the model's own loss ignores: give Trainer "
                "data.callback, or keep labels from the model and call corpusforge.weighted_loss"
            )
        return kwargs


def weighted_loss(logits: Tensor, labels: Tensor, loss_weights: Tensor) -> Tensor:
    """Return the loss of a batch of masked diffusion, with each target weighted.

    A batch's `loss_weights` are 1 / (the row's `noise_rate` × the sum of the `text_tokens`).
    """
    labels, is_target = labels.as_subclass(Tensor), labels != IGNORED
    losses = cross_entropy(logits[is_target].float(), labels[is_target], reduction="none")
    return (losses * loss_weights[is_target]).sum()


def tensor_maker(pin_memory: bool = False) -> Callable[[Batch, ModelTraits, bool], Batch]:
    """Return a function that turns a batch of arrays into tensors, in any thread.

    The GPU for pinning is chosen here, since a new thread would start up GPU 0.
    """
    device = torch.cuda.current_device() if pin_memory and torch.cuda.is_available() else None

    def tensors_of(batch: Batch, model: ModelTraits, is_filler: bool) -> Batch:
        def convert(array: Array | Square) -> Tensor:
            if isinstance(array, Square):
                return SquareTensor(array, model.dtype or torch.float32)
            tensor = torch.from_numpy(array)
            if device is not None:
                with torch.cuda.device(device):
                    tensor = tensor.pin_memory()
            return tensor

        batch = replace(batch, data=map_arrays(batch.data, convert))
        if is_filler:
            batch.update({k: v.as_subclass(FillerLabels) for k, v in batch.items() if is_label(k)})
        elif "loss_weights" in batch:
            batch["labels"] = batch["labels"].as_subclass(WeightedLabels)
        elif model.family == "electra" and not model.architecture and "labels" in batch:
            batch["labels"] = batch["labels"].as_subclass(GeneratorLabels)
        return batch

    return tensors_of
