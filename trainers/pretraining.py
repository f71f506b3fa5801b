"""`corpusforge train`: from built folders or a plan to a model that `from_pretrained` loads."""

import json
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

from corpusforge.batches.models import read_config
from corpusforge.errors import CorpusforgeError
from corpusforge.reading.loader import Loader
from corpusforge.report.terminal import say
from corpusforge.store.side_files import WORDS
from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import (
    Execution,
    Learner,
    Metrics,
    require_equal_shares,
    this_process,
)
from corpusforge.trainers.logs import Entry, read_history
from corpusforge.trainers.loop import fit
from corpusforge.trainers.models import released
from corpusforge.trainers.models.blueprint import Blueprint, Pretraining
from corpusforge.trainers.models.builders import BUILDERS
from corpusforge.trainers.runs import START_CHECKSUM, AnyPath, model_name, open_run, read_request
from corpusforge.trainers.settings import (
    device_memory,
    micro_batch_for,
    resolve,
    split_settings,
    suited_rate,
)
from corpusforge.trainers.tokenizer import RunTokenizer

_LOADER_STATE = "loader.json"
_BYTES_PER_PARAMETER = 16  # itself, its gradient and Adam's two moments


def train(
    folders: AnyPath | Sequence[AnyPath] | Mapping[str, Any],
    output: AnyPath,
    *,
    size: str | None = None,
    epochs: float | None = None,
    skip_steps: Sequence[range] = (),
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

    `folders` may be a plan's file or mapping. `start` is a model to continue. `settings` are dotted
    keys, as in {"train.steps": 300} for the recipe's `train` section, or
    {"config.num_hidden_layers": 6} for the model's config.
    """
    process, settings = this_process(), settings or {}
    sources = [folders] if isinstance(folders, str | os.PathLike | Mapping) else folders
    data = Data(sources, weights, plugins, temperature)
    design = Design(data, size, settings, start, generator)
    chosen = design.blueprint.train
    steps = None if data.plan.has_end and "train.steps" not in settings else chosen.steps
    if epochs is not None:
        if "train.steps" in settings:
            raise CorpusforgeError("give --epochs or --steps, not both")
        steps = data.steps_of(epochs, chosen.batch_size)
    for stage in data.plan.stages:
        require_equal_shares(stage.batch_size or chosen.batch_size)
    batches = data.training(chosen.batch_size, steps, seed, _last_state(start, data))
    chosen = chosen.model_copy(update={"steps": len(batches.loader)})
    validation = data.validation(batches.loader.stages[0].batch_size, validation_batches)
    if not start:
        design.require_memory(process.device)
    objectives = design.build(seed)

    config = objectives.model.config.get_text_config(decoder=True)
    if "train.learning_rate" not in settings:
        rate = suited_rate(chosen.learning_rate, config.hidden_size, continues=bool(start))
        chosen = chosen.model_copy(update={"learning_rate": rate})
    request = {
        "model": design.family,
        **_describe_data(data),
        "weights": weights and list(weights),
        "temperature": temperature,
        "size": size if start else design.blueprint.size,
        "from": design.blueprint.start,
        START_CHECKSUM: released.weights_checksum(os.fspath(start)) if start else None,
        "generator": design.blueprint.generator,
        "config": design.blueprint.overrides,
        "seed": seed,
        **chosen.model_dump(),
        "steps": steps,
        "skip_steps": [[own.start, own.stop] for own in skip_steps] or None,
    }
    with open_run(output, request) as run:
        if run.is_finished:
            return read_history(run.folder)
        fitting = partial(micro_batch_for, config, device=process.device)
        execution = Execution(
            micro_batch or fitting(design.blueprint.max_length),
            precision,
            compile,
            micro_batch_at=lambda step: micro_batch or fitting(batches.longest_at(step)),
        )
        learner = Learner(objectives, chosen, execution, seed)
        if process.is_main_process:
            _announce(design, learner, data, batches.loader, validation)

        def validate(learner: Learner) -> Metrics:
            is_named = data.plan.has_end or len(data.datasets) > 1
            return learner.measure_sources(validation, data.count_bytes, each=is_named)

        def save(folder: Path) -> None:
            design.save(objectives, folder)
            (folder / _LOADER_STATE).write_text(json.dumps(batches.state_dict()))

        checks = validate if validation else None, checkpoint_every
        return fit(learner, batches, run, save, *checks, skip_steps, batches.stage_ends)


def _describe_data(data: Data) -> dict[str, Any]:
    """Return what run.json says of the data. A plan has a key of its own, since it may change."""
    if not data.plan.has_end:
        return {"data": data.fingerprints}
    names = [source.name for source in data.plan.sources]
    stages = [
        stage._asdict() | {"weights": {names[n]: weight for n, weight in stage.weights.items()}}
        for stage in data.plan.stages
    ]
    sources = dict(zip(names, data.fingerprints, strict=True))
    return {"data": "of a plan", "plan": {"sources": sources, "stages": stages}}


def _last_state(start: AnyPath | None, data: Data) -> dict[str, Any] | None:
    """Return the state in which a run left its loader, if `start` is one."""
    if not start or not (request := read_request(Path(start))):
        return None
    if (path := Path(start, _LOADER_STATE)).exists():
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise CorpusforgeError(f"{path} is damaged: copy it again from the run") from None
    # Runs from before plans kept no state, but their settings say what they read.
    known = dict(zip(data.fingerprints, data.datasets, strict=True))
    if not (isinstance(read := request.get("data"), list) and known.keys() >= set(read)):
        return None
    earlier = Data([known[own] for own in read], request["weights"], (), request.get("temperature"))
    loader = earlier.training(request["batch_size"], request["steps"], request["seed"]).loader
    loader.skip(request["steps"])
    return loader.state_dict()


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
        widest = data.widest
        self._folder, manifest, recipe = widest.folder, widest.manifest, data.first.recipe
        if size and start:
            raise CorpusforgeError("--from decides the size: leave out --size")
        if generator and not (start and recipe.model == "electra"):
            raise CorpusforgeError("--generator is for continuing an electra model with --from")
        widest.require_vocabulary(generator)
        chosen, overrides = split_settings(settings)
        name = model_name(start) if start else None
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


def _announce(
    design: Design, learner: Learner, data: Data, loader: Loader, validated: Collection[str]
) -> None:
    chosen, processes = learner.train, learner.process.num_processes
    precision = "bf16" if learner.uses_bf16 else "fp32"
    stages = [stage for stage in loader.stages if stage.steps]
    epochs = sum(len(steps) * rows for steps, rows in stages) / sum(map(len, data.datasets))
    lengths = ", then ".join(f"{len(steps):,} steps of {rows:,} rows" for steps, rows in stages)
    say(
        f"{design.name} ({design.blueprint.start or design.blueprint.size}), "
        f"{count_parameters(learner.objectives):,} parameters: {lengths} ({epochs:,.2f} epochs) at "
        f"a learning rate of {chosen.learning_rate:g}, on {processes} × {learner.device.type} in "
        f"{precision}."
    )
    if any(usage.passes for usage in loader.usage()):
        say(f"Reading goes on from where {design.blueprint.start} stopped.")
    if (
        learner.device.type == "cpu"
        and not design.blueprint.start
        and design.blueprint.size != "tiny"
    ):
        say("There is no GPU here, so this will be slow. --size tiny suits a CPU.")
    for name in (source.name for source in data.plan.sources if source.name not in validated):
        say(f"{name} has no validation split, so no validation loss covers it.")
