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
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array
from corpusforge.objectives.schema import IGNORED
from corpusforge.reading.checks import require_choice, require_counts
from corpusforge.reading.mixed_rows import PART, ROW
from corpusforge.reading.plan import SLACK, Part, Plan, Sources, open_plan
from corpusforge.reading.sampler import PlanSampler, Position, StageSteps, Step
from corpusforge.reading.state import places_after, resumed, saved_state
from corpusforge.reading.tracing import TracedRow, tracer
from corpusforge.reading.training_progress import Schedule
from corpusforge.storage.threads import work_ahead

_log = logging.getLogger("corpusforge")


class Usage(NamedTuple):
    """What a loader has made of one task of one dataset."""

    name: str
    rows: int
    dropped: int  # in each epoch, since they do not fill a batch
    passes: float  # so far; above 1, rows have been repeated


class Loader:
    """Batches of `batch_size` rows in all, of which each rank gets its part.

    A loop reads on to the end of the epoch or, given a plan, `steps` or `epochs`, of the whole
    run. A training loop that is broken off goes on from there. A loop over the validation split
    starts afresh and reads every row once. A rank left without a row gets a filler of loss 0.

    - `sources` is a folder, a dataset from `load`, a list or mapping of those, or a plan.
    - `model`, `split`, `batching`, `rate` and `plugins` are as for `load`.
    - `seed` and `shuffle` give the order: shards are shuffled, and then the rows within each four.
      Masks follow the recipe's seed.
    - `drop_last` leaves out an epoch's last, partial batch. It is the default for training.
    - `rank` and `world_size` are by default torch.distributed's, or `RANK` and `WORLD_SIZE`.
    - `machines` has each machine read its own part of the shards, and at most six more.
    - `temperature` mixes a list by `size ** temperature`. A mixture's epoch has as many rows as its
      sources hold together, and validation ignores weights.
    - `stage` chooses the entry of the recipe's `select.stages` or `select.phases`, as a number or
      a function of the step. By default they divide the run.
    - `after` is the last state of an earlier run, whose sources this one goes on through.
    - `compact` leaves out square masks, for a model that keeps sequences apart by `position_ids`.
      XLNet then gets `ranks` (B, T) and `target_positions` (B, P), both filled with -1, in place of
      `perm_mask` and `target_mapping`.
    - `workers` is the number of threads, each two batches ahead. With 0, the caller does the work.

    A batch is a `UserDict` with `to(device)`, `step`, `task` and `resets_memory`. For each row it
    has `sources` (its entry in `usage()`), `indices`, `epochs`, `positions` (its place in the run,
    or -1 for a filler) and `starts` (its place in `input_ids.flatten()`). So packed rows are pooled
    by `hidden.flatten(0, 1)[batch.starts]`.
    """

    def __init__(
        self,
        sources: Sources,
        batch_size: int | None = None,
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
        after: Mapping[str, Any] | None = None,
        plugins: Sequence[type] = (),
        compact: bool = False,
        tensors: Literal["torch", "numpy"] = "torch",
        workers: int = 1,
        pin_memory: bool = True,
    ) -> None:
        require_counts(1, world_size=world_size)
        require_counts(0, rank=rank, workers=workers)
        require_choice("tensors", tensors, ("torch", "numpy"))
        require_choice("batching", batching or "padded", get_args(Batching))
        if (rank is None) != (world_size is None):
            raise CorpusforgeError("give both rank and world_size, or neither")
        if machines != 1 and batching == "bucketed":
            raise CorpusforgeError(
                'buckets need every shard: leave machines out, or give batching="packed"'
            )
        self.batch_size, self._rank, self._world_size = batch_size, rank, world_size
        self._tensors, self._workers, self._pin_memory = tensors, workers, pin_memory
        self._sampler = PlanSampler(
            open_plan(sources, split, temperature=temperature, plugins=plugins),
            batch_size,
            seed,
            shuffle=shuffle,
            epochs=epochs,
            steps=steps,
            drop_last=drop_last,
            machines=machines,
            rate=rate,
            stage=stage,
            model=model,
            batch_options={"compact": compact} | ({"batching": batching} if batching else {}),
            earlier=places_after(after) if after else {},
        )
        self._place, self._is_spent, self._has_steps = self._sampler.start, False, bool(steps)
        self._has_jumped = False  # by `skip` or `load_state_dict`, perhaps inside a loop
        self._epochs_ahead: int | None = 0  # of the caller's count; unknown after a resume
        for part in self.plan.parts:
            self._require_usable(part, knows_stage=stage is not None)
        self._find_rank()

    def __len__(self) -> int:
        return len(self._sampler)

    @property
    def plan(self) -> Plan:
        """The sources and stages that this loader reads."""
        return self._sampler.plan

    @property
    def stages(self) -> list[StageSteps]:
        """The steps and the batch size of each stage of the plan."""
        return self._sampler.stages

    @property
    def step(self) -> int:
        """The number of the next batch: how many have been yielded or skipped, in the whole run."""
        return self._place.step

    def __iter__(self) -> Iterator[Batch]:
        # Found only now, because Lightning starts its processes after the loader is made.
        (rank, world_size), sampler = self._find_rank(), self._sampler
        first, stop = rank * sampler.machines, (rank + 1) * sampler.machines
        sampler.read_for(range(first // world_size, -(-stop // world_size)))
        if not self.plan.trains:
            self._place = sampler.start
        elif self._is_spent:
            raise CorpusforgeError(
                f"this loader has given all its {len(self):,} batches: with a plan, steps or "
                "epochs, one loop is the whole run. Raise them, or leave them out to loop once "
                "for each epoch"
            )
        self.plan.require_mixable(has_begun=self.step > 0)
        if rank == 0 and self.step == 0 and len(self) >= sampler.epoch_steps:
            self._report_remainders()
        convert = None
        if self._tensors == "torch":
            from corpusforge.batches.tensors import tensor_maker

            convert = tensor_maker(self._pin_memory)
        make = partial(self._make, rank=rank, world_size=world_size, convert=convert)
        stop, self._has_jumped = self._stop_after(self.step), True
        while self._has_jumped:  # then the batches that were made ahead are the wrong ones
            sampler, repeats, self._has_jumped = self._sampler, self._unasked_repeats(), False
            steps = map(sampler.fetch_ahead, sampler.steps(self._place, stop))
            for batch, place in work_ahead(make, steps, self._workers):
                if rank == 0:
                    self._report_repeats(place, repeats)
                self._place, self._is_spent = place, place.step == sampler.stop
                yield batch
                if self._has_jumped:
                    break

    def skip(self, steps: int) -> None:
        """Pass over the next batches, as after a spike in the loss. Later ones keep their steps."""
        require_counts(0, steps=steps)
        if (stop := self._sampler.stop) and self.step + steps > stop:
            raise CorpusforgeError(
                f"cannot skip {steps:,} steps: only {stop - self.step:,} are left"
            )
        self._place, self._has_jumped = self._sampler.skip(self._place, self.step + steps), True

    def set_epoch(self, epoch: int) -> None:
        """Skip to the start of this epoch, unless the loader is already there or beyond."""
        if self.plan.trains and not self._sampler.stop:
            if self._epochs_ahead is None:
                # A restored place wins: Lightning counts an epoch that max_steps cut off as done.
                self._epochs_ahead = max(epoch - self.step // len(self), 0)
            self._place = self._sampler.skip(self._place, (epoch - self._epochs_ahead) * len(self))
        elif self.plan.trains and epoch and not self.step:
            raise CorpusforgeError(
                "with a plan, steps or epochs, one loop is the whole run and has no epoch "
                f"{epoch}: leave them out, or resume with load_state_dict"
            )

    @property
    def sampler(self) -> Self:
        """The loader itself, since at an epoch's end Lightning calls only `sampler.set_epoch`."""
        return self

    batch_sampler = None  # Lightning expects this of whatever has a sampler

    def state_dict(self) -> dict[str, Any]:
        """Return the loader's position, which is the same on every rank and suits JSON."""
        return saved_state(self._sampler, self._place)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state_dict`, on any number of ranks. Only what is to come may be changed."""
        self._sampler, self._place = resumed(self._sampler, state)
        self._epochs_ahead, self._is_spent, self._has_jumped = None, False, True

    def usage(self) -> list[Usage]:
        """Return how much has been read of each source, or of each of its tasks."""
        sizes, cursors = self._sampler.epoch_sizes(self.step).tolist(), self._place.cursors.tolist()
        return [
            Usage(part.name, len(part.data), (part.size - size) * part.run_length, cursor / size)
            for part, size, cursor in zip(self.plan.parts, sizes, cursors, strict=True)
        ]

    def trace(self, step: int) -> list[TracedRow]:
        """Return where the text of a step's batch came from, on all ranks, without moving on."""
        require_counts(0, step=step)
        if step >= (stop := self._stop_after(step)):
            raise CorpusforgeError(f"this loader's steps are 0 to {stop - 1}, not {step}")
        picks = next(self._sampler.steps(self._sampler.seek(step), stop)).picks
        parts = self.plan.parts
        tracers = {part: tracer(parts[part].data) for part in set(picks[:, PART].tolist())}
        rows = picks[:, [PART, ROW]].tolist()
        return [TracedRow(parts[part].name, row, tracers[part](row)) for part, row in rows]

    def _stop_after(self, step: int) -> int:
        """Return the step at which a loop that holds this one ends."""
        return self._sampler.stop or (step // len(self) + 1) * len(self)

    def _make(
        self, step: Step, rank: int, world_size: int, convert: Callable[..., Batch] | None
    ) -> tuple[Batch, Position]:
        count = len(step.picks)
        low, high = (-(-count * edge // world_size) for edge in (rank, rank + 1))
        # A last batch can be too small for all ranks. They still take the step, on a filler.
        picks = step.picks[low:high] if high > low else step.picks[:1]
        sampler, batcher = self._sampler, self._sampler.batcher_of(picks)
        batch = batcher(sampler.read(picks, step.number))
        batch.step, batch.task = step.number, self.plan.parts[picks[-1, PART]].task
        batch.resets_memory = step.number % sampler.run_length == 0
        batch.sources, batch.indices, batch.epochs = picks.T
        batch.positions = sampler.rows_before(step.number) + np.arange(low, high)
        if high == low:
            batch.positions = np.array([-1])
            for name in filter(is_label, batch):
                batch[name][:] = IGNORED
        return convert(batch, batcher.model, high == low) if convert else batch, step.after

    def _find_rank(self) -> tuple[int, int]:
        rank, world_size = (self._rank or 0, self._world_size) if self._world_size else _own_rank()
        if rank >= world_size:
            raise CorpusforgeError(f"rank must be below world_size {world_size}, not {rank}")
        if (least := min(stage.batch_size for stage in self.stages)) < world_size:
            raise CorpusforgeError(
                f"batch_size {least} is for all {world_size} ranks together: raise it"
            )
        return rank, world_size

    def _require_usable(self, part: Part, knows_stage: bool) -> None:
        sampler, (first, *_) = self._sampler, self._sampler.periods
        needs_batch = first.by_epoch and sampler.drops_last and not self._has_steps
        if needs_batch and part.size < first.batch_size:
            raise CorpusforgeError(
                f"{part.name} fills only {part.size} of a batch's {first.batch_size} rows: "
                "lower batch_size, give drop_last=False, or give steps= to repeat them"
            )
        repeats = len(self) > sampler.epoch_steps
        if self.plan.has_end:
            repeats = self.plan.epochs[part.source] > SLACK
        if repeats and part.data.missing_plugin:
            raise CorpusforgeError(part.data.missing_plugin)
        has_stages = self.plan.trains and part.data.recipe.stage_count > 1
        if has_stages and not (knows_stage or sampler.stop):
            raise CorpusforgeError(
                f"{part.name} masks in stages or phases: give steps, epochs or stage"
            )

    def _report_remainders(self) -> None:
        for name, rows, dropped, _ in self.usage():
            if dropped:
                _log.warning(f"{name}: each epoch leaves out {dropped:,} of {rows:,} rows")

    def _unasked_repeats(self) -> Array:
        """Return the cursors past which parts repeat, though no epochs or max_epochs said so."""
        plan, sampler = self.plan, self._sampler
        is_asked = not plan.trains or (sampler.periods[-1].by_epoch and not self._has_steps)
        asked = [is_asked or (plan.sources[p.source].max_epochs or 1) > 1 for p in plan.parts]
        return np.where(asked, np.inf, sampler.epoch_sizes(self.step + 1))

    def _report_repeats(self, after: Position, repeats: Array) -> None:
        for part in ((self._place.cursors <= repeats) & (repeats < after.cursors)).nonzero()[0]:
            name = self.plan.parts[part].name
            _log.warning(f"{name}: rows repeat from about step {self.step:,} on")


def _own_rank() -> tuple[int, int]:
    """Return the rank and world size of torch.distributed, or else those that torchrun sets."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
