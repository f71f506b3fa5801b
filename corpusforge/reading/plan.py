"""Which rows make up each global batch. Nothing here knows of ranks or workers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from corpusforge.kernels.arrays import Int64s, offsets_of
from corpusforge.kernels.randomness import generator, permutation
from corpusforge.reading.mixing import EpochMixer, WeightedMixer
from corpusforge.reading.streams import RowStream

BUCKET_BATCHES = 32  # how many batches are sorted by length together
Picks = Int64s  # (rows, 3), with the columns:
STREAM, ROW, EPOCH = range(3)


class PlanPosition(NamedTuple):
    """Says how far a plan has got, which is all that resuming it needs.

    Steps are planned a chunk at a time: a bucket, a run, or just one.
    """

    step: int
    cursors: tuple[int, ...]  # where that step's chunk starts in each stream


class Step(NamedTuple):
    number: int
    picks: Picks
    after: PlanPosition


class Plan:
    """Works out the stream, row and epoch of each row of each step."""

    def __init__(
        self,
        streams: Sequence[RowStream],
        kinds: Int64s,
        mixer: EpochMixer | WeightedMixer,
        bucket_seed: int | None,
    ) -> None:
        self._streams, self._kinds, self.mixer, self._seed = streams, kinds, mixer, bucket_seed
        self.run_length = streams[0].run_length
        self.epoch_steps = mixer.batches * self.run_length
        self._buckets = bucket_seed is not None and self.run_length == 1  # runs have one length
        self.start = PlanPosition(0, (0,) * len(streams))

    def steps(self, place: PlanPosition, stop: int) -> Iterator[Step]:
        while place.step < stop:
            first, end = self._chunk_of(place.step)
            cursors = np.array(place.cursors)
            # A bucket may reach past the last step, where a weight need not be defined.
            draws = [
                self._draw(cursors, min(step, stop - 1))
                for step in range(first, end, self.run_length)
            ]
            if self._buckets:
                draws = self._bucket(draws, first)
            for step in range(place.step, min(end, stop)):
                draw, offset = divmod(step - first, self.run_length)
                picks = draws[draw].copy()
                picks[:, ROW] += offset
                place = PlanPosition(
                    step + 1, place.cursors if step + 1 < end else (*cursors.tolist(),)
                )
                yield Step(step, picks, place)

    def skip(self, place: PlanPosition, epoch: int) -> PlanPosition:
        """Return the start of this epoch, or `place` if that is later."""
        stop, cursors = epoch * self.epoch_steps, np.array(place.cursors)
        if place.step >= stop:
            return place
        if isinstance(self.mixer, EpochMixer):
            cursors = epoch * self.mixer.spans
        else:  # weights may change at any step, so they have to be added up
            for step in range(self._chunk_of(place.step)[0], stop, self.run_length):
                cursors += self.mixer.counts(cursors, step)
        return PlanPosition(stop, tuple(cursors.tolist()))

    def _chunk_of(self, step: int) -> tuple[int, int]:
        size = BUCKET_BATCHES if self._buckets else self.run_length
        first = step - step % self.epoch_steps % size
        return first, min(first + size, first - first % self.epoch_steps + self.epoch_steps)

    def _draw(self, cursors: Int64s, step: int) -> Picks:
        """Return the items of one batch, and move the cursors past them."""
        counts, parts = self.mixer.counts(cursors, step), []
        for index in counts.nonzero()[0].tolist():
            taken = self._streams[index].take(
                cursors[index], counts[index], self.mixer.epoch_sizes[index]
            )
            parts.append(np.array([np.full(counts[index], index), *taken]).T)
        cursors += counts
        picks, machines = np.concatenate(parts), self._streams[0].machines
        if machines > 1:  # they took turns, and now each gets its rows side by side
            picks = picks[np.argsort(np.arange(len(picks)) % machines, kind="stable")]
        return picks

    def _bucket(self, draws: list[Picks], first: int) -> list[Picks]:
        """Return the same rows in batches of the same kinds and sizes, each of similar lengths."""
        assert self._seed is not None
        kinds = self._kinds[[draw[0, STREAM] for draw in draws]]
        shuffled, dealt = permutation(generator(self._seed, "buckets", first), len(draws)), {}
        for kind in np.unique(kinds):
            members = shuffled[kinds[shuffled] == kind]
            picks = np.concatenate([draws[member] for member in members])
            picks = picks[np.argsort(self._lengths(picks), kind="stable")]
            bounds = offsets_of([len(draws[member]) for member in members])
            for member, batch in zip(members, np.split(picks, bounds[1:-1]), strict=True):
                dealt[member] = batch[np.argsort(batch[:, STREAM], kind="stable")]
        return [dealt[member] for member in range(len(draws))]

    def _lengths(self, picks: Picks) -> Int64s:
        lengths = np.empty(len(picks), np.int64)
        for index in np.unique(picks[:, STREAM]):
            own = picks[:, STREAM] == index
            lengths[own] = self._streams[index].data.lengths(picks[own, ROW])
        return lengths
