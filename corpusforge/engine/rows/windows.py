"""Planning windows: a split's tokens are cut into equal blocks, which are dealt to the windows.

It is arithmetic on counts that tokenising left, so it reads no file, and parts do not show.
"""

from math import gcd
from typing import NamedTuple, Self

import numpy as np

from corpusforge.engine.rows.passages import SplitText
from corpusforge.jobs.memory import Resources, window_needs
from corpusforge.kernels.arrays import Int64s, offsets_of
from corpusforge.kernels.randomness import derive_key
from corpusforge.storage.location import Location
from corpusforge.store.corpus_record import DIGEST_MODULUS, Corpus
from corpusforge.store.holdout import Holdout, Split

_BLOCKS_PER_WINDOW = 64


class WindowAssignment(NamedTuple):
    """Which blocks each window gets. Each round of neighbours goes to all, so each is a fair mix.

    With 3 windows, stride 2 and shift 1, the second round gives them the blocks 4, 3 and 5.
    """

    blocks: int
    windows: int
    strides: Int64s  # in round r, window w gets that round's block strides[r] * w + shifts[r]
    shifts: Int64s

    def blocks_of(self, window: int) -> Int64s:
        """Return the numbers of a window's blocks, ascending."""
        places = (self.strides * window + self.shifts) % self.windows
        numbers = np.arange(len(places)) * self.windows + places
        return np.asarray(numbers[numbers < self.blocks])

    def window_of(self, block: int) -> int:
        turn, place = divmod(block, self.windows)
        inverse = pow(int(self.strides[turn]), -1, self.windows)
        return (place - int(self.shifts[turn])) * inverse % self.windows


class WindowPlan(NamedTuple):
    """One split's text, and the size of the windows in which it is read."""

    text: SplitText
    window_tokens: int
    fingerprint: int  # of the split's documents, however they were stored
    documents_a_token: float

    @classmethod
    def of(
        cls, folder: Location, corpus: Corpus, split: Split, holdout: Holdout, window_tokens: int
    ) -> Self:
        """Return a split's plan. The corpus was counted for `holdout`, or that holds out none."""
        parts = corpus.parts
        digest = corpus.total("held_out_digest") if holdout.holds_any else 0
        if split == "train":
            digest = corpus.total("digest") - digest
        text = SplitText(
            folder,
            [part.path for part in parts],
            offsets_of(corpus.tokens_by_part(split, holdout)),
            offsets_of([part.documents for part in parts]),
            split,
            holdout,
            [part.verdicts for part in parts],
            window_tokens // _BLOCKS_PER_WINDOW,
        )
        documents = corpus.total("documents") - corpus.total("empty_documents")
        density = min(1, documents / max(1, corpus.total("tokens")))
        return cls(text, window_tokens, digest % DIGEST_MODULUS, density)

    @property
    def windows(self) -> int:
        return -(-self.text.tokens // self.window_tokens)

    @property
    def needs(self) -> Resources:
        """What a job needs to hold one window."""
        share = min(1, self.text.tokens / self.window_tokens)  # a small split fills no window
        return window_needs(self.window_tokens, share * self.documents_a_token)

    def assign(self, *purpose: int | str) -> WindowAssignment:
        """Deal the blocks to the windows, in a way that is different for each purpose."""
        blocks, windows = -(-self.text.tokens // self.text.block), max(1, self.windows)
        strides, shifts = [], []
        for number in range(-(-blocks // windows)):
            stride = derive_key(*purpose, self.fingerprint, number, "stride") % windows
            while gcd(stride, windows) != 1:  # so that no two windows get the same block
                stride += 1
            strides.append(stride)
            shifts.append(derive_key(*purpose, self.fingerprint, number, "shift") % windows)
        return WindowAssignment(
            blocks, windows, np.array(strides, np.int64), np.array(shifts, np.int64)
        )
