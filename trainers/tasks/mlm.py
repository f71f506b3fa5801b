"""A masked model's loss and accuracy on a built folder's validation rows.

The masks follow from the folder alone, so every model that is given it meets the same ones.
"""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

from corpusforge.batches.batcher import Batcher, BatchOptions
from corpusforge.batches.models import read_config, traits_of
from corpusforge.batches.tensors import tensor_maker
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Lists, offsets_of
from corpusforge.kernels.randomness import derive_key
from corpusforge.objectives.corruption import Corrupter, RowKeys, Rows, restore
from corpusforge.objectives.corruptions.replace import MaskedNextToken, Replace
from corpusforge.objectives.schema import IGNORED
from corpusforge.objectives.selection import UNITS, Select, Unit
from corpusforge.objectives.tokens import TokenTable
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.folders import Folder
from corpusforge.report.terminal import say
from corpusforge.store.side_files import read_tokens
from corpusforge.trainers.models.released import first_position_of, load_weights, require_room
from corpusforge.trainers.tasks.inference import batches_by_length, finite
from corpusforge.trainers.tasks.metrics import Outcome, Results

_WHOLE: tuple[Unit, ...] = ("word", "phrase", "entity")
_RATE = 0.15  # at which those are masked, whatever the folder's rate is


class _Scored(NamedTuple):
    """Holds one row's targets under one set of masks, and what the model made of them."""

    row: int
    unit: Unit | None  # None for the folder's own masks
    positions: list[int]
    ids: list[int]
    predicted: list[int]
    losses: list[float]


def score_masked(name: str, folder: str, limit: int | None, device: torch.device) -> Outcome:
    """Score the first `limit` rows, with their stored masks and with each kind of unit hidden."""
    data = _masked_rows(Folder(folder))
    scorer, hider = _Scorer(name, data, device), _UnitHider(data)
    lengths, scored = data.lengths(np.arange(len(data))[:limit]).tolist(), list[_Scored]()
    for numbers in batches_by_length(lengths, device):
        scored += scorer.score(dict(data.rows(numbers)), numbers, None)
        for unit in _WHOLE:
            scored += scorer.score(hider.rows(numbers, unit), numbers, unit)
    results: Results = {}
    for kind in None, *_WHOLE:
        if own := [row for row in scored if row.unit == kind]:
            results |= _metrics(own, f"{kind}_" if kind else "")
        elif kind:
            say(f"These rows mark no {kind}, so there is no {kind}_loss.")
    masks = derive_key(len(lengths), *(shard.xxh3_128 for shard in data.shards))
    results.update(rows=len(lengths), beyond_limit=len(data) - len(lengths), masks=f"{masks:014x}")
    return Outcome(results, [row._asdict() for row in sorted(scored, key=lambda row: row.row)])


def _masked_rows(files: Folder) -> Dataset:
    """Open the validation rows of the first task that is masked."""
    files.manifest.require_rows(files.name)
    if not any(shard.split == "validation" for shard in files.manifest.shards):
        raise CorpusforgeError(
            f"{files.name} has no validation rows to score: build it from the text again, with "
            "--validation 0.1 or --validation-input"
        )
    for task, spec in files.manifest.recipe.specs.items():
        if spec.objective in ("masked", "diffusion", "mntp"):
            return Dataset(files, "validation", task)
    raise CorpusforgeError(
        f"{files.name} has no masked rows: make some with `corpusforge build roberta "
        f"{shlex.quote(files.name)} -o DIR`"
    )


def _metrics(rows: Sequence[_Scored], prefix: str) -> Results:
    losses = np.concatenate([row.losses for row in rows])
    hits = np.concatenate([np.equal(row.ids, row.predicted) for row in rows])
    found = {"loss": float(losses.mean()), "accuracy": float(hits.mean()), "targets": len(hits)}
    return {prefix + name: value for name, value in found.items()}


class _UnitHider:
    """Puts the mask token over whole units, by rules that no recipe has a say in."""

    def __init__(self, data: Dataset) -> None:
        self._data, manifest = data, data.manifest
        selectable, weights, _ = read_tokens(data.files.local, manifest)  # not select.weights
        tokens = TokenTable(manifest.special_ids, selectable, weights)
        kind = MaskedNextToken if data.batcher.contents.objective == "mntp" else Replace
        hiding, length = kind(mask=1, random=0, keep=0), data.recipe.max_length
        selects = {u: Select.model_validate({"shares": {u: 1}, "rate": _RATE}) for u in _WHOLE}
        self._corrupters = {u: Corrupter(hiding, selects[u], tokens, length) for u in _WHOLE}

    def rows(self, numbers: list[int], unit: Unit) -> Rows:
        """Return the rows with such units as targets.

        Where they are too few, words are hidden too, so that all rows lack as much of their text.
        """
        rows: Rows = dict(self._data.rows(numbers))
        restore(rows)
        zeros = np.zeros(len(numbers), np.int64)
        keys = RowKeys(zeros + derive_key("evaluate", unit), np.array(numbers), zeros)
        self._corrupters[unit].corrupt(rows, keys, zeros == 0)
        is_own = rows["target_units"].values == UNITS.index(unit)
        offsets = offsets_of(is_own)[rows["target_units"].offsets]
        names = "target_positions", "target_ids"
        return rows | {name: Lists(rows[name].values[is_own], offsets) for name in names}


class _Scorer:
    """Runs a model through its own forward pass, in full precision, on batches that suit it."""

    def __init__(self, name: str, data: Dataset, device: torch.device) -> None:
        contents = data.batcher.contents._replace(classes=[], token_labels={})
        self._shift = int(contents.objective == "mntp")  # it predicts from the position before
        data.require_vocabulary(name)
        self._model = _load(name, bool(self._shift), data).to(device).eval()
        traits = traits_of(self._model)
        contents = contents._replace(
            objective="mntp" if self._shift else "masked",
            tasks=contents.tasks if getattr(self._model.config, "use_task_id", False) else {},
        )
        isolates = None if traits.takes_block_masks else False
        options = BatchOptions(isolate_documents=isolates, model=traits)
        self._batcher = Batcher(contents, traits, options)

    @torch.no_grad()
    def score(self, rows: Rows, numbers: list[int], unit: Unit | None) -> Iterator[_Scored]:
        if not len(rows["target_ids"].values):
            return
        batch = tensor_maker()(self._batcher(rows), self._batcher.model, False)
        inputs: dict[str, Any] = dict(batch.to(self._model.device))
        labels = inputs.pop("labels")
        lines, places = torch.where(labels != IGNORED)
        logits = self._model(**inputs).logits[lines, places - self._shift]
        losses = finite(functional.cross_entropy(logits, labels[lines, places], reduction="none"))
        columns = [rows[name].values for name in ("target_positions", "target_ids")]
        columns += [logits.argmax(-1).cpu().numpy(), losses]
        for line, number in enumerate(numbers):
            start, stop = rows["target_ids"].offsets[line : line + 2]
            if start < stop:
                yield _Scored(number, unit, *(own[start:stop].tolist() for own in columns))


def _load(name: str, is_decoder: bool, data: Dataset) -> Any:
    """Load a model with its head for tokens, or refuse one that cannot read these rows."""
    config = read_config(name)
    loader: Any = AutoModelForCausalLM if is_decoder else AutoModelForMaskedLM
    if config.is_encoder_decoder or type(config) not in loader._model_mapping:
        raise CorpusforgeError(
            f"{name} is of the kind {config.model_type}, which cannot fill the masks of "
            f"{data.name}: give --model one such as {'Llama' if is_decoder else 'BERT'}"
        )
    model, missing = load_weights(loader, name, config)
    if missing:
        raise CorpusforgeError(
            f"{name} has no weights for {missing}, so it predicts no tokens: give --model a "
            "pretrained one or, of ELECTRA, the generator"
        )
    needs = data.recipe.max_length, data.manifest.vocabulary_size
    require_room(name, config.get_text_config(), first_position_of(model), *needs)
    return model
