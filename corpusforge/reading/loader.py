"""`corpusforge.Loader`: shuffled, mixed batches that resume exactly on any number of ranks."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np

from corpusforge.batches.batch import Batch, is_label
from corpusforge.batches.batcher import Batching
from corpusforge.batches.models import traits_of
from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.schema import IGNORED
from corpusforge.reading.checks import require_choice, require_counts
from corpusforge.reading.mixing import EpochMixer, WeightedMixer
from corpusforge.reading.plan import EPOCH, ROW, STREAM, Plan, PlanPosition, Step
from corpusforge.reading.rows import join_rows
from corpusforge.reading.streams import RowStream, Sources, open_streams
from corpusforge.reading.tracing import TracedRow, tracer
from corpusforge.reading.training_progress import Schedule, value_at
from corpusforge.recipes.recipe import Recipe
from corpusforge.storage.threads import work_ahead
from corpusforge.store.leaks import require_no_leak

_log = logging.getLogger("corpusforge")


class Usage(NamedTuple):
    """What a loader has made of one task of one dataset."""

    name: str
    rows: int
    dropped: int  # in each epoch, since they do not fill a batch
    passes: float  # so far; above 1, rows have been repeated


class Loader:
    """Batches of `batch_size` rows in all, of which each rank gets its part.

    A loop reads on to the end of the epoch or, given `steps` or `epochs`, of the whole run.
    A loop over the validation split reads every row once. docs/reading.md has the options.
    """

    def __init__(
        self,
        sources: Sources,
        batch_size: int,
        *,
        model: Any = None,
        split: str = "train",
        seed: int = 0,
        shuffle: bool = True,
        epochs: int | None = None,
        steps: int | None = None,
        drop_last: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        machines: int = 1,
        batching: Batching | None = None,
        temperature: float | None = None,
        rate: Schedule | None = None,
        stage: int | Callable[[int], int] | None = None,
        plugins: Sequence[type] = (),
        compact: bool = False,
        tensors: Literal["torch", "numpy"] = "torch",
        workers: int = 1,
        pin_memory: bool = True,
    ) -> None:
        require_counts(1, batch_size=batch_size, epochs=epochs, steps=steps, world_size=world_size)
        require_counts(1, machines=machines)
        require_counts(0, seed=seed, rank=rank, workers=workers)
        require_choice("tensors", tensors, ("torch", "numpy"))
        require_choice("batching", batching or "padded", get_args(Batching))
        if epochs and steps:
            raise CorpusforgeError("give epochs or steps, not both")
        if (rank is None) != (world_size is None):
            raise CorpusforgeError("give both rank and world_size, or neither")
        if batch_size % machines:
            raise CorpusforgeError(f"batch_size {batch_size} must be a multiple of machines")
        if machines > 1 and batching == "bucketed":
            raise CorpusforgeError(
                'buckets need every shard: leave machines out, or give batching="packed"'
            )
        self.batch_size, self._rank, self._world_size = batch_size, rank, world_size
        self._tensors, self._workers, self._pin_memory = tensors, workers, pin_memory
        self._machines, order = machines, seed if shuffle else None
        self._streams = streams = open_streams(
            sources, split, order, plugins, machines, temperature
        )
        self._trains = streams[0].data.split == "train"
        self._rates = [stream.data.rate if rate is None else rate for stream in streams]
        self._stage = stage

        chosen: dict[str, Any] = {"compact": compact} | ({"batching": batching} if batching else {})
        chosen |= {} if model is None else {"model": traits_of(model)}
        max(streams, key=lambda s: s.data.manifest.vocabulary_size).data.require_vocabulary(model)
        self._batchers = [stream.data.batcher_with(**chosen) for stream in streams]
        shapes = [batcher.shape for batcher in self._batchers]
        kinds = np.array([shapes.index(shape) for shape in shapes])
        are_several = isinstance(sources, Mapping | list | tuple) and len(sources) > 1
        self._mixes = self._trains and are_several
        drops = self._trains if drop_last is None else drop_last
        mixer = (
            WeightedMixer(streams, kinds, batch_size)
            if self._mixes
            else EpochMixer(streams, batch_size, drops)
        )
        self._plan = Plan(streams, kinds, mixer, seed if batching == "bucketed" else None)
        self._steps = epochs * self._plan.epoch_steps if epochs else steps
        self._may_repeat = self._mixes or (self._trains and bool(steps))  # unasked
        self._place = self._plan.start
        self._is_spent = False
        self._epochs_ahead: int | None = 0  # of the caller's count; unknown after a resume
        self._settings = {
            "data": [stream.fingerprint for stream in streams],
            "weights": [_constant(stream.weight) for stream in streams] if self._mixes else None,
            "rate": list(map(_constant, self._rates)),
            "batch_size": int(batch_size),
            "seed": int(seed),
            "shuffle": shuffle,
            "drop_last": drops,
            "bucketing": batching == "bucketed",
        } | ({"machines": int(machines)} if machines > 1 else {})
        for stream, own_rate in zip(streams, self._rates, strict=True):
            stream.data.require_rate(own_rate)
            self._require_usable(stream, needs_batch=drops and not (steps or self._mixes))
        self._find_rank()

    def __len__(self) -> int:
        return self._steps or self._plan.epoch_steps

    @property
    def step(self) -> int:
        """How many batches have been yielded, with those before a resume."""
        return self._place.step

    def __iter__(self) -> Iterator[Batch]:
        # Found only now, because Lightning starts its processes after the loader is made.
        rank, world_size = self._find_rank()
        first, stop = rank * self._machines, (rank + 1) * self._machines
        for stream in self._streams:
            stream.read_for(range(first // world_size, -(-stop // world_size)))
        if not self._trains:
            self._place = self._plan.start
        elif self._is_spent:
            raise CorpusforgeError(
                f"this loader has given all its {len(self):,} batches: with steps or epochs, one "
                "loop is the whole run. Raise them, or leave them out to loop once for each epoch"
            )
        if self._mixes:
            self._require_no_leak()
        if rank == 0 and self.step == 0 and len(self) >= self._plan.epoch_steps:
            self._report_remainders()
        convert = None
        if self._tensors == "torch":
            from corpusforge.batches.tensors import tensor_maker

            convert = tensor_maker(self._pin_memory)
        steps = self._plan.steps(
            self._place, self._steps or (self.step // len(self) + 1) * len(self)
        )
        make = partial(self._make, rank=rank, world_size=world_size, convert=convert)
        for batch, place in work_ahead(make, steps, self._workers):
            if rank == 0 and self._may_repeat:
                self._report_repeats(place)
            self._place, self._is_spent = place, place.step == self._steps
            yield batch

    def set_epoch(self, epoch: int) -> None:
        """Skip to the start of this epoch, unless the loader is already there or beyond."""
        if self._trains and not self._steps:
            if self._epochs_ahead is None:
                # A restored place wins: Lightning counts an epoch that max_steps cut off as done.
                self._epochs_ahead = max(epoch - self.step // len(self), 0)
            self._place = self._plan.skip(self._place, epoch - self._epochs_ahead)
        elif self._trains and epoch and not self.step:
            raise CorpusforgeError(
                f"with steps or epochs, one loop is the whole run and has no epoch {epoch}: leave "
                "them out, or resume with load_state_dict"
            )

    @property
    def sampler(self) -> Self:
        """The loader itself, since at an epoch's end Lightning calls only `sampler.set_epoch`."""
        return self

    batch_sampler = None  # Lightning expects this of whatever has a sampler

    def state_dict(self) -> dict[str, Any]:
        """Return the loader's position, which is the same on every rank and suits JSON."""
        return {"step": self.step, "cursors": list(self._place.cursors), **self._settings}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state_dict`, on any number of ranks. Other data or settings are refused."""
        state = {"machines": 1, **state}
        if missing := self.state_dict().keys() - state.keys():
            raise CorpusforgeError(f"this is not a loader's state: it has no {min(missing)!r}")
        if state["data"] != self._settings["data"]:
            names = ", ".join(stream.name for stream in self._streams)
            raise CorpusforgeError(
                f"the state was saved with other data than {names}: resume with the same datasets, "
                "in the same order"
            )
        for name, value in (self._settings | {"machines": self._machines}).items():
            if state[name] != value:
                raise CorpusforgeError(
                    f"the state was saved with {name}={state[name]}, not {value}: resume with the "
                    "same settings"
                )
        self._place = PlanPosition(int(state["step"]), tuple(map(int, state["cursors"])))
        self._epochs_ahead, self._is_spent = None, False

    def usage(self) -> list[Usage]:
        """Return how much has been read of each source, or of each of its tasks."""
        sizes = self._plan.mixer.epoch_sizes.tolist()
        return [
            Usage(s.name, len(s.data), (s.size - size) * s.run_length, cursor / size)
            for s, size, cursor in zip(self._streams, sizes, self._place.cursors, strict=True)
        ]

    def trace(self, step: int) -> list[TracedRow]:
        """Return where the text of a step's batch came from, on all ranks, without moving on."""
        require_counts(0, step=step)
        if self._steps and step >= self._steps:
            raise CorpusforgeError(f"this loader's steps are 0 to {self._steps - 1}, not {step}")
        plan, streams = self._plan, self._streams
        epoch = step // plan.epoch_steps
        steps = plan.steps(plan.skip(plan.start, epoch), self._steps or (epoch + 1) * len(self))
        picks = next(own.picks for own in steps if own.number == step)[:, [STREAM, ROW]].tolist()
        tracers = [tracer(stream.data) for stream in streams]
        return [TracedRow(streams[index].name, row, tracers[index](row)) for index, row in picks]

    def _make(
        self, step: Step, rank: int, world_size: int, convert: Callable[..., Batch] | None
    ) -> tuple[Batch, PlanPosition]:
        count = len(step.picks)
        low, high = (-(-count * edge // world_size) for edge in (rank, rank + 1))
        # A last batch can be too small for all ranks. They still take the step, on a filler.
        picks = step.picks[low:high] if high > low else step.picks[:1]
        parts = []
        # Rows of the first epoch are read apart, so they keep their stored masks in any company.
        kinds = 2 * picks[:, STREAM] + (picks[:, EPOCH] == 0)
        cuts = (kinds[1:] != kinds[:-1]).nonzero()[0] + 1
        for own in np.split(picks, cuts) if len(cuts) else [picks]:
            index = own[0, STREAM]
            data = self._streams[index].data
            rate = None if (rates := self._rates[index]) is None else value_at(rates, step.number)
            stage = self._stage_at(step.number, data.recipe)
            parts.append(data.masked_rows(own[:, ROW], own[:, EPOCH], stage, rate))
        batcher = self._batchers[index]
        batch = batcher(join_rows(parts))
        batch.step, batch.task = step.number, self._streams[index].task
        batch.resets_memory = step.number % self._plan.run_length == 0
        batch.sources, batch.indices, batch.epochs = picks.T
        batch.positions = step.number * self.batch_size + np.arange(low, high)
        if high == low:
            batch.positions = np.array([-1])
            for name in filter(is_label, batch):
                batch[name][:] = IGNORED
        return convert(batch, batcher.model, high == low) if convert else batch, step.after

    def _stage_at(self, step: int, recipe: Recipe) -> int:
        if recipe.stage_count == 1 or not self._trains:
            return 0
        if self._stage is None:
            return recipe.stage_at(step, len(self))
        return value_at(self._stage, step)

    def _find_rank(self) -> tuple[int, int]:
        rank, world_size = (self._rank or 0, self._world_size) if self._world_size else _own_rank()
        if rank >= world_size:
            raise CorpusforgeError(f"rank must be below world_size {world_size}, not {rank}")
        if self.batch_size < world_size:
            raise CorpusforgeError(
                f"batch_size {self.batch_size} is for all {world_size} ranks together: raise it"
            )
        return rank, world_size

    def _require_usable(self, stream: RowStream, needs_batch: bool) -> None:
        if stream.size < self.batch_size and needs_batch:
            raise CorpusforgeError(
                f"{stream.name} fills only {stream.size} of a batch's {self.batch_size} rows: "
                "lower batch_size, give drop_last=False, or give steps= to repeat them"
            )
        if len(self) > self._plan.epoch_steps and stream.data.missing_plugin:
            raise CorpusforgeError(stream.data.missing_plugin)
        has_stages = self._trains and stream.data.recipe.stage_count > 1
        if has_stages and self._stage is None and not self._steps:
            raise CorpusforgeError(
                f"{stream.name} masks in stages or phases: give steps, epochs or stage"
            )

    def _require_no_leak(self) -> None:
        """Refuse a leak at step 0. Later only warn, since a run must be able to finish."""
        try:
            require_no_leak(
                {s.data.name: (s.data.manifest, s.data.files.local) for s in self._streams}
            )
        except CorpusforgeError as error:
            if not self.step:
                raise
            _log.warning(f"this run goes on, but its validation loss is too low: {error}")

    def _report_remainders(self) -> None:
        for name, rows, dropped, _ in self.usage():
            if dropped:
                _log.warning(f"{name}: each epoch leaves out {dropped:,} of {rows:,} rows")

    def _report_repeats(self, after: PlanPosition) -> None:
        for index, stream in enumerate(self._streams):
            if (
                self._place.cursors[index]
                <= self._plan.mixer.epoch_sizes[index]
                < after.cursors[index]
            ):
                _log.warning(f"{stream.name}: rows repeat from about step {self.step:,} on")


def _own_rank() -> tuple[int, int]:
    """Return the rank and world size of torch.distributed, or else those that torchrun sets."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def _constant(schedule: Schedule | None) -> float | str | None:
    if callable(schedule):
        return "by step"
    return None if schedule is None else float(schedule)
