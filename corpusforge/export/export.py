"""Writing an export, which appears whole or not at all."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, get_args

from corpusforge.errors import CorpusforgeError
from corpusforge.export.configs import CONFIG, config_for
from corpusforge.export.documents import contents_of, documents
from corpusforge.export.flat import LAYOUTS
from corpusforge.export.notes import notes_on
from corpusforge.export.samples import stored_rows, tasks_of
from corpusforge.export.shuffling import set_aside, take_back
from corpusforge.export.stages import write_stages
from corpusforge.export.vocabulary import ExportedIds
from corpusforge.export.writer import OF_SAMPLES, Format, Writer
from corpusforge.kernels.arrays import Columns
from corpusforge.reading.checks import require_choice, require_counts
from corpusforge.reading.folders import Folder, require_one_frame, widest_folder
from corpusforge.reading.plan import Plan, open_plan
from corpusforge.reading.plan_file import is_plan
from corpusforge.storage.location import Place, on_disk
from corpusforge.storage.lock import locked
from corpusforge.storage.publish import local_output, staged
from corpusforge.store.leaks import require_no_leak
from corpusforge.store.tokenizers import files_for_model


class Exported(NamedTuple):
    """Says what an export wrote."""

    counts: dict[str, int]  # samples, Megatron's documents or a flat format's tokens, by path
    notes: list[str]  # what the export does not carry


def export(
    sources: Place | Sequence[Place] | Mapping[str, Any],
    output: Place,
    format: Format,
    *,
    unmasked: bool = False,
    shuffle: bool = True,
    seed: int = 0,
    tokenizer_name: str | None = None,
    batch_size: int | None = None,
    plugins: Sequence[type] = (),
) -> Exported:
    """Write built folders, or the stages of a plan, in another format.

    With `unmasked`, targets keep their true tokens. `batch_size` and `plugins` are the `Loader`'s.
    """
    require_choice("format", format, get_args(Format))
    require_counts(0, seed=seed)
    target, (plan, folders) = local_output(output), _open(sources, plugins)
    if batch_size and not plan:
        raise CorpusforgeError("only a plan has batches: leave --batch-size out")
    if tokenizer_name and format != "datatrove":
        raise CorpusforgeError(f"{format}'s files name no tokenizer: leave --tokenizer-name out")
    for folder in folders:
        _require_fit(folder, format)
    vocabulary = ExportedIds(widest_folder(folders), target, tokenizer_name)
    for folder in folders:
        require_one_frame(folder, vocabulary.folder)
    if tokenizer_name:
        vocabulary.require_name_fits()
    if plan:
        plan.require_mixable()
    else:
        require_no_leak({folder.name: (folder.manifest, folder.location) for folder in folders})
    with _staged(target, vocabulary.folder) as root:
        writer = Writer(format, root, vocabulary, seed if shuffle else None, unmasked)
        if plan:
            config = config_for(format, target.resolve(), write_stages(writer, plan, batch_size))
            (root / CONFIG).write_text(config, "utf-8")
        else:
            _write_folders(writer, folders)
    return Exported(writer.counts, list(dict.fromkeys(notes_on(writer, folders, bool(plan)))))


def _open(sources: Any, plugins: Sequence[type]) -> tuple[Plan | None, list[Folder]]:
    """Return the plan, if the sources are one, and the folders."""
    names: list[Any] = (
        [sources] if isinstance(sources, str | os.PathLike | Mapping) else list(sources)
    )
    if len(names) == 1 and is_plan(names[0]):
        plan = open_plan(names[0], plugins=plugins)
        return plan, [source.data.files for source in plan.sources]
    if not names or any(is_plan(name) or isinstance(name, Mapping) for name in names):
        raise CorpusforgeError("give one plan with sources and stages, or else built folders")
    return None, list(map(Folder, names))


def _write_folders(writer: Writer, folders: list[Folder]) -> None:
    """Write the training split of all these folders as one, and then their validation split."""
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


def _require_fit(folder: Folder, format: Format) -> None:
    """Refuse a folder whose objective needs something that the format cannot hold."""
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
