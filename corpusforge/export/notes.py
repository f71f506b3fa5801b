"""What an export leaves out, and what else its trainer must know."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from corpusforge.export.documents import contents_of, is_infilled
from corpusforge.export.flat import LAYOUTS
from corpusforge.export.samples import open_rows
from corpusforge.export.writer import OF_SAMPLES, Format, Writer
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.folders import Folder

_DUTIES = {  # what the columns cannot tell a trainer
    "mntp": "The trainer must make attention bidirectional: a causal model cannot look ahead.",
    "diffusion": "The trainer must divide each target's loss by its row's noise_rate.",
}


def notes_on(writer: Writer, folders: list[Folder], is_plan: bool) -> Iterator[str]:
    format, vocabulary = writer.format, writer.vocabulary
    for folder in folders:
        if format in OF_SAMPLES:
            yield from _notes_on_samples(open_rows(folder, "train"), format)
        else:
            trainer = "Megatron" if format == "megatron" else format
            yield from _notes_on_documents(folder, trainer, is_plan)
    has_masks = any(contents_of(folder).has_targets for folder in folders)
    if format in OF_SAMPLES and has_masks and not writer.unmasked:
        masks = "the Loader's masks" if is_plan else "the stored masks, the same in every epoch"
        yield f"input_ids hold {masks}. For a trainer that draws its own, export with --unmasked."
    if format not in LAYOUTS:
        return
    dtype, frame = np.dtype(writer.dtype), vocabulary.folder.tokenizer.spell_frame(vocabulary.frame)
    yield f"Ids are {dtype}, of a vocabulary of {vocabulary.size:,}. A document is: {frame}"
    if format == "llmc" and dtype.itemsize > 2:
        yield "Such files have Llama 3's header, which only train_llama3.py reads."
    if format == "datatrove" and not vocabulary.given_name and Path(vocabulary.name).is_absolute():
        yield f"Give --tokenizer-name {vocabulary.name} to any export that is blended with this."
    if not any("validation" in folder.manifest.counts for folder in folders):
        yield "There is no validation split: build with --validation to get one."


def _notes_on_documents(folder: Folder, trainer: str, is_plan: bool) -> list[str]:
    contents, specs = contents_of(folder), folder.manifest.recipe.specs.values()
    if is_infilled(folder):
        return [
            "Texts are already cut for fill in the middle, so turn off any in the trainer. Each "
            "piece of a document longer than a row is a document of its own."
        ]
    losses = {
        "masks": contents.has_targets,
        "labels": contents.token_labels or contents.classes,
        "changes to the text": contents.objective == "causal"
        and not is_plan  # whose rows are written
        and not all(spec.rows.is_verbatim for spec in specs),
    }
    lost = " and ".join(name for name in losses if losses[name])
    note = f"{trainer}'s format holds only the documents' ids: the recipe's {lost} are left out"
    return [f"{note}, and the trainer forms its own examples."] if lost else []


def _notes_on_samples(train: Dataset, format: Format) -> Iterator[str]:
    if duty := _DUTIES.get(train.batcher.contents.objective):
        yield duty
    if train.batcher.isolates:
        yield "The documents of a row are separate samples, so they cannot see each other."
        if format == "parquet":
            yield f"Each is padded to {train.recipe.max_length:,} tokens, and in mds none is."
