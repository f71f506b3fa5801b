"""In place of `DataCollatorForLanguageModeling`, with no build and no folder."""

import logging
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from corpusforge.batches.families import family_traits
from corpusforge.batches.features import Contents
from corpusforge.batches.models import stock_model_in, traits_of
from corpusforge.collating.examples import Examples
from corpusforge.collating.keys import TRAINERS_KEY, CallCounter, Key, epoch_key, global_key
from corpusforge.collating.marks import Marker
from corpusforge.collating.masking import Masker
from corpusforge.collating.padding import Padder
from corpusforge.collating.recipe import read_recipe
from corpusforge.collating.stand_in import needs_stand_in
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array, Lists, offsets_of
from corpusforge.objectives.corruption import Rows
from corpusforge.objectives.schema import IGNORED
from corpusforge.reading.checks import require_choice, require_counts
from corpusforge.recipes.files import RecipeSource
from corpusforge.recipes.for_model import require_vocabulary
from corpusforge.text.vocabulary import Vocabulary


class Collator:
    """Pads tokenised examples, and corrupts them anew on every call as the recipe says.

    `tokenizer` is an object, a file or a name on the Hub. `recipe` and `settings` are as for
    `build`, but the recipe's `rows` and `labels` play no part: each example is a row.
    Without a `seed`, the masks follow `transformers.set_seed`. A row over `max_length` is refused.

    Examples come as a list of dicts or of rows, a dict of columns or an Arrow table, padded or not.
    Without an `attention_mask`, pad tokens at a row's edges count as padding. New padding goes on
    the tokenizer's side, and for permutations on the right. A slow tokenizer, such as ESM's or
    ByT5's, works too. Chinese is segmented with rjieba. For want of a corpus, SpanBERT's random
    tokens follow the batch's frequencies.
    """

    def __init__(
        self,
        tokenizer: Any,
        recipe: RecipeSource = "roberta",
        *,
        model: Any = None,
        rate: float | None = None,
        seed: int | None = None,
        max_length: int | None = None,
        settings: Mapping[str, Any] | None = None,
        pad_to_multiple_of: int | None = None,
        return_tensors: Literal["pt", "np"] = "pt",
    ) -> None:
        require_choice("return_tensors", return_tensors, ("pt", "np"))
        require_counts(1, pad_to_multiple_of=pad_to_multiple_of)
        self.tokenizer = tokenizer  # Trainer saves it with the model
        self._multiple, self._gives_tensors = pad_to_multiple_of or 1, return_tensors == "pt"
        named = {"seed": seed, "max_length": max_length}
        settings = {**(settings or {}), **{k: v for k, v in named.items() if v is not None}}
        chosen = {**recipe, **settings} if isinstance(recipe, Mapping) else settings
        self._request, self._max_length = (recipe, settings, rate), chosen.get("max_length")
        self._read_tokenizer()
        self.has_seed = "seed" in chosen or self.recipe.seed != 0
        self._calls, self._has_warned = CallCounter(), False
        self.set_model(model)

    def _read_tokenizer(self) -> None:
        self.recipe, own = read_recipe(self.tokenizer, *self._request)
        self._spec, self._own, self._vocabulary = self.recipe.corruption, own, own.vocabulary
        self._pad = _padding_id(self.tokenizer, own.vocabulary)
        self._shared_pad = getattr(self.tokenizer, "pad_token_id", None)
        self._marker = Marker(
            self.recipe, own, self.tokenizer if needs_stand_in(self.tokenizer) else None
        )
        self._source_length, room = self.recipe.source_length, self.recipe.max_length
        if self._spec and self._spec.denoising and self._spec.denoising.ends_in_noise:
            room = self._max_length or self._source_length + 1  # or unknown tokens would cut it
        specials = getattr(self.tokenizer, "all_special_ids", ())
        self._masker = Masker(self.recipe, own, specials, room)

    def set_model(self, model: Any) -> None:
        """Fit the batches of MNTP and of packed rows to a model, its config or its name."""
        if not needs_stand_in(self.tokenizer):  # whose kind has no tokenizer.json to compare
            require_vocabulary(stock_model_in(model) or model, lambda: self._own)
        objective, length = self._spec.objective if self._spec else "causal", self.recipe.max_length
        roles = dict(self._vocabulary.roles)
        contents = Contents(objective, length, roles, bool(self._spec), [], False, {}, {}, False, 0)
        traits = family_traits(self.recipe.model) if model is None else traits_of(model)
        self._padder = Padder(contents, traits, model is None, self._multiple, self.tokenizer)

    @property
    def callback(self) -> Any:
        """A callback with which `Trainer` resumes with the same masks, and evaluates on fixed ones.

        It also tells this collator of the model, and has that model use `loss_weights`. It has
        `Trainer` pass on columns such as `word_ids`; any others that the model does not take need
        `remove_unused_columns=False`.
        """
        from corpusforge.collating.callback import CollatorCallback

        return CollatorCallback(self)

    def __call__(self, examples: Any, *, epoch: int | None = None) -> dict[str, Any]:
        """Return a batch. With `epoch`, its masks depend only on that, the seed and the rows."""
        given = Examples(examples, self._pad, self._shared_pad)
        self._require_known_ids(given)
        if self._spec and self._spec.denoising:
            given.drop_last(self._vocabulary.roles["end"])  # denoising adds its own
        self._require_fitting_rows(given)
        documents, labels = given.documents(), self._labels(given)
        offsets = given.ids.offsets
        lengths, firsts = documents or (offsets[1:] - offsets[:-1], np.arange(len(offsets)))
        segments = Lists(lengths.astype(np.uint32), firsts)
        rows: Rows = {"input_ids": given.ids, "segment_lengths": segments}
        if self._spec:
            marks = self._marker.marks(given, offsets_of(lengths) if documents else offsets)
            rows["marks"], barred = Lists(marks, offsets), None if labels is None else labels < 0
            if "special_tokens_mask" in given.columns:
                is_special = given.by_token("special_tokens_mask", np.uint8) != 0
                barred = is_special if barred is None else barred | is_special
            self._masker.corrupt(rows, barred, self._key(epoch))
        batch, others = self._padder.pad(
            rows, given, None if self._spec else labels, bool(documents)
        )
        if not self._gives_tensors:
            return dict(batch) | others
        from corpusforge.batches.tensors import from_numpy, tensor_maker

        tensors = tensor_maker()(batch, self._padder.model, False).data
        return tensors | {name: from_numpy(values) for name, values in others.items()}

    def _key(self, epoch: int | None) -> Key:
        if epoch is not None:
            return epoch_key(epoch)
        if key := TRAINERS_KEY.get():
            return key
        return self._calls.next() if self.has_seed else global_key(self._gives_tensors)

    def _require_known_ids(self, given: Examples) -> None:
        highest = given.padded.values.max(initial=0)
        if highest >= self._vocabulary.size:
            self._read_tokenizer()  # which may have been given more tokens since
        if highest >= (size := self._vocabulary.size):
            raise CorpusforgeError(
                f"a row must be a flat list of whole numbers, all ids below {size:,}, and one has "
                f"{highest.view(np.int32):,}: make the Collator from its tokenizer"
            )

    def _require_fitting_rows(self, given: Examples) -> None:
        offsets, fewest, most = given.padded.offsets, 0, self._max_length
        if self._spec and self._spec.denoising:
            offsets, fewest, most = given.ids.offsets, 1, self._source_length
        elif self._spec and self._spec.objective == "permuted":  # its ranks have 16 bits
            most = most or 2**16 - 1
        if most and not fewest <= min(lengths := np.diff(offsets).tolist()) <= max(lengths) <= most:
            raise CorpusforgeError(
                f"with max_length {self.recipe.max_length:,}, rows need {fewest} to {most:,} "
                f"tokens, not {min(lengths):,} to {max(lengths):,}: raise it, or tokenise with "
                "truncation"
            )

    def _labels(self, given: Examples) -> Array | None:
        """Return the examples' own label for each token, if any. A hidden token has none."""
        labels, ids = None, given.ids.values
        if "labels" in given.columns:
            labels = given.find_by_token("labels")
            if labels is not None and self._spec and ((labels != ids) & (labels != IGNORED)).any():
                labels = None
            if labels is None and not self._has_warned:
                self._has_warned = True
                logging.getLogger("corpusforge").warning(
                    "The examples' labels are not their tokens, so the recipe's take their place. "
                    "To pass them on, give that column another name."
                )
        if given.own_mask is not None:
            labels = (ids if labels is None else labels).astype(np.int64)
            labels[given.unpadded(given.own_mask) == 0] = IGNORED
        return labels


def _padding_id(tokenizer: Any, vocabulary: Vocabulary) -> int | None:
    """Return the pad token's id, unless it has another use, as when it also ends a text."""
    pad, others = vocabulary.roles.get("pad"), ("bos", "eos", "cls", "sep", "unk")
    uses = [
        *vocabulary.roles.values(),
        *(getattr(tokenizer, f"{r}_token_id", None) for r in others),
    ]
    return pad if uses.count(pad) == 1 and "pad" not in vocabulary.ordinary_roles else None
