"""A seeded sample of one task's stored rows, as flat arrays."""

from functools import cached_property
from typing import Any, cast

import numpy as np

from corpusforge.kernels.arrays import Array, Bools, Int64s, Lists, offsets_of
from corpusforge.kernels.randomness import derive_key
from corpusforge.objectives.corruption import Corrupter, RowKeys
from corpusforge.objectives.rows.words import MARKERS, UNKNOWN
from corpusforge.objectives.schema import sums
from corpusforge.objectives.tokens import TokenTable
from corpusforge.reading.dataset import Dataset
from corpusforge.store.invariants import row_rules
from corpusforge.store.origins import Origins
from corpusforge.store.side_files import read_tokens
from corpusforge.text.token_bytes import decode_bytes
from corpusforge.text.tokenizer import Tokenizer

_SHARDS = 4, 32  # the fewest and the most: each is read whole, for its checksum
_MOST_TOKENS = 1 << 22
_MOST_ROWS = 20_000


def owners(lists: Lists) -> Int64s:
    """Return the number of the list that each value is in: offsets [0 2 2 3] give [0 0 2]."""
    return np.repeat(np.arange(len(lists.offsets) - 1), np.diff(lists.offsets))


class Sample:
    """Some rows of one task, in random order, so that the first few are a sample too."""

    def __init__(self, data: Dataset, seed: int, row: int | None = None) -> None:
        """Draw the rows by `seed`, or take only the one that `row` names."""
        [self.task_name] = data.tasks
        self.data, self.manifest, self.recipe = data, data.manifest, data.recipe
        self.spec = self.recipe.specs[self.task_name]
        self.corpus = self.manifest.pair_corpora.get(self.task_name, self.manifest.corpus)
        self.reuse = self.spec.rows.reuse
        self._key = derive_key(seed, "inspect", data.split, self.task_name)

        rng = np.random.default_rng(self._key)
        wanted = min(_MOST_ROWS, _MOST_TOKENS * len(data) // data.tokens)
        shard_count = np.clip(2 * wanted * len(data.shards) // len(data), *_SHARDS)
        shards = rng.permutation(len(data.shards))[:shard_count]
        sizes = np.array([shard.rows for shard in data.shards])
        offsets = offsets_of(sizes[shards])
        drawn = rng.choice(offsets[-1], min(wanted, offsets[-1]), replace=False)
        homes = np.searchsorted(offsets, drawn, "right") - 1
        self.rows: Int64s = offsets_of(sizes)[shards[homes]] + drawn - offsets[homes]
        self.rows = self.rows if row is None else np.array([row])
        self.shards_read = len(shards)
        self.columns = cast(dict[str, Any], data.rows(self.rows, epoch=0))
        self.ids: Lists = self.columns.get("original_ids", self.columns["input_ids"])
        self.has_targets = bool(self.spec.corruption) and "target_positions" in self.columns
        self.lengths: Int64s = np.diff(self.ids.offsets)
        self.tokens = TokenTable(
            self.manifest.special_ids, *read_tokens(data.files.local, self.manifest)
        )
        self.rules = row_rules(self.manifest, self.task_name, self.tokens.selectable.by_id)

    def __len__(self) -> int:
        return len(self.rows)

    def places(self, positions: Lists) -> Int64s:
        """Return where these positions of each row are among all the sample's tokens."""
        return np.asarray(self.ids.offsets[owners(positions)] + positions.values)

    def sums(self, values: Array, lists: Lists) -> Int64s:
        """Return each row's sum of these whole numbers, which are laid out like `lists`."""
        return sums(Lists(values, lists.offsets))

    @cached_property
    def targets(self) -> Int64s:
        return self.places(self.columns["target_positions"])

    @cached_property
    def is_target(self) -> Bools:
        flags = np.zeros(len(self.ids.values), np.bool_)
        flags[self.targets] = True
        return flags

    @cached_property
    def true_ids(self) -> Array:
        """The ids of all rows, with the true token written back at each target."""
        ids: Array = self.ids.values.copy()
        if self.has_targets and "original_ids" not in self.columns:
            ids[self.targets] = self.columns["target_ids"].values
        return ids

    @cached_property
    def is_known_text(self) -> Bools:
        """Whether each token is neither special nor unknown."""
        if self.spec.rows.holds_words:
            return self.true_ids >= len(MARKERS)
        return self.tokens.selectable.by_id[self.true_ids]

    @cached_property
    def is_selectable(self) -> Bools:
        """Whether each token may be a target."""
        selectable = self.is_known_text.copy()
        if self.spec.corruption and self.spec.corruption.spares_first:
            selectable[offsets_of(self.columns["segment_lengths"].values)[:-1]] = False
        return selectable

    def spell(self, ids: Array) -> bytes:
        return decode_bytes(self.tokenizer, ids)

    @property
    def unknown_id(self) -> int:
        return UNKNOWN if self.spec.rows.holds_words else self.tokens.roles.get("unk", -1)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self.data.files.tokenizer

    @cached_property
    def origins(self) -> Origins:
        fields = self.corpus.fields if self.data.files.has_corpus else []
        return Origins(self.corpus.model_copy(update={"fields": fields}), self.data.files.holding)

    @cached_property
    def fresh_positions(self) -> Lists:
        """Targets drawn anew for the same rows, for statistics that have no closed form."""
        fresh, rows = self._clean_rows(), np.arange(len(self))
        keys = RowKeys(np.full(len(self), self._key), rows, np.zeros_like(rows))
        self._corrupter.corrupt(fresh, keys, np.full(len(self), True))
        return cast(Lists, fresh["target_positions"])

    @cached_property
    def weights(self) -> Array | None:
        """Each token's weight in the draw of targets, unless all are equal."""
        weights = self._corrupter.weights_of(self._clean_rows())
        return None if weights is None else weights * self.is_selectable

    @cached_property
    def has_weight(self) -> Bools:
        """Whether each token is selectable, and has a weight above 0."""
        return self.is_selectable if self.weights is None else self.weights > 0

    @cached_property
    def _corrupter(self) -> Corrupter:
        return cast(Corrupter, self.recipe.corrupter(self.tokens))

    def _clean_rows(self) -> dict[str, Any]:
        return self.columns | {"input_ids": Lists(self.true_ids.copy(), self.ids.offsets)}
