"""The link from `transformers.Trainer` to a collator: its model, and which batch is being made."""

import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from torch.utils.data import IterableDataset, get_worker_info
from transformers import Trainer, TrainerCallback
from transformers.trainer_utils import has_length

from corpusforge.collating.examples import INSTRUCTIONS
from corpusforge.collating.keys import TRAINERS_KEY, Key, epoch_key
from corpusforge.reading.callback import attach_to_model
from corpusforge.reading.training_progress import BatchCounter


class CollatorCallback(TrainerCallback):
    """A training batch's masks follow from its number in the run, and an evaluation's are fixed."""

    def __init__(self, collator: Any) -> None:
        self._collator, self._batches, self._is_first_epoch = collator, BatchCounter(), True

    def on_init_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        attach_to_model(self._collator, given["model"], args)
        # No event comes before an evaluation, and none is given the Trainer that could tell of one.
        callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
        trainer: Any = next((caller for caller in callers if isinstance(caller, Trainer)), None)
        if trainer:
            for name in "get_eval_dataloader", "get_test_dataloader":
                setattr(trainer, name, partial(_with_fixed_masks, getattr(trainer, name)))
            trainer._set_signature_columns_if_needed()  # it removes all other columns
            trainer._signature_columns = [*trainer._signature_columns, *INSTRUCTIONS]

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self.on_init_end(args, state, control, **given)
        seed, self._is_first_epoch = 0 if self._collator.has_seed else args.seed, True
        _give_keys(given["train_dataloader"], partial(_training_key, seed, self._batches))

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        loader, step = given["train_dataloader"], state.global_step
        per_step, may_skip = args.gradient_accumulation_steps, not args.ignore_data_skip
        # To resume in a stream, Trainer collates its batches again from the start of the epoch.
        if self._is_first_epoch and may_skip and isinstance(loader.dataset, IterableDataset):
            step -= step % (-(-len(loader) // per_step) if has_length(loader) else state.max_steps)
        self._batches.begin(step * per_step)
        self._is_first_epoch = False


def _training_key(seed: int, batches: BatchCounter) -> Key:
    worker = get_worker_info()
    return "training", seed, batches.next(*((worker.id, worker.num_workers) if worker else (0, 1)))


def _with_fixed_masks(get_loader: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    loader = get_loader(*args, **kwargs)
    _give_keys(loader, partial(epoch_key, 0))
    return loader


def _give_keys(loader: Any, next_key: Callable[[], Key]) -> None:
    """Tell the collator each batch's key, whatever wraps it and whichever process calls it."""
    for wrapped in "dataloader", "base_dataloader":  # accelerate's wrappers
        loader = getattr(loader, wrapped, loader)
    collate = loader.collate_fn
    if getattr(collate, "func", None) is _collate_with_key:  # Trainer has kept this loader
        collate = collate.args[0]
    loader.collate_fn = partial(_collate_with_key, collate, next_key)


def _collate_with_key(collate: Callable[[Any], Any], next_key: Callable[[], Key], rows: Any) -> Any:
    before = TRAINERS_KEY.set(next_key())
    try:
        return collate(rows)
    finally:
        TRAINERS_KEY.reset(before)
