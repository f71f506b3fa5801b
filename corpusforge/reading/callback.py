"""The link from `transformers.Trainer` to a dataset. Trainer does not reliably call `set_epoch`."""

import math
from inspect import signature
from typing import Any

import torch
from transformers import TrainerCallback, default_data_collator
from transformers.loss.loss_utils import LOSS_MAPPING, ForCausalLMLoss

from corpusforge.batches.models import stock_model_in
from corpusforge.batches.tensors import weighted_loss
from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.schema import IGNORED

_TARGETS, _SHARE, _WEIGHTED = "num_items_in_batch", "share_of_step", "weighted_targets"
_PLAN_STATE, _ROWS = "corpusforge", "rows_of_step"


class ProgressCallback(TrainerCallback):
    """Tells a folder's dataset of a Trainer's model, epoch and step."""

    def __init__(self, data: Any) -> None:
        self._data, self._progress, self._collated = data, data.progress, 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        _refuse_stock_collator(given.get("train_dataloader"))
        attach_to_model(self._data, given["model"], args)

    on_init_end = on_train_begin  # for an evaluation that comes first

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._data.follows_steps and not args.dataloader_in_order:
            raise CorpusforgeError("masks that change with the step need dataloader_in_order=True")
        if state.num_train_epochs > 1 and self._data.missing_plugin:
            raise CorpusforgeError(self._data.missing_plugin)
        self._data.set_epoch(int(state.epoch + 1e-9))
        self._progress.begin(state.global_step, state.max_steps, args.gradient_accumulation_steps)
        self._progress.set_step(state.global_step, state.max_steps)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._collated = self._progress.batches.collated
        self._progress.set_step(state.global_step, state.max_steps)

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Forget the batches collated since the last step: they were evaluated, not trained on."""
        self._progress.batches.collated = self._collated

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress.begin(0, 0, 0)


class PlanCallback(TrainerCallback):
    """Has a Trainer read a plan once and in order, and keeps the plan's past in its checkpoints."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def on_init_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        args.train_sampling_strategy, args.dataloader_in_order = "sequential", True
        if self._data.plan.has_end:
            args.num_train_epochs = min(args.num_train_epochs, 1)
        self._data.set_batch_size(_rows_of_step(args))
        attach_to_model(self._data, given["model"], args)

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        data = self._data
        attach_to_model(data, given["model"], args)
        if data.plan.has_end and state.num_train_epochs > 1:
            raise CorpusforgeError(
                f"the plan has {-(-len(data) // _rows_of_step(args)):,} steps, not "
                f"{state.max_steps:,}: leave max_steps out, or give a stage more tokens"
            )
        if not args.ignore_data_skip and (saved := state.stateful_callbacks.get(_PLAN_STATE)):
            data.load_state_dict(saved)
            if (rows := saved[_ROWS]) != _rows_of_step(args):
                raise CorpusforgeError(
                    "with another batch size, Trainer would repeat or lose rows of the plan: "
                    f"resume with {rows:,} rows in a step, over all devices and accumulation"
                )
        sizes = {stage.batch_size for stage in data.sampler.stages}
        if data.sampler.takes_turns and any(size % args.train_batch_size for size in sizes):
            raise CorpusforgeError(
                "the plan has rows of different keys or lengths, which cannot share a batch: "
                f"give a per_device_train_batch_size that divides {math.gcd(*sizes)}"
            )
        if not data.plan.has_end:
            data.sampler.trainer_steps = data.sampler.step_of(state.max_steps * _rows_of_step(args))

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._data.set_epoch(int(state.epoch + 1e-9))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if control.should_save:
            saved = self._data.state_after(state.global_step * (rows := _rows_of_step(args)))
            state.stateful_callbacks[_PLAN_STATE] = saved | {_ROWS: rows}

    on_epoch_end = on_step_end


def _refuse_stock_collator(loader: Any) -> None:
    """Refuse a collator of `transformers`, which would lose a row's labels or mask it again."""
    collate = getattr(loader, "collate_fn", None)
    collate = getattr(collate, "data_collator", collate)  # inside Trainer's remover of columns
    if getattr(collate, "__module__", None) == default_data_collator.__module__:
        raise CorpusforgeError(
            "only the dataset's own collator can batch the rows of a built folder: give Trainer "
            "data_collator=data.collate"
        )


def _rows_of_step(args: Any) -> int:
    return int(args.train_batch_size * args.gradient_accumulation_steps * args.world_size)


def attach_to_model(data: Any, model: Any, args: Any) -> None:
    """Tell a dataset or collator of the model, and have the model weigh each batch's loss."""
    if stock_model_in(model) is not None:
        data.set_model(model)
    if args is not None:  # what Trainer leaves to a model that it tells the count of targets
        processes = args.world_size if args.average_tokens_across_devices else 1
        model.batches_in_step = processes, processes * args.gradient_accumulation_steps
    if _count_own_targets not in model._forward_pre_hooks.values():
        model.register_forward_pre_hook(_count_own_targets, with_kwargs=True)
        model.register_forward_hook(_weigh_loss, with_kwargs=True)


def _count_own_targets(model: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Before a forward pass, tell the model this batch's count of targets in place of the step's.

    Trainer adds up the losses of a step's batches and processes, and counts all their targets.

    Some models divide by that, and BERT and many others take their own mean. Told the batch's own
    count, all give the mean, which `_weigh_loss` then gives its share.
    """
    if "cu_seq_lens_q" in kwargs:  # whichever flash attention would read them
        from corpusforge.batches.attention import refuse_replica

        refuse_replica(model)
    if kwargs.get("labels") is None:
        return None
    is_diffusion = kwargs.keys() >= {"loss_weights", "noise_rate"}
    if is_diffusion and "loss_weights" not in signature(model.forward).parameters:
        # A batch's count of targets follows its rates, so here all batches weigh the same.
        share = (
            1 if kwargs.pop(_TARGETS, None) is None else 1 / model.batches_in_step[model.training]
        )
        kwargs[_WEIGHTED] = kwargs.pop("labels"), kwargs.pop("loss_weights") * share
    elif kwargs.get(_TARGETS) is not None:
        stock = stock_model_in(model)
        is_causal = LOSS_MAPPING.get(getattr(stock, "loss_type", "")) is ForCausalLMLoss
        shift = int(is_causal and not stock.config.is_encoder_decoder)
        own = (kwargs["labels"][..., shift:] != IGNORED).sum()
        kwargs |= {_TARGETS: own.clamp(min=1), _SHARE: (own / kwargs[_TARGETS]).sum()}
    return args, kwargs


def _weigh_loss(model: Any, args: Any, kwargs: dict[str, Any], output: Any) -> Any:
    """After a forward pass, scale the batch's mean loss by its share of the step's targets."""
    is_tuple = isinstance(output, tuple)
    if _WEIGHTED in kwargs:
        loss = weighted_loss(output[0] if is_tuple else output["logits"], *kwargs[_WEIGHTED])
        return (loss, *output) if is_tuple else type(output)(loss=loss, **output)
    if (share := kwargs.get(_SHARE)) is None:
        return None
    if is_tuple:
        return torch.where(share > 0, output[0] * share, 0), *output[1:]
    if "loss" in output:
        output["loss"] = torch.where(share > 0, output["loss"] * share, 0)
    return output
