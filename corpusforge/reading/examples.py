"""Single rows, as a dataset hands them out and as they come back to be collated."""

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Columns, Lists, offsets_of
from corpusforge.objectives.schema import RowValidator
from corpusforge.objectives.specs import RowSpec, Spec
from corpusforge.reading.training_progress import MaskState
from corpusforge.store.manifest import Manifest


class Example(MutableMapping[str, Any]):
    """One row's columns, read on first use. `Trainer` would strip them from a real dict."""

    def __init__(self, dataset: Any, index: int, mask_state: MaskState) -> None:
        self.dataset, self.index, self.mask_state, self.is_read = dataset, index, mask_state, False

    @cached_property
    def _columns(self) -> dict[str, Any]:
        self.is_read = True
        return {
            name: column.values if isinstance(column, Lists) else column[0].item()
            for name, column in self.dataset.masked_rows([self.index], *self.mask_state).items()
        }

    def __getitem__(self, name: str) -> Any:
        return self._columns[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._columns[name] = value

    def __delitem__(self, name: str) -> None:
        del self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return f"Example({self._columns})"


def as_columns(rows: Sequence[Mapping[str, Any]], stored: Columns, manifest: Manifest) -> Columns:
    """Join rows that may have been edited into columns of the types of `stored`, and check them."""
    for row in rows:
        if odd := min(stored.keys() ^ row.keys(), default=None):
            raise CorpusforgeError(
                f"cannot collate a row that {'has' if odd in row else 'lacks'} the column {odd}: "
                "keep just the stored ones (under Trainer, with remove_unused_columns=False)"
            )
    columns: Columns = {}
    for name, model in stored.items():
        is_list = isinstance(model, Lists)
        values = np.concatenate([np.ravel(np.asarray(row[name])) for row in rows])
        cast = values.astype((model.values if isinstance(model, Lists) else model).dtype)
        if cast.dtype.kind != "f" and (cast != values).any():
            raise CorpusforgeError(f"cannot collate a row whose {name} does not fit {cast.dtype}")
        columns[name] = Lists(cast, offsets_of([len(r[name]) for r in rows])) if is_list else cast
    # Kernels check no bounds. Which ids, labels and targets a row has is the editor's business.
    recipe, anything = manifest.recipe, 2**31 - 1
    corruption = recipe.corruption and recipe.corruption.model_copy(update={"uses_select": False})
    spec, ids = Spec(RowSpec(), corruption, ()), np.broadcast_to(True, anything)
    if fault := RowValidator(spec, anything, anything, 0, ids, manifest.special_ids).first_fault(
        columns
    ):
        raise CorpusforgeError(f"cannot collate a row with {fault[0]}: edit its columns together")
    return columns
