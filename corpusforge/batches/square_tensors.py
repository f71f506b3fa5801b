"""A square mask as a tensor that has no values until it is moved or used."""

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
        if self._dense is None:
            return type(self), (self._square, self.dtype)
        return Tensor.detach, (self._dense,)

    @classmethod
    @_disable_dynamo  # compiled graphs take only plain tensors
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, own = kwargs or {}, args[0] if args else None
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        with torch._C.DisableTorchFunctionSubclass():
            if name in _NEED_NO_VALUES:
                return func(*args, **kwargs)
            if isinstance(own, cls) and own._dense is None:
                if name == "pin_memory":
                    return own
                if name in ("to", "cuda"):
                    like = func(torch.empty(0, dtype=own.dtype), *args[1:], **kwargs)
                    if like.dtype.is_floating_point and not like.is_cpu:
                        return own._made_like(like)
            return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map_only(cls, cls._on_cpu, (args, kwargs or {}))
        return func(*args, **kwargs)

    def _on_cpu(self) -> Tensor:
        if self._dense is None:
            with torch.inference_mode(False):  # it may be trained on later
                self._dense = self._made_like(torch.empty(0, dtype=self.dtype, device=_CPU))
        return self._dense

    def _made_like(self, like: Tensor) -> Tensor:
        square = self._square
        inputs = (torch.from_numpy(own).to(like.device, non_blocking=True) for own in square.inputs)
        return torch.where(
            square.rule(*inputs), like.new_full((), square.value), like.new_zeros(())
        )
