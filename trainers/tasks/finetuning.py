"""`corpusforge finetune`: from a model and labelled files to a model that `pipeline` loads."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.randomness import derive_key
from corpusforge.recipes.recipe import Train
from corpusforge.report.terminal import say
from corpusforge.trainers.learner import (
    Execution,
    Learner,
    Metrics,
    require_equal_shares,
    this_process,
)
from corpusforge.trainers.loop import fit
from corpusforge.trainers.models.albert import unshared_weights
from corpusforge.trainers.models.released import weights_checksum
from corpusforge.trainers.runs import START_CHECKSUM, AnyPath, model_name, open_run
from corpusforge.trainers.settings import micro_batch_for, scaled_rate
from corpusforge.trainers.tasks.catalogue import (
    as_json_lines,
    read_examples,
    row_length,
    task_named,
)
from corpusforge.trainers.tasks.elmo import Join
from corpusforge.trainers.tasks.files import Reading
from corpusforge.trainers.tasks.inference import judge
from corpusforge.trainers.tasks.metrics import Outcome, Results
from corpusforge.trainers.tasks.saved_model import SavedModel
from corpusforge.trainers.tasks.task import HeadTask, Item, Setup
from corpusforge.trainers.tasks.tuning import Shuffled, Tuning

RESULTS, PREDICTIONS = "results.json", "predictions.jsonl"
_BASE_RATE, _ELMO_RATE, _LM_WEIGHT = 3e-5, 2e-3, 0.5
_MOST_CHECKPOINTS = 10


@dataclass(frozen=True)
class Schedule:
    """Says how long and how fast to fine-tune. AdamW's other settings are those of `Train`."""

    epochs: float = 3
    batch_size: int = 32
    learning_rate: float | None = None  # by default one that suits the model
    seed: int = 0
    micro_batch: int | None = None
    precision: Literal["bf16", "fp32"] | None = None


def finetune(
    task: str,
    model: AnyPath,
    train: AnyPath,
    dev: AnyPath,
    output: AnyPath,
    *,
    schedule: Schedule | None = None,
    limit: int | None = None,
    dev_limit: int | None = None,
    reading: Reading | None = None,
    names: Mapping[str, str] | None = None,
    max_length: int | None = None,
    advance: int | None = None,
    scores: bool | None = None,
    both_orders: bool | None = None,
    lm_weight: float | None = None,
    join: Join | None = None,
) -> Results:
    """Fine-tune, or finish doing so, and return the last model's results on `dev`.

    `limit` takes a seeded sample of `train`, and `dev_limit` the first examples of `dev`.
    """
    kind, schedule, process = task_named(task), schedule or Schedule(), this_process()
    examples, held_out = (read_examples(kind.read, p, reading or Reading()) for p in (train, dev))
    saved = SavedModel(model_name(model))
    lm_weight = _adapt(saved, lm_weight, join)
    if both_orders is None and not saved.is_causal:
        both_orders = False
    length = row_length(task, saved, max_length)
    setup = Setup(task, length, names=dict(names or {}), advance=advance)
    setup = kind.complete(setup, examples, scores, both_orders)
    testing = kind(held_out[:dev_limit], saved, setup)
    training = kind(_sample(examples, limit, schedule.seed), saved, setup)
    items = training.training_items()
    testing.counts["beyond_limit"] = len(held_out) - len(testing.examples)
    training.counts["beyond_limit"] = len(examples) - len(training.examples)

    chosen = _settings(schedule, saved, len(items))
    request = {
        "model": saved.name,
        START_CHECKSUM: weights_checksum(saved.name),
        **asdict(setup),
        "train": _fingerprint(training),
        "dev": _fingerprint(testing),
        "lm_weight": lm_weight,
        "join": join,
        "seed": schedule.seed,
        **chosen.model_dump(include={"steps", "batch_size", "learning_rate"}),
    }
    with open_run(output, request) as run:
        if not run.is_finished:
            torch.manual_seed(schedule.seed)
            tuned = _with_new_head(training)
            rows = schedule.micro_batch or _micro_batch(saved, items, process.device)
            objectives = Tuning(tuned, training, items, lm_weight)
            learner = Learner(
                objectives, chosen, Execution(rows, schedule.precision), schedule.seed
            )
            if process.is_main_process:
                _announce(training, chosen)

            @lru_cache(maxsize=1)
            def outcome(step: int) -> Outcome:
                return judge(testing, tuned, shows_progress=False)

            def validate(learner: Learner) -> Metrics:
                results = outcome(learner.steps_done).results
                return {name: value for name, value in results.items() if isinstance(value, float)}

            share = process.process_index, process.num_processes
            fit(
                learner,
                Shuffled(items, chosen.batch_size, schedule.seed, *share),
                run,
                lambda folder: _save(folder, tuned, training, outcome(learner.steps_done)),
                validate,
                math.ceil(max(len(items) / chosen.batch_size, chosen.steps / _MOST_CHECKPOINTS)),
            )
        return dict(json.loads((run.folder / RESULTS).read_bytes()))


def _adapt(model: SavedModel, lm_weight: float | None, join: Join | None) -> float:
    """Apply what is particular to GPT and ELMo, and return the weight of the auxiliary loss."""
    if join and not model.is_elmo:
        raise CorpusforgeError(f"{model.name} is no ELMo model: leave out --join")
    if model.is_elmo:
        model.config.join = join or getattr(model.config, "join", "input")
    if model.is_causal:
        model.adopt_gpt_forms()
    predicts_tokens = model.predicts_next and getattr(model.config, "tie_word_embeddings", False)
    if lm_weight and not predicts_tokens:
        raise CorpusforgeError(
            f"{model.name} is no causal model with tied embeddings: leave out --lm-weight"
        )
    usual = _LM_WEIGHT if predicts_tokens else 0.0
    return usual if lm_weight is None else lm_weight


def _sample(examples: list[Any], limit: int | None, seed: int) -> list[Any]:
    """Return `limit` random examples in their order.

    The first ones often share a label or topic.
    """
    order = np.random.default_rng(derive_key(seed, "sample")).permutation(len(examples))
    return [examples[index] for index in sorted(order[:limit])]


def _fingerprint(task: HeadTask[Any]) -> int:
    """Hash the examples, ignoring their places and the spaces around a text to classify."""
    examples = [
        e._replace(texts=tuple(map(str.strip, e.texts))) if task.setup.task == "classify" else e
        for e in task.examples
    ]
    return derive_key(repr([example[1:] for example in examples]))


def _settings(schedule: Schedule, model: SavedModel, items: int) -> Train:
    require_equal_shares(schedule.batch_size)
    rate = schedule.learning_rate
    if rate is None:
        width = model.config.hidden_size
        rate = _ELMO_RATE if model.is_elmo else scaled_rate(_BASE_RATE, width)
    for option, value in ("--learning-rate", rate), ("--epochs", schedule.epochs):
        if not 0 < value < math.inf:
            raise CorpusforgeError(f"{option} is {value:g}: give a number above 0")
    steps = math.ceil(schedule.epochs * items / schedule.batch_size)
    return Train(steps=steps, batch_size=schedule.batch_size, learning_rate=rate)


def _with_new_head(task: HeadTask[Any]) -> Any:
    config, setup = task.model.config, task.setup
    names = setup.labels or (["start", "end"] if setup.task == "squad" else ["score"])
    config.id2label = dict(enumerate(names))
    config.label2id = {name: index for index, name in enumerate(names)}
    config.problem_type = "regression" if len(names) == 1 else None  # `pipeline` adds no sigmoid
    config.finetuning = asdict(setup)
    return task.model.load(task.head, to_train=True)


def _micro_batch(model: SavedModel, items: list[Item], device: torch.device) -> int:
    largest = max(len(item.rows) * max(len(row.ids) for row in item.rows) for item in items)
    return micro_batch_for(model.config, largest, device)


def _announce(task: HeadTask[Any], chosen: Train) -> None:
    counts = ", ".join(f"{name.replace('_', ' ')}: {n:,}" for name, n in task.counts.items() if n)
    if labels := task.setup.labels:
        say(f"{len(labels):,} labels: {', '.join(labels[:20])}{', ...' if labels[20:] else ''}")
    elif task.setup.task == "classify":
        say("The labels are scores.")
    say(
        f"Training {counts}. {chosen.steps:,} steps of {chosen.batch_size:,} at a learning rate of "
        f"{chosen.learning_rate:g}."
    )


def _save(folder: Path, model: Any, training: HeadTask[Any], outcome: Outcome) -> None:
    saved = training.model
    weights = unshared_weights(model) if saved.kind == "albert" else None
    model.save_pretrained(folder, state_dict=weights)
    if tokenizer := saved.tokenizer:
        tokenizer.model_max_length = max(saved.max_length(None), training.setup.max_length)
        tokenizer.save_pretrained(folder)
    counts = {f"train_{name}": count for name, count in training.counts.items()}
    (folder / RESULTS).write_text(json.dumps(outcome.results | counts, indent=1))
    (folder / PREDICTIONS).write_bytes(as_json_lines(outcome.predictions))
