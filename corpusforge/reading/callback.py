"""The link from `transformers.Trainer` to a dataset. Trainer does not reliably call `set_epoch`."""

from collections.abc import Callable
from typing import Any

from transformers import TrainerCallback

from corpusforge.reading.collation import Collator
from corpusforge.reading.models import require_suited
from corpusforge.reading.passes import Timetable


class ProgressCallback(TrainerCallback):
    """`follow` is told the step and the run's steps, for rows that are read without `collate`."""

    def __init__(
        self,
        collator: Collator,
        timetable: Timetable,
        set_epoch: Callable[[int], None],
        follow: Callable[[int, int], None],
    ) -> None:
        self._collator, self._timetable, self._collated = collator, timetable, 0
        self._set_epoch, self._follow = set_epoch, follow

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        require_suited(given["model"], self._collator)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._set_epoch(int(state.epoch + 1e-9))
        self._timetable.begin(state.global_step, state.max_steps, args.gradient_accumulation_steps)
        self._follow(state.global_step, state.max_steps)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._collated = self._timetable.collated
        self._follow(state.global_step, state.max_steps)

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """An evaluation on part of the training rows must not count as training."""
        self._timetable.collated = self._collated

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._timetable.end()
