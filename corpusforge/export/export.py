"""Writing an export, which appears whole or not at all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.export.documents import contents_of, documents, is_infilled
from corpusforge.export.flat import LAYOUTS
from corpusforge.export.samples import open_rows, stored_rows, tasks_of
from corpusforge.export.shuffling import set_aside, take_back
from corpusforge.export.vocabulary import ExportedIds, require_one_frame
from corpusforge.export.writer import OF_SAMPLES, Format, Writer
from corpusforge.kernels.arrays import Columns
from corpusforge.reading.checks import require_choice, require_counts
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.folders import Folder, widest_folder
from corpusforge.storage.location import on_disk
from corpusforge.storage.lock import locked
from corpusforge.storage.publish import local_output, staged
from corpusforge.store.leaks import require_no_leak
from corpusforge.store.tokenizers import files_for_model

_DUTIES = {  # what the columns cannot tell a trainer
    "mntp": "The trainer must make attention bidirectional: a causal model cannot look ahead.",
    "diffusion": "The trainer must divide each target's loss by its row's noise_rate.",
}


class Exported(NamedTuple):
    counts: dict[str, int]  # samples, Megatron's documents or a flat format's tokens, by path
    notes: list[str]  # what the export does not carry


def export(
    folders: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    format: Format,
    *,
    unmasked: bool = False,
    shuffle: bool = True,
    seed: int = 0,
    tokenizer_name: str | None = None,
) -> Exported:
    """Write built folders in another format. With `unmasked`, targets keep their true tokens."""
    require_choice("format", format, get_args(Format))
    require_counts(0, seed=seed)
    names = [folders] if isinstance(folders, str | os.PathLike) else folders
    if not names:
        raise CorpusforgeError("nothing to export: give at least one folder")
    opened, target = list(map(Folder, names)), local_output(output)
    for folder in opened:
        _require_fit(folder, format)
    vocabulary = _vocabulary(opened, format, target, tokenizer_name)
    require_no_leak({folder.name: (folder.manifest, folder.location) for folder in opened})
    with _staged(target, vocabulary.folder) as root:
        writer = Writer(format, root, vocabulary, seed if shuffle else None, unmasked)
        _write_folders(writer, opened)
    return Exported(writer.counts, list(dict.fromkeys(_notes(writer, opened))))


def _write_folders(writer: Writer, folders: list[Folder]) -> None:
    if writer.format in OF_SAMPLES:
        for split in "train", "validation":
            writer.write_samples(split, tasks_of(folders, split), stored_rows)
        return
    form, held_out = writer.form_for(folders), writer.root / "held-out"

    def training() -> Iterator[Columns]:
        for folder in folders:
            for split, chunk in documents(folder, form):
                if split == "train":
                    yield chunk
                else:  # or a large corpus at a URL would be downloaded twice
                    set_aside(held_out, chunk)

    writer.write_documents("train", training())
    writer.write_documents("validation", take_back(held_out))


def _vocabulary(
    folders: list[Folder], format: Format, output: Path, name: str | None
) -> ExportedIds:
    """Return the vocabulary of these folders, or refuse them if they do not share one."""
    vocabulary = ExportedIds(widest_folder(folders), output, name)
    require_one_frame(folders, vocabulary.folder)
    if name and format != "datatrove":
        raise CorpusforgeError(f"{format}'s files name no tokenizer: leave --tokenizer-name out")
    if name:
        vocabulary.require_name_fits()
    return vocabulary


def _require_fit(folder: Folder, format: Format) -> None:
    objective, specs = contents_of(folder).objective, folder.manifest.recipe.specs.values()
    if format in OF_SAMPLES:
        folder.manifest.require_rows(folder.name)
    records = {spec.rows.records for spec in specs} or {folder.manifest.recipe.input.records}
    if objective == "words":
        lost = "words and characters"
    elif objective == "permuted" and format in OF_SAMPLES:
        lost = "permutation orders and runs"
    elif "text" not in records and (format in LAYOUTS or not specs):
        lost = "turns"
    else:
        return
    raise CorpusforgeError(
        f"{format} cannot carry the {lost} of {folder.name}: read it with corpusforge.Loader, "
        "or its Arrow shards with pyarrow"
    )


def _notes(writer: Writer, folders: list[Folder]) -> Iterator[str]:
    """Yield what the export leaves out, and what else a trainer must know."""
    format, vocabulary = writer.format, writer.vocabulary
    for folder in folders:
        if format in OF_SAMPLES:
            yield from _notes_on_samples(open_rows(folder, "train"), format, writer.unmasked)
        else:
            yield from _notes_on_documents(folder, "Megatron" if format == "megatron" else format)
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


def _notes_on_documents(folder: Folder, trainer: str) -> list[str]:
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
        and not all(spec.rows.is_verbatim for spec in specs),
    }
    lost = " and ".join(name for name in losses if losses[name])
    note = f"{trainer}'s format holds only the documents' ids: the recipe's {lost} are left out"
    return [f"{note}, and the trainer forms its own examples."] if lost else []


def _notes_on_samples(train: Dataset, format: Format, unmasked: bool) -> Iterator[str]:
    if train.batcher.contents.has_targets and not unmasked:
        yield (
            "input_ids hold the stored masks, the same in every epoch. For a trainer that draws "
            "its own, export with --unmasked."
        )
    if duty := _DUTIES.get(train.batcher.contents.objective):
        yield duty
    if train.batcher.isolates:
        yield "The documents of a row are separate samples, so they cannot see each other."
        if format == "parquet":
            yield f"Each is padded to {train.recipe.max_length:,} tokens, and in mds none is."


@contextmanager
def _staged(output: Path, source: Folder) -> Iterator[Path]:
    """Yield a folder with the tokenizer in it, which becomes `output` if the block ends well."""
    target = output.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise CorpusforgeError(f"{output} is in use: give -o a new or empty folder")
    if target == Path.cwd() or target.is_mount():
        raise CorpusforgeError(f"{output} cannot be replaced: give -o a new folder inside it")
    hidden = on_disk(target.with_name(f".{target.name}.corpusforge-export"))
    with locked(hidden, "export", output), staged(hidden / "stage", on_disk(target)) as stage:
        for name, content in files_for_model(source.tokenizer, source.manifest).items():
            (stage / name).write_bytes(content)
        yield stage
