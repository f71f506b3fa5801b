"""An even sample of an input of unknown size, in one pass and bounded memory."""

from collections.abc import Iterable

import numpy as np

from corpusforge.kernels.randomness import generator, uniforms
from corpusforge.text.buffers import Texts
from corpusforge.units.passages import cut_passages


def sample_passages(batches: Iterable[Texts], sample_bytes: int) -> Texts:
    """Draw passages at random until they reach `sample_bytes`. The batching changes nothing.

    Each passage draws a rank and the lowest stay, so later passages only ever lower the bar.
    """
    rng = generator("terms")
    kept: list[tuple[float, str]] = []
    bar, unsorted_bytes = 1.0, 0
    for batch in batches:
        passages = cut_passages(batch)
        ranks = uniforms(rng, len(passages.offsets) - 1)
        for index in np.flatnonzero(ranks < bar).tolist():
            kept.append((float(ranks[index]), passages.strings(index, index + 1)[0]))
            unsorted_bytes += int(passages.offsets[index + 1] - passages.offsets[index])
            if unsorted_bytes >= sample_bytes:
                _keep_lowest(kept, sample_bytes)
                bar, unsorted_bytes = kept[-1][0], 0
    _keep_lowest(kept, sample_bytes)
    return Texts.from_strings(passage for _, passage in kept)


def _keep_lowest(kept: list[tuple[float, str]], sample_bytes: int) -> None:
    kept.sort()
    sizes = np.cumsum([len(passage.encode()) for _, passage in kept])
    del kept[np.searchsorted(sizes, sample_bytes) + 1 :]
