"""The batch that collators and loaders give."""

from collections import UserDict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from corpusforge.batches.squares import Square
from corpusforge.kernels.arrays import Int64s
from corpusforge.objectives.schema import IGNORED

_UNSET: Any = None


@dataclass(eq=False, repr=False)
class Batch(UserDict[str, Any]):
    """A mapping of the model's arguments. All else is an attribute, so `model(**batch)` works.

    DDP would build a real dict again from its items, and so lose the attributes. Lightning would do
    so with any mapping but a dataclass.
    """

    data: dict[str, Any] = field(default_factory=dict)
    starts: Int64s = _UNSET  # where each row begins in `input_ids.flatten()`
    # The rest is set by a loader.
    step: int = _UNSET
    task: str = _UNSET
    resets_memory: bool = _UNSET  # false where each row goes on from the same row of the last batch
    # One entry for each row:
    positions: Int64s = _UNSET  # step * batch_size + its place in the global batch; -1 for a filler
    sources: Int64s = _UNSET  # its entry in `loader.usage()`
    indices: Int64s = _UNSET  # its number in that dataset and task
    epochs: Int64s = _UNSET  # the epoch that its mask belongs to

    def __getitem__(self, name: str) -> Any:
        """Return an entry. In a batch of numpy arrays, a square mask is made at this moment."""
        value = self.data[name]
        parts = value.values() if isinstance(value, dict) else [value]
        if any(isinstance(part, Square) for part in parts):
            value = self.data[name] = map_arrays(value, np.asarray)
        return value

    def to(self, device: Any, non_blocking: bool = True) -> Self:
        """Return a copy on this device.

        Lightning and accelerate call this, so attributes survive.
        """
        # A copy to the CPU that does not block could be read before it has arrived.
        non_blocking = non_blocking and str(device) != "cpu"
        data = map_arrays(self.data, lambda tensor: tensor.to(device, non_blocking=non_blocking))
        return replace(self, data=data)


def is_label(name: str) -> bool:
    """Return whether the entry of this name holds targets."""
    return name.endswith(("label", "labels"))


def filler_of(name: str, pad: int) -> int:
    """Return the value that pads the array of this name where there is no token."""
    if name in ("ranks", "target_positions"):
        return -1
    return pad if name == "input_ids" else IGNORED if is_label(name) else 0


def map_arrays(value: Any, function: Callable[[Any], Any]) -> Any:
    """Apply a function to each array in a value, which may be a dict of them."""
    if isinstance(value, dict):
        return {name: map_arrays(entry, function) for name, entry in value.items()}
    return value if isinstance(value, int) else function(value)
