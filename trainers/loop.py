"""The training loop, which knows no model and no dataset.

To train another model, subclass `Objectives`: its `prepare` counts a batch's targets on the host,
and its `forward` returns each objective's summed loss and correct count. Then call `fit` with a
`Learner`, some `Batches` and a folder from `runs.open_run`.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate.utils import reduce

from corpusforge.errors import CorpusforgeError
from corpusforge.report.terminal import progress_bars, say
from corpusforge.trainers.checkpoints import load_checkpoint, save_checkpoint
from corpusforge.trainers.learner import Learner, Metrics, learning_rate_at
from corpusforge.trainers.logs import Entry, Logs, plot_losses
from corpusforge.trainers.objectives import Batch
from corpusforge.trainers.runs import Run

_SKIPPED = "skipped"


class Batches(Protocol):
    """Yields this process's rows of each batch. Its state is JSON, the same on every process."""

    def __iter__(self) -> Iterator[Batch]: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any], /) -> None: ...


def fit(
    learner: Learner,
    batches: Batches,
    run: Run,
    save: Callable[[Path], None],
    validate: Callable[[Learner], Metrics] | None = None,
    checkpoint_every: int | None = None,
    skip_steps: Sequence[range] = (),
    stage_ends: Callable[[], list[int]] | None = None,
) -> list[Entry]:
    """Train from the run's checkpoint, if it has one, to the last step, and return the history.

    Every process calls `validate`, before the first step and at each checkpoint. The first
    process calls `save` at the end, with a folder whose files then move to the run's root.
    `stage_ends` gives the steps at which the stages end, which a resume may have changed. The run
    keeps its checkpoint from the end of each stage but the last.
    """
    history = _resume(learner, batches, run, stage_ends)
    _require_ahead(skip_steps, history, learner)
    steps, is_main = learner.train.steps, learner.process.is_main_process
    checkpoint_every = checkpoint_every or min(max(steps // 10, 100), 1000)
    ends = stage_ends() if stage_ends else [steps]
    report_every = min(max(steps // 30, 1), 100)

    with run.explaining_failures(), ExitStack() as stack:
        logs = stack.enter_context(closing(Logs(run.folder, history))) if is_main else None
        bars = stack.enter_context(progress_bars()) if is_main else None

        def record(split: str, metrics: Metrics) -> None:
            history.append({"step": learner.steps_done, "split": split, **metrics})
            if logs:
                logs.add(history[-1])
            if logs and metrics:
                say(_describe(history[-1], steps))

        if bars:
            bars.begin("Training", steps - learner.steps_done)
        if validate and not learner.steps_done:
            record("validation", validate(learner))
        meter, stream = _Meter(learner), iter(batches)
        while learner.steps_done < steps:
            if is_main and learner.steps_done in ends:
                run.keep_checkpoint(f"after-stage-{ends.index(learner.steps_done) + 1}")
            if any(learner.steps_done in skipped for skipped in skip_steps):
                next(stream)
                learner.skip()
                record(_SKIPPED, {})
            else:
                meter.step(stream)
            if bars:
                bars.advance(1)
            is_due = learner.steps_done % checkpoint_every == 0 or learner.steps_done in ends
            if meter.steps and (is_due or learner.steps_done % report_every == 0):
                record("train", meter.report())
            if is_due:
                if validate:
                    record("validation", validate(learner))
                progress = {"batches": batches.state_dict(), "history": history}
                progress["schedule"] = learner.train.model_dump(include={"steps", "warmup"})
                save_checkpoint(run.checkpoint, learner, progress)
                if is_main:
                    plot_losses(run.folder, history)
                meter.restart()
        if is_main:
            run.publish(save)
    learner.process.wait_for_everyone()
    return history


def _resume(
    learner: Learner, batches: Batches, run: Run, stage_ends: Callable[[], list[int]] | None
) -> list[Entry]:
    has_one = torch.tensor(int(run.checkpoint.exists()), device=learner.device)
    if not (found := int(reduce(has_one, "sum"))):
        return []
    if found < learner.process.num_processes:
        raise CorpusforgeError(f"only some processes see {run.checkpoint}: copy it to all machines")
    progress = load_checkpoint(run.checkpoint, learner)
    batches.load_state_dict(progress["batches"])
    if stage_ends:  # the warmup keeps the length that it began with
        steps, begun = stage_ends()[-1], progress.get("schedule", learner.train.model_dump())
        warmup = round(begun["warmup"] * begun["steps"]) / steps
        learner.train = learner.train.model_copy(update={"steps": steps, "warmup": warmup})
    if learner.process.is_main_process:
        say(f"Resuming after step {learner.steps_done:,}.")
    learner.process.wait_for_everyone()  # all have read it before any replaces it
    return list(progress["history"])


def _require_ahead(skip_steps: Sequence[range], history: Sequence[Entry], learner: Learner) -> None:
    """Refuse to skip a step that the checkpoint has learnt from."""
    skipped = {entry["step"] - 1 for entry in history if entry["split"] == _SKIPPED}
    for steps in skip_steps:
        if not skipped.issuperset(range(steps.start, min(steps.stop, learner.steps_done))):
            raise CorpusforgeError(
                f"the checkpoint of step {learner.steps_done:,} has learnt from steps within "
                f"{steps.start}:{steps.stop}: skip later ones, or put an earlier checkpoint back"
            )


class _Meter:
    """Takes steps, and times them."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self.restart()

    def restart(self) -> None:
        self._started, self._waited, self._tokens = time.perf_counter(), 0.0, 0
        self.steps = 0

    def step(self, stream: Iterator[Batch]) -> None:
        asked = time.perf_counter()
        batch = next(stream)
        self._waited += time.perf_counter() - asked
        self._tokens += self._learner.step(batch)
        self.steps += 1

    def report(self) -> Metrics:
        learner = self._learner
        metrics = learner.report()
        tokens = reduce(torch.tensor(self._tokens, device=learner.device), "sum")
        seconds = time.perf_counter() - self._started
        metrics |= {
            "learning_rate": learning_rate_at(learner.steps_done - 1, learner.train),
            "tokens_per_second": int(tokens) / seconds,
            "data_wait_share": self._waited / seconds,
        }
        self.restart()
        return metrics


def _describe(entry: Entry, steps: int) -> str:
    parts = [f"step {entry['step']:>{len(str(steps))}}/{steps}", f"{entry['split']:10}"]
    for key, value in entry.items():
        name, _, kind = key.rpartition("/")
        if ": " in name:  # there may be hundreds of sources, so the last table has theirs
            continue
        if name and kind == "loss":
            parts.append(f"{name} {value:.3f} ({entry[f'{name}/accuracy']:.1%})")
        elif kind == "bits_per_byte":
            parts.append(f"{value:.3f} bits/byte")
        elif key == "tokens_per_second":
            parts.append(f"{value:,.0f} tokens/s")
        elif not name and key not in ("step", "split", "loss", "learning_rate", "data_wait_share"):
            parts.append(f"{key} {value:.4f}")
    return "  ".join(parts)
