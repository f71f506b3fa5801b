"""A square mask as a tensor that has no values until it is moved or used."""

from multiprocessing.reduction import ForkingPickler
from typing import Any, Self

import torch
from torch import Tensor
from torch._compile import _disable_dynamo  # `torch.compiler.disable` is slow to import
from torch.utils._pytree import tree_map_only

from corpusforge.batches.squares import Square

_CPU = torch.device("cpu")
_NEED_NO_VALUES = {
    *("shape", "ndim", "dtype", "device", "layout", "is_cuda", "is_cpu", "requires_grad"),
    *("size", "dim", "numel", "element_size", "is_floating_point", "__len__"),
}


class SquareTensor(Tensor):
    """Stands for a mask on the CPU. `to` makes the mask on its new device, as a plain tensor.

    So nothing square crosses to a GPU, and models, compilers and DDP meet only plain tensors there.
    Any other operation makes it on the CPU, once.
    """

    _square: Square
    _dense: Tensor | None

    def __new__(cls, square: Square, dtype: torch.dtype) -> Self:
        tensor: Self = Tensor._make_wrapper_subclass(cls, square.shape, dtype=dtype, device=_CPU)
        tensor._square, tensor._dense = square, None
        return tensor

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Save and copy the plain tensor, which `torch.load` takes without this class."""
        return self._on_cpu().__reduce_ex__(protocol)

    def _for_another_process(self) -> Any:
        """Return what a `DataLoader`'s worker sends: no square, unless it may have been edited."""
        if self._dense is None:
            return type(self), (self._square, self.dtype)
        return Tensor.detach, (self._dense,)

    @classmethod
    @_disable_dynamo  # compiled graphs take only plain tensors
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, own = kwargs or {}, args[0] if args else None
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        with torch._C.DisableTorchFunctionSubclass():
            if isinstance(own, cls) and own._dense is None:
                if name in _NEED_NO_VALUES:
                    return func(*args, **kwargs)
                if name == "pin_memory":
                    return own
                if name in ("to", "cuda"):
                    like = func(own._empty(), *args[1:], **kwargs)
                    if like.dtype.is_floating_point and not like.is_cpu:
                        return own._made_like(like, kwargs.get("non_blocking", False))
            return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map_only(cls, cls._on_cpu, (args, kwargs or {}))
        return func(*args, **kwargs)

    def _on_cpu(self) -> Tensor:
        if self._dense is None:
            with torch.inference_mode(False):  # it may be trained on later
                self._dense = self._made_like(self._empty())
        return self._dense

    def _empty(self) -> Tensor:
        return torch.empty([0] * self.ndim, dtype=self.dtype, device=_CPU)

    def _made_like(self, like: Tensor, non_blocking: bool = False) -> Tensor:
        inputs = map(torch.from_numpy, self._square.inputs)
        is_set = self._square.rule(*(t.to(like.device, non_blocking=non_blocking) for t in inputs))
        return torch.where(is_set, like.new_full((), self._square.value), like.new_zeros(()))


ForkingPickler.register(SquareTensor, SquareTensor._for_another_process)
