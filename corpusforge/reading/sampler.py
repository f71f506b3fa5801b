"""The one place that decides which rows make up each step. It knows of no ranks or workers."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from corpusforge.batches.batcher import Batcher
from corpusforge.batches.models import traits_of
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Columns, Int64s, offsets_of
from corpusforge.kernels.randomness import generator, permutation
from corpusforge.reading.checks import require_counts
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.mixed_rows import PART, MixedRows, Picks
from corpusforge.reading.mixing import EpochMixer, WeightedMixer
from corpusforge.reading.order import SHARDS_IN_USE
from corpusforge.reading.periods import Period, lay_out
from corpusforge.reading.plan import Plan
from corpusforge.reading.streams import RowStream, StreamPlace, recount
from corpusforge.reading.training_progress import Schedule, value_at

BUCKET_BATCHES = 32  # how many batches are sorted by length together
_MOST_BATCHES = 1024  # that are worked out together
_ROWS_OF_A_PART = 256  # that are worked out together, since each part costs a call


class Position(NamedTuple):
    """Says how far a run has got. Steps come in chunks: a bucket, a run, or just one."""

    step: int
    cursors: Int64s  # where that step's chunk starts in each part


class Step(NamedTuple):
    number: int
    picks: Picks
    after: Position


class StageSteps(NamedTuple):
    """The steps of one stage of a plan, and the rows in each."""

    steps: range
    batch_size: int


class PlanSampler:
    """Works out the part, row and epoch of each row of each step, and reads those rows.

    The arguments are the `Loader`'s. `batch_options` replace those of the plan's datasets.
    """

    def __init__(
        self,
        plan: Plan,
        batch_size: int | None = 1,
        seed: int = 0,
        *,
        shuffle: bool = True,
        epochs: int | None = None,
        steps: int | None = None,
        drop_last: bool | None = None,
        machines: int = 1,
        rate: Schedule | None = None,
        stage: int | Callable[[int], int] | None = None,
        model: Any = None,
        batch_options: Mapping[str, Any] = {},
        earlier: Mapping[str, StreamPlace] = {},
    ) -> None:
        require_counts(1, batch_size=batch_size, epochs=epochs, steps=steps, machines=machines)
        require_counts(0, seed=seed)
        if epochs and (steps or plan.has_end):
            raise CorpusforgeError(f"give epochs or {'steps' if steps else 'a plan'}, not both")
        self.plan, self.batch_size, self.rate, self._stage = plan, batch_size, rate, stage
        self._epochs, self._steps, self.run_length = epochs, steps, plan.parts[0].run_length
        self.trainer_steps = 0  # the run's length, where only a `Trainer` knows it
        self.drops_last = plan.trains if drop_last is None else drop_last
        self.is_bucketed = batch_options.get("batching") == "bucketed"
        self.rows, self._own_machines = MixedRows(plan.parts, SHARDS_IN_USE), range(1)
        self._sizes = np.array([part.size for part in plan.parts])
        self._remote = {n for n, part in enumerate(plan.parts) if part.data.files.is_remote}

        chosen = {**batch_options} | ({} if model is None else {"model": traits_of(model)})
        self.rows.require_vocabulary(model)
        self.batchers = [pool.batcher_with(**chosen) for pool in self.rows.pools]
        shapes = [batcher.shape for batcher in self.batchers]
        self.kinds = np.array([shapes.index(shape) for shape in shapes])[self.rows.pool_of]
        for pool in self.rows.pools:
            pool.require_rate(rate)
        self.seed, self.shuffle, self.machines = int(seed), shuffle, int(machines)
        self.begin_after(earlier)
        self.set_periods(lay_out(plan, batch_size, self.may_go_by_epoch, self.kinds, self.machines))
        if steps and steps > len(self):
            raise CorpusforgeError(
                f"the plan has {len(self):,} steps, not {steps:,}: leave steps out, or give a "
                "stage more tokens"
            )
        if isinstance(self._mixers[0], WeightedMixer):
            self._mixers[0].shares(0)  # to refuse bad weights now

    def begin_after(self, earlier: Mapping[str, StreamPlace]) -> None:
        """Begin each part where earlier runs left it. Those know it by its fingerprint."""
        plan, fresh = self.plan, StreamPlace(self.seed if self.shuffle else None, self.machines)
        self._streams = [RowStream(p, earlier.get(str(p.fingerprint), fresh)) for p in plan.parts]
        origin = np.array([stream.origin for stream in self._streams])
        self.earlier, self.start = earlier, Position(0, origin)
        is_mixed = plan.has_end or len(plan.sources) > 1 or origin.any()
        self.may_go_by_epoch = not (plan.trains and is_mixed)

    def set_periods(self, periods: list[Period]) -> None:
        """Lay the run out over these periods, and forget the positions that were known."""
        for period in periods:
            if period.batch_size % self.machines:
                raise CorpusforgeError(
                    f"batch_size {period.batch_size} must be a multiple of machines"
                )
        self.periods, self._mixers = periods, list(map(self._mixer_of, periods))
        self._known, self._resumed = [self.start], self.start
        self.epoch_steps = self._mixers[-1].batches * self.run_length
        # The length of the whole run, or None if each loop reads one epoch.
        self.stop = self._steps or (self._epochs and self._epochs * self.epoch_steps)
        if self.plan.has_end:
            self.stop = int(min(self.stop or np.inf, periods[-1].stop))

    def __len__(self) -> int:
        return self.stop or self.epoch_steps

    @property
    def stages(self) -> list[StageSteps]:
        """The steps of each stage. Those of a stage without an end are the run's."""
        stages = [list(own) for _, own in groupby(self.periods, lambda period: period.stage)]
        return [
            StageSteps(range(own[0].first, int(min(own[-1].stop, len(self)))), own[0].batch_size)
            for own in stages
        ]

    @property
    def takes_turns(self) -> bool:
        """Whether the run reads rows that cannot share a batch."""
        return len({self.kinds[part] for period in self.periods for part in period.weights}) > 1

    def period_at(self, step: int) -> Period:
        return self.periods[self._index_at(step)]

    def rows_before(self, step: int) -> int:
        """Return the place in the run of a step's first row, as if all batches were full."""
        return sum(int(max(min(p.stop, step) - p.first, 0)) * p.batch_size for p in self.periods)

    def step_of(self, place: int) -> int:
        """Return the step that holds the row at this place in the run."""
        for period in self.periods:
            if place < (rows := (period.stop - period.first) * period.batch_size):
                return period.first + place // period.batch_size
            place -= int(rows)
        return int(self.periods[-1].stop) - 1

    def epoch_sizes(self, step: int) -> Int64s:
        """Return how many items make an epoch of each part, for the cursors before this step."""
        sizes, index = self._sizes.copy(), self._index_at(max(step - 1, 0))
        sizes[list(self.periods[index].weights)] = self._mixers[index].epoch_sizes
        return sizes

    def chunk_of(self, step: int) -> range:
        """Return the steps whose rows are drawn together with this one's."""
        index = self._index_at(step)
        period, epoch_steps = self.periods[index], self._mixers[index].batches * self.run_length
        size = BUCKET_BATCHES if self._sorts else self.run_length
        first = step - step % epoch_steps % size
        stop = min(first + size, first - first % epoch_steps + epoch_steps, period.stop)
        return range(max(first, period.first), int(stop)) if step < stop else range(step, step)

    def steps(self, place: Position, stop: int) -> Iterator[Step]:
        """Yield the steps from `place` on, until `stop`."""
        while place.step < stop:
            index, chunk = self._index_at(place.step), self.chunk_of(place.step)
            period, end = self.periods[index], chunk.stop
            if not (self._sorts or self._mixers[index].follows_steps):
                batches = _ROWS_OF_A_PART * len(period.weights) // period.batch_size
                ahead = min(batches, _MOST_BATCHES) * self.run_length
                end = int(min(end + ahead, period.stop, max(stop, end)))
            # A bucket may reach past the last step, where a weight need not be defined.
            starts = np.minimum(np.arange(chunk.start, end, self.run_length), stop - 1)
            draws, cursors = self._draw(index, self._going_on(place), starts)
            if self._sorts:
                draws, cursors[1:-1] = self._bucket(draws, chunk.start), cursors[0]
            for step in range(place.step, min(end, stop)):
                draw, offset = divmod(step - chunk.start, self.run_length)
                place = Position(step + 1, cursors[(step + 1 - chunk.start) // self.run_length])
                picks = np.add(draws[draw], [0, offset, 0]) if offset else draws[draw]
                yield Step(step, picks, place)

    def skip(self, place: Position, step: int) -> Position:
        """Return the position at a later step, having only counted the rows before it."""
        if step <= place.step:
            return place
        if place.step < self.periods[0].stop < step:
            place = self.skip(place, int(self.periods[0].stop))
        first, target = self.chunk_of(place.step).start, self.chunk_of(step).start
        cursors = self._going_on(place).copy()
        while first < target:
            index = self._index_at(first)
            mixer, members = self._mixers[index], list(self.periods[index].weights)
            stop = int(min(target, self.periods[index].stop))
            epoch, into = divmod(stop, mixer.batches * self.run_length)
            if isinstance(mixer, EpochMixer) and first < stop - into:
                first, cursors[members] = stop - into, epoch * mixer.spans
            else:
                steps = np.array(range(first, stop, self.run_length)[:_MOST_BATCHES])
                cursors[members] += mixer.counts(cursors[members], steps).sum(axis=0)
                first += len(steps) * self.run_length
        return Position(step, cursors)

    def resume_at(self, place: Position) -> None:
        """Record a saved position, which holds whatever the functions of the step now say."""
        self._resumed, self._known = place, [self.start, place]

    def seek(self, step: int) -> Position:
        """Return the position at any step. Positions are kept on the way, for later calls."""
        resumed, known = self._resumed, self._known
        if step < resumed.step and any(mixer.follows_steps for mixer in self._mixers):
            if (self.skip(self.start, resumed.step).cursors != resumed.cursors).any():
                raise CorpusforgeError(
                    f"the steps before {resumed.step:,} were read with other functions of the "
                    "step as weights: give those, or use a plan, whose past is saved"
                )
            self._resumed = self.start
        index = bisect_right(known, step, key=lambda place: place.step)
        place, stride = known[index - 1], _MOST_BATCHES * self.run_length
        while place.step + stride <= step and not self.period_at(step).by_epoch:
            known.insert(index, place := self.skip(place, place.step + stride))
            index += 1
        return self.skip(place, step)

    def blocks(self, stage: int, rows: int = 4096) -> Iterator[Step]:
        """Yield a stage's steps, joined to about `rows` rows where they are read alike."""
        steps, batch_size = self.stages[stage]

        def block_of(step: Step) -> tuple[Any, ...]:
            masks = [self.masks_at(step.number, pool) for pool in self.rows.pools]
            block = (step.number - steps.start) * batch_size // rows
            return block, self.kinds[step.picks[0, PART]], masks

        for _, block in groupby(self.steps(self.seek(steps.start), steps.stop), block_of):
            numbers, picks, afters = zip(*block, strict=True)
            yield Step(numbers[0], np.concatenate(picks), afters[-1])

    def read(self, picks: Picks, step: int) -> Columns:
        """Return these rows, masked as they are at this step."""
        return self.rows.read(picks, partial(self.masks_at, step))

    def batcher_of(self, picks: Picks) -> Batcher:
        return self.batchers[int(self.rows.pool_of[picks[-1, PART]])]

    def masks_at(self, step: int, data: Dataset) -> tuple[int, float | None]:
        """Return the entry of a dataset's `select.stages` at this step, and its masking rate."""
        rates = [
            own for own in (self.period_at(step).rate, self.rate, data.rate) if own is not None
        ]
        rate = value_at(rates[0], step) if rates else None
        if data.recipe.stage_count == 1 or not self.plan.trains:
            return 0, rate
        if self._stage is None:
            steps = self.trainer_steps or len(self)
            return data.recipe.stage_at(min(step, steps - 1), steps), rate
        return value_at(self._stage, step), rate

    def read_for(self, machines: range) -> None:
        """Record which machines this rank reads for, so that only their shards are fetched."""
        if len(machines) != len(self._own_machines):
            self.rows = MixedRows(self.plan.parts, SHARDS_IN_USE * len(machines))
        self._own_machines = machines

    def fetch_ahead(self, step: Step) -> Step:
        """Begin to download the shards that follow a step's, and return that step."""
        if remote := self._remote and self._remote.intersection(step.picks[:, PART].tolist()):
            sizes, cursors = self.epoch_sizes(step.after.step), step.after.cursors
            for part in remote:
                self._streams[part].fetch_ahead(cursors[part], sizes[part], self._own_machines)
        return step

    @property
    def _sorts(self) -> bool:
        return self.is_bucketed and self.run_length == 1  # runs have one length

    def _going_on(self, place: Position) -> Int64s:
        """Return a position's cursors for its step. Only a first period drops an epoch's rest."""
        if place.step != self.periods[0].stop:
            return place.cursors
        return np.asarray(recount(place.cursors, self.epoch_sizes(0), self._sizes))

    def _index_at(self, step: int) -> int:
        return bisect_right(self.periods, step, key=lambda period: period.first) - 1

    def _mixer_of(self, period: Period) -> EpochMixer | WeightedMixer:
        parts, origin = [self.plan.parts[part] for part in period.weights], self.start.cursors
        if period.by_epoch:
            return EpochMixer(parts, period.batch_size, self.drops_last)
        limits = [origin[part] + period.limits.get(part, np.inf) for part in period.weights]
        kinds = self.kinds[list(period.weights)].tolist()
        # Numbered afresh, so that a source added for a later stage does not change this one.
        own_kinds = np.array([kinds.index(kind) for kind in kinds])
        weights = list(period.weights.values())
        return WeightedMixer(parts, weights, limits, own_kinds, period.batch_size, self.machines)

    def _draw(self, index: int, cursors: Int64s, steps: Int64s) -> tuple[list[Picks], Int64s]:
        """Return the items of a period's batches at these steps, and the cursors around each."""
        mixer, members = self._mixers[index], np.array(list(self.periods[index].weights))
        counts = mixer.counts(cursors[members], steps)
        totals, sizes = counts.sum(axis=0), mixer.epoch_sizes
        taken = [
            self._streams[members[n]].take(cursors[members[n]], totals[n], sizes[n])
            for n in totals.nonzero()[0].tolist()
        ]
        rows, epochs = map(np.concatenate, zip(*taken, strict=True))
        batches = np.repeat(np.tile(np.arange(len(steps)), len(members)), counts.T.ravel())
        picks = np.column_stack([np.repeat(members, totals), rows, epochs])
        draws = np.split(picks[batches.argsort(kind="stable")], np.cumsum(counts.sum(axis=1))[:-1])
        if self.machines > 1:  # they took turns, and now each gets its rows side by side
            draws = [d[np.argsort(np.arange(len(d)) % self.machines, kind="stable")] for d in draws]
        around = np.tile(cursors, (len(steps) + 1, 1))
        around[1:, members] += counts.cumsum(axis=0)
        return draws, around

    def _bucket(self, draws: list[Picks], first: int) -> list[Picks]:
        """Return the same rows in batches of the same kinds and sizes, each of similar lengths."""
        kinds = self.kinds[[draw[0, PART] for draw in draws]]
        shuffled, dealt = permutation(generator(self.seed, "buckets", first), len(draws)), {}
        for kind in np.unique(kinds):
            members = shuffled[kinds[shuffled] == kind]
            picks = np.concatenate([draws[member] for member in members])
            picks = picks[np.argsort(self.rows.lengths(picks), kind="stable")]
            bounds = offsets_of([len(draws[member]) for member in members])
            for member, batch in zip(members, np.split(picks, bounds[1:-1]), strict=True):
                dealt[member] = batch[np.argsort(batch[:, PART], kind="stable")]
        return [dealt[member] for member in range(len(draws))]
