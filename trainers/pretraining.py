"""`corpusforge train`: from built folders to a model that `from_pretrained` loads."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

from corpusforge.batches.models import read_config
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.randomness import derive_key
from corpusforge.report.terminal import say
from corpusforge.store.side_files import WORDS
from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import (
    Execution,
    Learner,
    Metrics,
    accelerator_for,
    require_equal_shares,
)
from corpusforge.trainers.logs import Entry, read_history
from corpusforge.trainers.loop import fit
from corpusforge.trainers.models import released
from corpusforge.trainers.models.blueprint import Blueprint, Pretraining
from corpusforge.trainers.models.builders import BUILDERS
from corpusforge.trainers.runs import START_CHECKSUM, AnyPath, open_run
from corpusforge.trainers.settings import (
    device_memory,
    micro_batch_for,
    resolve,
    split_settings,
    suited_rate,
)
from corpusforge.trainers.tokenizer import RunTokenizer

_BYTES_PER_PARAMETER = 16  # itself, its gradient and Adam's two moments


def train(
    folders: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    size: str | None = None,
    start: AnyPath | None = None,
    generator: AnyPath | None = None,
    weights: Sequence[float] | None = None,
    temperature: float | None = None,
    plugins: Sequence[type] = (),
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    micro_batch: int | None = None,
    precision: Literal["bf16", "fp32"] | None = None,
    compile: bool | None = None,
    checkpoint_every: int | None = None,
    validation_batches: int = 16,
) -> list[Entry]:
    """Pretrain what the folders were built for, or finish doing so, and return the history.

    `start` is a model to continue. `settings` are dotted keys, as in {"train.steps": 300} for the
    recipe's `train` section, or {"config.num_hidden_layers": 6} for the model's config.
    """
    accelerator = accelerator_for()
    names = [folders] if isinstance(folders, str | os.PathLike) else folders
    data = Data([os.fspath(name) for name in names], weights, plugins, temperature)
    design = Design(data, size, settings or {}, start, generator)
    chosen = design.blueprint.train
    require_equal_shares(chosen.batch_size)
    batches = data.training(chosen.batch_size, chosen.steps, seed)
    validation = data.validation(chosen.batch_size, validation_batches)
    if not start:
        design.require_memory(accelerator.device)
    objectives = design.build(seed)

    config = objectives.model.config.get_text_config(decoder=True)
    if "train.learning_rate" not in (settings or {}):
        rate = suited_rate(chosen.learning_rate, config.hidden_size, continues=bool(start))
        chosen = chosen.model_copy(update={"learning_rate": rate})
    request = {
        "model": design.family,
        "data": [derive_key(*(s.xxh3_128 for s in d.shards)) for d in data.datasets],
        "weights": weights and list(weights),
        "temperature": temperature,
        "size": size if start else design.blueprint.size,
        "from": design.blueprint.start,
        START_CHECKSUM: released.weights_checksum(os.fspath(start)) if start else None,
        "generator": design.blueprint.generator,
        "config": design.blueprint.overrides,
        "seed": seed,
        **chosen.model_dump(),
    }
    with open_run(output, request) as run:
        if run.is_finished:
            return read_history(run.folder)
        rows = micro_batch or micro_batch_for(
            config, design.blueprint.max_length, accelerator.device
        )
        learner = Learner(objectives, chosen, Execution(rows, precision, compile), seed)
        if accelerator.is_main_process:
            _announce(design, learner, data, validation)

        def validate(learner: Learner) -> Metrics:
            if len(data.datasets) > 1:
                return learner.measure_sources(validation)
            return learner.measure(*validation.values())

        save = partial(design.save, objectives)
        return fit(learner, batches, run, save, validate if validation else None, checkpoint_every)


class Design:
    """Decides which model suits the data and the command, and builds and saves it."""

    def __init__(
        self,
        data: Data,
        size: str | None,
        settings: Mapping[str, Any],
        start: AnyPath | None = None,
        generator: AnyPath | None = None,
    ) -> None:
        widest = max(data.datasets, key=lambda dataset: dataset.manifest.vocabulary_size)
        self._folder, manifest, recipe = widest.folder, widest.manifest, data.first.recipe
        if size and start:
            raise CorpusforgeError("--from decides the size: leave out --size")
        if generator and not (start and recipe.model == "electra"):
            raise CorpusforgeError("--generator is for continuing an electra model with --from")
        widest.require_vocabulary(generator)
        chosen, overrides = split_settings(settings)
        name = os.fspath(start) if start else None
        max_length = max(d.recipe.max_length for d in data.datasets)
        config = read_config(name) if name else None
        objective = data.model_objective
        self.family = released.family_of(name, config, recipe.model, objective)
        self.name = config.model_type if config else self.family

        vocabulary_size, token_ids, self._tokenizer = manifest.vocabulary_size, {}, None
        if self.family != "elmo":
            folders = [dataset.files for dataset in data.datasets]
            self._tokenizer = RunTokenizer(folders, objective, name)
            vocabulary_size, token_ids = self._tokenizer.size, self._tokenizer.token_ids
        elif name:
            released.require_same_words(name, self._folder)
        self._companions = released.companion_files(name) if name else {}
        self.blueprint = Blueprint(
            recipe=recipe,
            train=resolve(recipe, objective, size == "tiny", chosen),
            objective=data.objective,
            model_objective=objective,
            specs=data.specs,
            pairs=data.pairs,
            classes={objective: len(names) for objective, names in data.classes.items()},
            max_length=max_length,
            vocabulary_size=vocabulary_size,
            token_ids=token_ids,
            size=size or "base",
            overrides=overrides,
            start=name,
            start_config=config,
            generator=os.fspath(generator) if generator else None,
        )

    def build(self, seed: int = 0) -> Pretraining:
        torch.manual_seed(seed)
        return BUILDERS[self.family](self.blueprint)

    def require_memory(self, device: torch.device) -> None:
        with torch.device("meta"):
            needed = _BYTES_PER_PARAMETER * count_parameters(self.build())
        if needed > (memory := device_memory(device)):
            raise CorpusforgeError(
                f"this model needs {needed / 2**30:,.0f} GiB with its optimizer, and the device "
                f"has {memory / 2**30:,.0f}: choose a smaller --size"
            )

    def save(self, objectives: Pretraining, folder: Path) -> None:
        for path, source in self._companions.items():
            (folder / path).parent.mkdir(exist_ok=True)
            shutil.copyfile(source, folder / path)
        if self._tokenizer is None:
            objectives.save(folder)
            shutil.copyfile(self._folder / WORDS, folder / WORDS)
        else:
            _stop_at(objectives.model, self._tokenizer.stop_ids)
            objectives.save(folder)
            self._tokenizer.save(folder)


def _stop_at(model: Any, ids: list[int]) -> None:
    """Make generation stop where the rows do, and still where it did, as at a chat's turn."""
    if model.can_generate():
        before = model.generation_config.eos_token_id
        known = [] if before is None else [before] if isinstance(before, int) else list(before)
        if not set(ids) <= set(known):
            model.generation_config.eos_token_id = list(dict.fromkeys([*ids, *known]))


def count_parameters(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _announce(design: Design, learner: Learner, data: Data, validated: Collection[str]) -> None:
    chosen, processes = learner.train, learner.accelerator.num_processes
    precision = "bf16" if learner.uses_bf16 else "fp32"
    epochs = chosen.steps * chosen.batch_size / sum(map(len, data.datasets))
    say(
        f"{design.name} ({design.blueprint.start or design.blueprint.size}), "
        f"{count_parameters(learner.objectives):,} parameters: {chosen.steps:,} steps of "
        f"{chosen.batch_size:,} rows ({epochs:,.2f} epochs) at a learning rate of "
        f"{chosen.learning_rate:g}, on {processes} × {learner.device.type} in {precision}."
    )
    if (
        learner.device.type == "cpu"
        and not design.blueprint.start
        and design.blueprint.size != "tiny"
    ):
        say("There is no GPU here, so this will be slow. --size tiny suits a CPU.")
    for name in (source.name for source in data.datasets if source.name not in validated):
        say(f"{name} has no validation split, so no validation loss covers it.")
