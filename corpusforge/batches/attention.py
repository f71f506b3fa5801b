"""Attention within each sequence of a flat batch, for the stock models of `transformers`.

A GPU in half precision runs torch's variable-length flash kernel. Anything else takes the sequences
one by one, which is also what the kernel is first checked against.
"""

import logging
from functools import partial
from operator import index
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from corpusforge.batches.families import family_traits
from corpusforge.batches.models import stock_model_in
from corpusforge.errors import CorpusforgeError

VARLEN = "corpusforge_varlen"
_ALL = -1
_BLOCK = 512  # queries that plain attention takes at once under a window
_CHECKED_SEQUENCES, _TOLERANCE = 16, 0.02  # bf16 is off by under 1%, and a wrong window by more

_log = logging.getLogger("corpusforge")
verdicts: dict[tuple[Any, ...], bool] = {}  # of the kernel, for each shape of attention


class _Scope(NamedTuple):
    """Says which of the N tokens of a flat batch each one attends to, and how."""

    bounds: Tensor  # of the sequences, from 0 to N
    longest: int  # or more
    window: tuple[int, int]  # how far a token sees to its left and to its right
    scale: float | None
    dropout: float


def takes_varlen_attention(model: Any) -> bool:
    """Return whether the model's tokens meet only in attention of a kind that we can replace."""
    config = model.config
    return bool(
        family_traits(config.model_type).takes_block_masks
        and model._supports_attention_backend
        and not getattr(config, "attn_logit_softcapping", None)
        and not getattr(config, "add_cross_attention", False)
    )


def use_varlen_attention(model: nn.Module) -> None:
    """Let this model read `batching="flat"`. On any other batch it goes on with stock SDPA."""
    stock = stock_model_in(model)
    if stock is None or not takes_varlen_attention(stock):
        raise CorpusforgeError(
            f"{type(stock or model).__name__} is not known to work with variable-length "
            'attention: leave it as it is, with batching="padded"'
        )
    stock.set_attn_implementation(VARLEN)


def refuse_replica(module: nn.Module) -> None:
    """Refuse `nn.DataParallel`, which cuts the bounds apart. Flash would not notice."""
    if getattr(module, "_is_replica", False):
        raise CorpusforgeError(
            "with several GPUs in one process, DataParallel cuts apart the bounds of a batch's "
            "sequences: start the script with torchrun, or name one GPU in CUDA_VISIBLE_DEVICES"
        )


def has_kernel(query: Tensor) -> bool:
    return query.is_cuda and query.dtype in (torch.bfloat16, torch.float16)


def _mask(**arguments: Any) -> Any:
    """Return SDPA's mask, or for a batch without padding a function that makes it.

    Only `_attend` learns whether such a batch has bounds, and so needs no mask.
    """
    is_whole = arguments["q_length"] == arguments["kv_length"]
    make = partial(sdpa_mask, **arguments)
    return make if is_whole and arguments.get("attention_mask") is None else make()


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """Attend within each sequence if the batch has their bounds, or else as stock SDPA does."""
    if (bounds := options.get("cu_seq_lens_q")) is None:
        mask = attention_mask() if callable(attention_mask) else attention_mask
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    refuse_replica(module)
    device, longest, count = query.device.type, options["max_length_q"], len(query)
    # The kernel has no autocast rule, and rotary positions leave queries and keys in float32.
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else value.dtype
    query, key, value = (x.transpose(1, 2).flatten(0, 1).to(dtype) for x in (query, key, value))
    is_causal = module.is_causal if options.get("is_causal") is None else options["is_causal"]
    # A window counts the token itself, except in a decoder that is told to look ahead.
    size = options.get("sliding_window")
    reach = index(size) - (is_causal == module.is_causal) if size else _ALL
    window = reach, 0 if is_causal else reach
    # Under torch.compile, `index` and `guard_scalar` turn a symbol into the number itself.
    scale, dropout = options.get("scaling"), guard_scalar(options.get("dropout", 0.0))

    if reach == _ALL and len(query) == (len(bounds) - 1) * longest:  # SDPA's own kernels suit
        lines = (part.unflatten(0, (len(bounds) - 1, -1)) for part in (query, key, value))
        mixed = _sdpa(*lines, is_causal=is_causal, scale=scale, dropout_p=dropout)
        return mixed.flatten(0, 1).unflatten(0, (count, -1)), None
    heads = index(query.shape[1]), index(key.shape[1]), index(query.shape[2])
    is_fused = has_kernel(query) and _is_sound(bounds, dtype, *heads, *window, dropout)
    kernel = _flash if is_fused else _plain
    mixed = kernel(query, key, value, _Scope(bounds, longest, window, scale, dropout))
    return mixed.unflatten(0, (count, -1)), None


def _sdpa(*lines: Tensor, **options: Any) -> Tensor:
    """Run torch's attention on queries, keys and values of the shape (B, T, heads, D)."""
    query, key, value = (part.transpose(1, 2) for part in lines)
    # With `enable_gqa`, a GPU in float32 would have only the kernel that keeps T × T scores.
    if (group := index(query.shape[1]) // index(key.shape[1])) > 1:
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    return functional.scaled_dot_product_attention(query, key, value, **options).transpose(1, 2)


# These two take and give (N, heads, D).


def _flash(q: Tensor, k: Tensor, v: Tensor, scope: _Scope) -> Any:
    """Attend with the flash operator that lies under torch's `varlen_attn`.

    That function itself has no dropout, and changes with each release.
    """
    bounds, longest, (left, right), scale, dropout = scope
    is_causal = (left, right) == (_ALL, 0)
    arguments = q, k, v, bounds, bounds, longest, longest, dropout, is_causal, False
    return torch.ops.aten._flash_attention_forward(
        *arguments, scale=scale, window_size_left=left, window_size_right=right
    )[0]


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _plain(q: Tensor, k: Tensor, v: Tensor, scope: _Scope) -> Any:
    """Attend to one sequence at a time, and under a window to a block of queries at a time."""
    (left, right), lengths, mixed = scope.window, scope.bounds.diff().tolist(), []
    attend = partial(_sdpa, scale=scope.scale, dropout_p=scope.dropout)
    for query, key, value in zip(*(x[None].split(lengths, 1) for x in (q, k, v)), strict=True):
        if left == _ALL or left >= query.shape[1]:
            mixed.append(attend(query, key, value, is_causal=right == 0))
            continue
        places = torch.arange(query.shape[1], device=query.device)
        for start in range(0, len(places), _BLOCK):
            own = slice(start, start + _BLOCK)
            seen = slice(max(start - left, 0), start + _BLOCK + right)
            ahead = places[seen] - places[own, None]
            mask = (ahead >= -left) & (ahead <= right)
            mixed.append(attend(query[:, own], key[:, seen], value[:, seen], attn_mask=mask))
    return torch.cat(mixed, 1)[0]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_sound(bounds: Tensor, *shape: Any) -> bool:
    """Return whether the flash kernel agrees with plain attention. Each shape is checked once."""
    if shape not in verdicts:
        try:
            error = error_of_kernel(bounds[: _CHECKED_SEQUENCES + 1], *shape)
            problem = "" if error < _TOLERANCE else f"it is off by {error:.1%}"
        except torch.OutOfMemoryError:
            raise
        except Exception as failure:  # of an older torch or GPU, or an odd width of the heads
            problem = " ".join(str(failure).split()) or type(failure).__name__
        if problem:
            _log.warning(f"The attention kernel failed its check ({problem}): using a slower one.")
        verdicts[shape] = not problem
    return verdicts[shape]


def error_of_kernel(bounds: Tensor, *shape: Any) -> float:
    """Return the flash kernel's relative error, over its outputs and gradients.

    It is measured on random values, which show faults that a new model's would hide.
    """
    dtype, heads, key_heads, width, left, right, dropout = shape
    device = bounds.device
    draw = partial(torch.randn, generator=torch.Generator(device).manual_seed(0), device=device)

    def error(bounds: Tensor, rate: float) -> float:
        scope = _Scope(bounds, int(bounds.diff().max()), (left, right), None, rate)
        counts = heads, key_heads, key_heads, heads
        q, k, v, upstream = (draw(int(bounds[-1]), n, width, dtype=dtype) for n in counts)
        if rate:  # with one-hot values the outputs are the weights, and show which were dropped
            v = torch.eye(width).repeat(len(bounds) - 1, 1)[:, None].to(v).repeat(1, key_heads, 1)
        inputs = [part.requires_grad_() for part in ((q, k) if rate else (q, k, v))]
        fused = _flash(q, k, v, scope)
        plain = _plain(q.float(), k.float(), v.float(), scope._replace(dropout=0.0))
        plain = plain * (fused != 0) / (1 - rate) if rate else plain
        ours, true = (
            torch.cat([mixed.detach(), *torch.autograd.grad(mixed, inputs, upstream)], 1).float()
            for mixed in (fused, plain)
        )
        return float((ours - true).norm() / true.norm())

    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach),  # no checkpointing
        torch.random.fork_rng([device] if bounds.is_cuda else []),  # the run's dropout is its own
    ):
        squares = width * torch.arange(_CHECKED_SEQUENCES + 1).to(bounds)
        errors = error(bounds.clone(), 0.0), error(squares, dropout) if dropout else 0.0
    return float(torch.tensor(errors).max())  # unlike Python's, this maximum keeps a NaN


AttentionInterface.register(VARLEN, _attend)
AttentionMaskInterface.register(VARLEN, _mask)
