"""How a model wants text: as tokens, framed by its special ones, and padded into a batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tokenizers
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from corpusforge.kernels.arrays import Array

_START, _DELIMITER, _EXTRACT = "<|start|>", "<|delimiter|>", "<|extract|>"


class TokenizedText(NamedTuple):
    ids: Array  # (T,), or for ELMo (T, 50)
    spans: Array  # (T, 2), in characters


class Row(NamedTuple):
    ids: Array
    types: Array
    last_text: int  # where it starts


class Template(NamedTuple):
    """The special tokens around a row's texts, and the slots that the texts fill.

    `[CLS] A [SEP] B [SEP]` has the slots [1 3], and a token type for each of the five.
    """

    ids: Array
    types: Array
    slots: list[int]

    def fill(self, texts: Sequence[Array]) -> Row:
        parts = list(self.ids[:, None])
        for slot, text in zip(self.slots, texts, strict=True):
            parts[slot] = text
        lengths = list(map(len, parts))
        return Row(
            np.concatenate(parts), self.types.repeat(lengths), sum(lengths[: self.slots[-1]])
        )


class Form:
    """Tokenises texts, frames them as rows and pads those into a batch, as one model wants them."""

    templates: dict[int, Template]  # for one text and for two
    padding: int
    has_types: bool

    def split(self, texts: Sequence[str]) -> list[TokenizedText]:
        raise NotImplementedError

    def room(self, max_length: int, texts: int) -> int:
        return max_length - len(self.templates[texts].ids) + texts

    def row(self, *texts: Array) -> Row:
        return self.templates[len(texts)].fill(texts)

    def batch(self, rows: Sequence[Row], pads_left: bool = False) -> dict[str, Tensor]:
        """Return these rows, padded, as the model's arguments."""
        lengths = np.array([len(row.ids) for row in rows])
        real = np.arange(lengths.max()) < lengths[:, None]
        real = real[:, ::-1] if pads_left else real
        ids = np.full(real.shape + rows[0].ids.shape[1:], self.padding)
        ids[real] = np.concatenate([row.ids for row in rows])
        columns = {"input_ids": ids, "attention_mask": real.astype(np.int64)}
        if self.has_types:
            columns["token_type_ids"] = np.zeros(real.shape, np.int64)
            columns["token_type_ids"][real] = np.concatenate([row.types for row in rows])
        return {name: torch.from_numpy(column) for name, column in columns.items()}


class TokenizerForm(Form):
    """A `Form` whose templates are learnt from a tokenizer. `[SEP]` in a text is plain text."""

    def __init__(self, tokenizer: Any) -> None:
        self._encoder = _plain_copy(tokenizer)
        self._encoder.encode_special_tokens = True
        self.templates = {1: self._learn_template("a"), 2: self._learn_template("a", "a")}
        self.padding = tokenizer.pad_token_id or 0
        self.has_types = "token_type_ids" in tokenizer.model_input_names

    def split(self, texts: Sequence[str]) -> list[TokenizedText]:
        distinct = list(dict.fromkeys(texts))
        encodings = self._encoder.encode_batch(distinct, add_special_tokens=False)
        tokens = {
            text: TokenizedText(
                np.array(e.ids, np.int32), np.array(e.offsets, np.int32).reshape(-1, 2)
            )
            for text, e in zip(distinct, encodings, strict=True)
        }
        return [tokens[text] for text in texts]

    def _learn_template(self, *texts: str) -> Template:
        encoding = self._encoder.encode(*texts)
        width = len(self.split(texts)[0].ids)
        inside = np.flatnonzero(np.array(encoding.special_tokens_mask) == 0)
        starts = inside[::width]
        kept = np.setdiff1d(np.arange(len(encoding)), np.setdiff1d(inside, starts))
        ids, types = np.array(encoding.ids, np.int32), np.array(encoding.type_ids, np.int8)
        return Template(ids[kept], types[kept], np.searchsorted(kept, starts).tolist())


def with_gpt_forms(tokenizer: Any) -> Any:
    """Return a tokenizer that frames texts as GPT-1 does, also for `pipeline`.

    Those forms are `Start A Extract` and `Start A Delim B Extract`.
    """
    encoder, names = _plain_copy(tokenizer), (_START, _DELIMITER, _EXTRACT)
    encoder.add_special_tokens(list(names))
    encoder.post_processor = tokenizers.processors.TemplateProcessing(
        f"{_START} $A {_EXTRACT}",
        f"{_START} $A {_DELIMITER} $B {_EXTRACT}",
        [(name, encoder.token_to_id(name)) for name in names],
    )
    roles = {"pad_token": tokenizer.eos_token or "<|padding|>"} | tokenizer.special_tokens_map
    return PreTrainedTokenizerFast(
        tokenizer_object=encoder,
        model_max_length=tokenizer.model_max_length,
        model_input_names=["input_ids", "attention_mask"],
        **roles,
    )


def _plain_copy(tokenizer: Any) -> Any:
    encoder = tokenizers.Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    encoder.no_padding()
    encoder.no_truncation()
    return encoder
