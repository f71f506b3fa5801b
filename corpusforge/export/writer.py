"""Writes one split after another, in one format."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.export.documents import DocumentForm, contents_of
from corpusforge.export.flat import LAYOUTS, write_flat
from corpusforge.export.mds import write_mds
from corpusforge.export.megatron import write_megatron
from corpusforge.export.parquet import write_parquet
from corpusforge.export.samples import ReadRows, Samples, in_large_chunks
from corpusforge.export.shuffling import shuffled
from corpusforge.export.vocabulary import ExportedIds
from corpusforge.kernels.arrays import Columns
from corpusforge.kernels.randomness import generator
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.folders import Folder
from corpusforge.text.frames import Frame

Format = Literal["parquet", "megatron", "mds", "nanogpt", "llmc", "datatrove", "olmo"]
OF_SAMPLES = "parquet", "mds"  # the others hold documents


@dataclass(frozen=True)
class Writer:
    """Writes into the subfolder `inside` of `root`, shuffled unless `seed` is None."""

    format: Format
    root: Path
    vocabulary: ExportedIds
    seed: int | None
    unmasked: bool
    inside: str = ""
    counts: dict[str, int] = field(default_factory=dict)  # see `Exported`

    @property
    def dtype(self) -> str:
        """The type of an id in a format of documents: the smallest that holds the vocabulary."""
        size = self.vocabulary.size
        if self.format == "megatron":
            return "<u2" if size <= 2**16 else "<i4"
        widths = LAYOUTS[self.format].widths
        if size > 256 ** widths[-1]:
            raise CorpusforgeError(
                f"{self.format} holds at most {256 ** widths[-1]:,} ids, and the vocabulary has "
                f"{size:,}: use --format datatrove or olmo, or a smaller tokenizer"
            )
        return next(f"<u{width}" for width in widths if size <= 256**width)

    def form_for(self, folders: list[Folder]) -> DocumentForm:
        """Return how the format wants their documents. Megatron's BERT and T5 take sentences."""
        frame = self.vocabulary.frame
        if self.format in LAYOUTS:
            is_turned = LAYOUTS[self.format].separates_before and not frame.opening
            return DocumentForm(self.dtype, Frame(frame.closing) if is_turned else frame, False)
        names = {contents_of(own).objective not in ("causal", "mntp"): own.name for own in folders}
        if len(names) > 1:
            raise CorpusforgeError(
                f"Megatron takes {names[True]} as sentences, and {names[False]} as whole "
                "documents: export each to a folder of its own"
            )
        return DocumentForm(self.dtype, frame, True in names)

    def write_documents(self, split: str, chunks: Iterable[Columns]) -> None:
        folder, ordered = self.root / self.inside, self._ordered(split, chunks)
        folder.mkdir(exist_ok=True)
        if self.format == "megatron":
            name, count = f"{split}.bin", write_megatron(folder / split, ordered, self.dtype)
        else:
            layout, width = LAYOUTS[self.format], np.dtype(self.dtype).itemsize
            name, count = write_flat(folder, layout, split, ordered, self.vocabulary, width)
        if count:
            self.counts[posixpath.join(self.inside, name)] = count

    def write_samples(self, split: str, datasets: list[Dataset], read: ReadRows) -> dict[str, int]:
        """Write the rows of datasets that have one task each. Return the samples by task folder."""
        has_tasks, counts = any(data.recipe.tasks for data in datasets), {}
        for task in dict.fromkeys(data.tasks[0] for data in datasets):
            samples = Samples([d for d in datasets if d.tasks == [task]], read, self.unmasked)
            folder = posixpath.join(self.inside, task) if has_tasks else self.inside
            path = posixpath.join(folder, split)
            chunks = in_large_chunks(self._ordered(path, samples))
            if self.format == "mds":
                count = write_mds(self.root / path, chunks)
            else:
                count = write_parquet(self.root / path, chunks, *samples.widths(), samples.pad)
            self.counts[path] = counts[folder] = count
        return counts

    def _ordered(self, name: str, chunks: Iterable[Columns]) -> Iterator[Any]:
        if self.seed is None:
            return iter(chunks)
        return shuffled(chunks, generator(self.seed, "export", name), self.root)
