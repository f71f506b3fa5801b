"""A stand-in for the flash kernel, so that torch's own code around it runs on a CPU.

It checks our bounds, windows and types, and says nothing of the real kernel.
"""

from contextlib import contextmanager

import pytest
import torch
from torch.library import _scoped_library

from corpusforge.batches import attention


def dense(q, k, v, bounds, is_causal, scale, left, right):
    places = torch.arange(len(q))
    owners, ahead = torch.bucketize(places, bounds, right=True), places - places[:, None]
    sees = owners == owners[:, None]
    if is_causal or right >= 0:
        sees &= ahead <= (0 if is_causal else right)
    if left >= 0:
        sees &= ahead >= -left
    k, v = (part.repeat_interleave(q.shape[1] // k.shape[1], 1).float() for part in (k, v))
    scale = scale or q.shape[2] ** -0.5
    scores = torch.einsum("qhd,khd->hqk", q.float(), k) * scale
    return scores.masked_fill(~sees, -torch.inf).softmax(-1), k, v, scale


@contextmanager
def stand_in_kernel(spoil=lambda window: window, spoil_dropout=lambda kept, is_backward: kept):
    """Yields the (dtype, window, dropout) of each call."""
    calls = []

    def kept(weights, dropout, seed, is_backward):
        draws = torch.rand(weights.shape, generator=torch.Generator().manual_seed(int(seed)))
        return spoil_dropout((draws >= dropout) / (1 - dropout), is_backward)

    def weights_of(q, k, v, bounds, is_causal, scale=None, **windows):
        window = spoil((windows["window_size_left"], windows["window_size_right"]))
        return window, dense(q, k, v, bounds, is_causal, scale, *window)

    @torch.autocast("cpu", enabled=False)
    def forward(q, k, v, bounds, key_bounds, longest, longest_key, dropout, is_causal, _, **rest):
        assert q.dtype == k.dtype == v.dtype and bounds.dtype == key_bounds.dtype == torch.int32
        assert bounds[0] == 0 and bounds[-1] == len(q)
        assert longest == longest_key >= bounds.diff().max()
        window, (weights, _, values, _) = weights_of(q, k, v, bounds, is_causal, **rest)
        calls.append((q.dtype, window, dropout))
        seed = torch.randint(2**31, ()) if dropout else torch.tensor(0)
        weights = weights * kept(weights, dropout, seed, False)
        mixed = torch.empty_like(q).copy_(torch.einsum("hqk,khd->qhd", weights, values))
        seeds = torch.zeros(2, dtype=torch.uint64), seed.to(torch.uint64)
        return mixed, torch.zeros(q.shape[1], len(q)), *seeds, q.new_empty(0)

    @torch.autocast("cpu", enabled=False)
    def backward(upstream, q, k, v, _, __, bounds, *others, **rest):
        _, (weights, keys, values, scale) = weights_of(q, k, v, bounds, others[4], **rest)
        scales = kept(weights, others[3], others[6], True)
        pulls = torch.einsum("qhd,khd->hqk", upstream.float(), values) * scales
        scores = weights * (pulls - (pulls * weights).sum(-1, keepdim=True)) * scale
        gradients = (
            torch.einsum("hqk,khd->qhd", scores, keys),
            torch.einsum("hqk,qhd->khd", scores, q.float()),
            torch.einsum("hqk,qhd->khd", weights * scales, upstream.float()),
        )
        return tuple(
            torch.empty_like(part).copy_(gradient.unflatten(1, (part.shape[1], -1)).sum(2))
            for part, gradient in zip((q, k, v), gradients, strict=True)
        )

    with _scoped_library("aten", "IMPL") as library, pytest.MonkeyPatch.context() as patch:
        library.impl("_flash_attention_forward", forward, "CPU")
        library.impl("_flash_attention_backward", backward, "CPU")
        patch.setattr(attention, "has_kernel", lambda query: True)
        patch.setattr(attention, "verdicts", {})
        yield calls
