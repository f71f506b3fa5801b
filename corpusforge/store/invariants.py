"""What holds for every row and document of a sound dataset. Each check names what it found."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self, cast

import numpy as np
import pyarrow as pa

from corpusforge.kernels.arrays import Bools, Columns, Lists
from corpusforge.objectives import schema
from corpusforge.objectives.schema import holding, token_faults
from corpusforge.store.corpus_record import Part
from corpusforge.store.files import File, view_batch
from corpusforge.store.manifest import Manifest, Shard


def row_rules(manifest: Manifest, task: str, selectable: Bools) -> schema.RowValidator:
    documents = manifest.pair_corpora.get(task, manifest.corpus).total("documents")
    sizes = manifest.recipe.max_length, manifest.vocabulary_size, len(manifest.classes[task])
    return schema.RowValidator(
        manifest.recipe.specs[task], *sizes, selectable, manifest.special_ids, documents
    )


@dataclass(frozen=True)
class Rules:
    """What the rows and documents of one built folder must satisfy."""

    by_task: dict[str, schema.RowValidator]
    tokens: int  # in the tokenizer's vocabulary

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        """Make the rules from the manifest alone, since any other file may be the damaged one."""
        holds_words = any(spec.rows.holds_words for spec in manifest.recipe.specs.values())
        selectable = np.ones(manifest.vocabulary_size, np.bool_)
        if not holds_words:
            selectable &= ~np.isin(np.arange(len(selectable)), [*manifest.special_ids.values()])
        by_task = {task: row_rules(manifest, task, selectable) for task in manifest.classes}
        return cls(by_task, 2**32 - 1 if holds_words else manifest.vocabulary_size)

    def problem_of(self, file: File, path: Path) -> str | None:
        """Return the first fault of a part or shard, which is read one record batch at a time."""
        if not isinstance(file, Part | Shard):
            return None
        with pa.OSFile(str(path)) as source:
            try:
                return self._first_fault(file, pa.ipc.open_file(source))
            except pa.ArrowInvalid:
                return "is not a valid Arrow file"
            except KeyError as error:
                return f"has no column {error}"

    def _first_fault(self, file: Part | Shard, reader: pa.RecordBatchFileReader) -> str | None:
        rows = tokens = 0
        for index in range(reader.num_record_batches):
            batch = reader.get_batch(index)
            batch.validate(full=True)
            columns = view_batch(batch)
            ids = _lists(columns, "ids" if isinstance(file, Part) else "input_ids")
            if found := self._fault(file, columns):
                return f"has {found[0]}, in row {rows + int(found[1].argmax())}"
            rows, tokens = rows + batch.num_rows, tokens + len(ids.values)
        listed = file.documents if isinstance(file, Part) else file.rows, file.tokens
        if (rows, tokens) != listed:
            return f"has {rows:,} rows of {tokens:,} tokens, not {listed[0]:,} of {listed[1]:,}"
        return None

    def _fault(self, file: Part | Shard, columns: Columns) -> tuple[str, Bools] | None:
        if isinstance(file, Shard):
            return self.by_task[file.task].first_fault(columns)
        ids = _lists(columns, "ids")
        outside = "an id outside the vocabulary", holding(ids, ids.values >= self.tokens)
        faults = chain([outside], token_faults(ids, _lists(columns, "marks")))
        return next((fault for fault in faults if fault[1].any()), None)


def _lists(columns: Columns, name: str) -> Lists:
    return cast(Lists, columns[name])
