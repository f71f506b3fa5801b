"""`corpusforge evaluate`: a fine-tuned model by its head, and others by prompts or masks."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from corpusforge.errors import CorpusforgeError
from corpusforge.report.terminal import say
from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from corpusforge.trainers.learner import this_process
from corpusforge.trainers.runs import AnyPath, model_name
from corpusforge.trainers.tasks.catalogue import read_examples, row_length, task_named
from corpusforge.trainers.tasks.files import Reading, is_number
from corpusforge.trainers.tasks.inference import judge
from corpusforge.trainers.tasks.likelihood import CausalScorer
from corpusforge.trainers.tasks.metrics import Outcome
from corpusforge.trainers.tasks.mlm import score_masked
from corpusforge.trainers.tasks.prompts import Prompter, Prompting, read_passages
from corpusforge.trainers.tasks.saved_model import SavedModel
from corpusforge.trainers.tasks.task import Setup

_NEED_LANGUAGE_MODEL = ("lambada", "perplexity")


def evaluate(
    task: str,
    model: AnyPath,
    data: AnyPath,
    *,
    limit: int | None = None,
    reading: Reading | None = None,
    names: Mapping[str, str] | None = None,
    max_length: int | None = None,
    advance: int | None = None,
    prompting: Prompting | None = None,
    train: AnyPath | None = None,
) -> Outcome:
    """Score the first `limit` examples of `data`. Solved ones come from `train`, or else `data`.

    `names` renames the file's labels, as in {"0": "negative"}. For the task "mlm", `data` is a
    built folder, and its validation rows are the examples.
    """
    reading, names, prompting = reading or Reading(), dict(names or {}), prompting or Prompting()
    device = this_process().device
    if task == "mlm":
        is_plain = (reading, prompting) == (Reading(), Prompting())
        if names or max_length or advance or train or not is_plain:
            raise CorpusforgeError(
                "the folder decides the rows and masks of mlm: give it only --model, --data, "
                "--limit, -o and --json"
            )
        return score_masked(model_name(model), os.fspath(data), limit, device)
    examples = _read(task, data, reading)
    chosen, saved = examples[:limit], SavedModel(model_name(model))
    if task in _NEED_LANGUAGE_MODEL and not saved.is_language_model:
        raise CorpusforgeError(
            f"{task} needs a causal language model, and {saved.name} is a "
            f"{saved.architecture}: give --model one such as GPT-2"
        )
    is_prompted = saved.is_language_model and task in ("classify", "choice", "lambada")
    if not is_prompted and (train or replace(prompting, seed=0) != Prompting()):
        raise CorpusforgeError(
            f"{saved.name} takes no prompt for {task}: leave out --shots, --train, --template "
            "and --scoring"
        )

    if task == "perplexity":
        outcome = CausalScorer(saved, max_length, device).perplexity(chosen, advance)
    elif is_prompted:
        prompter = Prompter(CausalScorer(saved, max_length, device), prompting)
        pool = _read(task, train, reading) if train else examples
        if task == "classify":
            outcome = prompter.classify(chosen, pool, names)
        else:
            outcome = (prompter.choice if task == "choice" else prompter.lambada)(chosen, pool)
        outcome.results.update(examples=len(chosen), shots=prompting.shots)
    else:
        setup = _setup_of(saved, task, names)
        setup = replace(
            setup,
            max_length=saved.max_length(max_length or setup.max_length),
            advance=advance or setup.advance,
        )
        prepared = task_named(task)(chosen, saved, setup)
        outcome = judge(prepared, saved.load(prepared.head).to(device))
    outcome.results["beyond_limit"] = len(examples) - len(chosen)
    return outcome


def _read(task: str, path: AnyPath, reading: Reading) -> list[Any]:
    if task == "perplexity":
        options = Input(text_field=(*reading.text_fields, "text")[0], encoding=reading.encoding)
        pieces = open_sources([os.fspath(path)], options).slices()
        return [text for piece in pieces for text in piece.read().texts.strings()]
    if task == "lambada":
        return read_examples(read_passages, path, reading)
    return read_examples(task_named(task).read, path, reading)


def _setup_of(model: SavedModel, task: str, names: dict[str, str]) -> Setup:
    """Return the setup that `finetune` saved, or else the one that a released config implies."""
    config, advice = model.config, f"run corpusforge finetune {task} on it first"
    if stored := getattr(config, "finetuning", None):
        if stored["task"] != task:
            raise CorpusforgeError(f"{model.name} was fine-tuned for {stored['task']}: {advice}")
        return Setup(**stored | {"names": stored["names"] | names})
    if task == "choice" and model.architecture.endswith("ForMultipleChoice"):
        config.num_labels = 1
    elif task_named(task).head not in model.architecture or (
        task == "choice" and config.num_labels > 1
    ):
        raise CorpusforgeError(
            f"{model.name} is a {model.architecture}, with no head for {task}: {advice}"
        )
    setup = Setup(task, row_length(task, model, None))
    if task in ("squad", "choice") or config.num_labels == 1:
        return setup
    labels = [config.id2label[index] for index in range(config.num_labels)]
    spellings = {label.lower(): label for label in labels} | {label: label for label in labels}
    if not names and not any(map(is_number, labels)):
        spellings |= {str(index): label for index, label in enumerate(labels)}
        say(f"Labels by number: {', '.join(f'{n} is {name}' for n, name in enumerate(labels))}.")
    given = {value: spellings.get(name, name) for value, name in names.items()}
    return replace(setup, labels=labels, names=spellings | given)
