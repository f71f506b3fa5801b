"""Writing an export, which appears whole or not at all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from corpusforge.errors import CorpusforgeError
from corpusforge.export.documents import contents_of, is_infilled
from corpusforge.export.flat import LAYOUTS, write_flat
from corpusforge.export.mds import write_mds
from corpusforge.export.megatron import write_megatron
from corpusforge.export.parquet import write_parquet
from corpusforge.export.samples import Samples, open_rows
from corpusforge.export.vocabulary import shared_vocabulary
from corpusforge.reading.checks import require_choice
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.folders import Folder
from corpusforge.reading.order import SHARDS_IN_USE
from corpusforge.storage.location import on_disk
from corpusforge.storage.lock import locked
from corpusforge.storage.publish import local_output, staged
from corpusforge.store.leaks import require_no_leak
from corpusforge.store.tokenizers import files_for_model

Format = Literal["parquet", "megatron", "mds", "nanogpt", "llmc", "datatrove", "olmo"]
_OF_SAMPLES = "parquet", "mds"  # the others hold documents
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
) -> Exported:
    """Write built folders in another format. With `unmasked`, targets keep their true tokens."""
    require_choice("format", format, get_args(Format))
    names = [folders] if isinstance(folders, str | os.PathLike) else folders
    if not names or (len(names) > 1 and format not in LAYOUTS):
        raise CorpusforgeError(f"{format} takes one folder: export each to a folder of its own")
    opened = list(map(Folder, names))
    for folder in opened:
        _require_fit(folder, format)
    target = local_output(output)
    if format in LAYOUTS:
        return _export_tokens(opened, target, format)
    [folder] = opened
    with _staged(target, folder) as stage:
        splits = sorted(folder.manifest.counts)
        if format in _OF_SAMPLES:
            return _export_samples([open_rows(folder, s) for s in splits], stage, format, unmasked)
        counts = {f"{split}.bin": write_megatron(stage / split, folder, split) for split in splits}
    return Exported(counts, _notes_on_documents(folder, "Megatron"))


def _require_fit(folder: Folder, format: Format) -> None:
    objective, specs = contents_of(folder).objective, folder.manifest.recipe.specs.values()
    if format in _OF_SAMPLES:
        folder.manifest.require_rows(folder.name)
    records = {spec.rows.records for spec in specs} or {folder.manifest.recipe.input.records}
    if objective == "words":
        lost = "words and characters"
    elif objective == "permuted" and format in _OF_SAMPLES:
        lost = "permutation orders and runs"
    elif "text" not in records and (format in LAYOUTS or not specs):
        lost = "turns"
    else:
        return
    raise CorpusforgeError(
        f"{format} cannot carry the {lost} of {folder.name}: read it with corpusforge.Loader, "
        "or its Arrow shards with pyarrow"
    )


def _export_tokens(folders: list[Folder], output: Path, format: Format) -> Exported:
    vocabulary = shared_vocabulary(folders, output)
    require_no_leak({folder.name: (folder.manifest, folder.local) for folder in folders})
    with _staged(output, vocabulary.folder) as stage:
        counts, width = write_flat(stage, format, folders, vocabulary)
    notes = [note for folder in folders for note in _notes_on_documents(folder, format)]
    frame = vocabulary.folder.tokenizer.spell_frame(vocabulary.frame)
    notes.append(
        f"Ids are uint{8 * width}, of a vocabulary of {vocabulary.size:,}. A document is: {frame}"
    )
    if format == "llmc" and width > 2:
        notes.append("Such files have Llama 3's header, which only train_llama3.py reads.")
    if len(counts) == 1:
        notes.append("There is no validation split: build with --validation to get one.")
    return Exported(counts, list(dict.fromkeys(notes)))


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


def _export_samples(splits: list[Dataset], stage: Path, format: Format, unmasked: bool) -> Exported:
    counts, notes, write = {}, [], write_mds if format == "mds" else write_parquet
    for data in splits:
        for task in data.tasks:
            path = f"{task}/{data.split}" if data.recipe.tasks else data.split
            counts[path] = write(stage / path, Samples(data.part(task, SHARDS_IN_USE), unmasked))
    train = splits[0]
    if train.batcher.contents.has_targets and not unmasked:
        notes.append(
            "input_ids hold the stored masks, the same in every epoch. For a trainer that draws "
            "its own, export with --unmasked."
        )
    if duty := _DUTIES.get(train.batcher.contents.objective):
        notes.append(duty)
    if train.batcher.isolates:
        notes.append("The documents of a row are separate samples, so they cannot see each other.")
        if format == "parquet":
            notes.append(
                f"Each is padded to {train.recipe.max_length:,} tokens, and in mds none is."
            )
    return Exported(counts, notes)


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
