"""The `tokenizers` library, set up so that any text is plain text. It defines the right ids."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain, count
from typing import Any

import numpy as np
import tokenizers
import xxhash

from corpusforge.errors import CorpusforgeError
from corpusforge.garbage import without_collection
from corpusforge.kernels.arrays import Ids, Int64s
from corpusforge.storage.decoding import decode_text
from corpusforge.storage.tables import Tables, cached_tables
from corpusforge.storage.urls import redact
from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.frames import Frame
from corpusforge.text.settings import Role
from corpusforge.text.tokenizer_config import (
    TOKENIZER,
    TOKENIZER_CONFIG,
    Contradiction,
    follow_config,
    kept_settings,
    read_config,
    require_agreement,
)
from corpusforge.text.tokenizer_files import tokenizer_file, why_unreadable
from corpusforge.text.vocabulary import FRAMING, USUAL_NAMES, TokenOptions, read_vocabulary

_BYTES_PER_CALL = 1 << 14  # the library needs over a hundred times its input in memory
_LEAST_CACHED = 200_000  # bytes of a file
_NO_MODEL = {"type": "BPE", "vocab": {}, "merges": []}
_NO_OPTIONS = TokenOptions()
_UNMATCHABLE = "\U0010ffff\uffff \ufdd0 not text \ufdef "


class Tokenizer:
    """A tokenizer file as its config amends it, with padding, truncation and BPE dropout off.

    `file` is that file, `source` its text and `spec` its JSON. `config` is the rest that is worth
    keeping, such as the chat template.
    """

    def __init__(self, name: str, source: str | bytes, options: TokenOptions = _NO_OPTIONS) -> None:
        self.name, self._options, config = name, options, json.loads(options.config)
        content = source.encode() if isinstance(source, str) else source
        try:
            with without_collection():
                tables = tables_of(content, lambda: _pack(*_read(content, config)), options.config)
                self.file, self.spec = _unpack(tables)
        except Contradiction as error:
            raise CorpusforgeError(
                f"tokenizer {name} contradicts itself: {TOKENIZER_CONFIG} {error} by {TOKENIZER}; "
                "edit the wrong one, in a copy if need be"
            ) from None
        except Exception as error:  # the library raises nothing narrower
            raise CorpusforgeError(f"{name} is {why_unreadable(content, error)}") from None
        self.config, self.ids = kept_settings(config), _ids_in(self.spec)
        bare = {"normalizer": self.spec["normalizer"], "model": _NO_MODEL}
        self._normalizer = tokenizers.Tokenizer.from_str(json.dumps(bare)).normalizer
        self.added = {token["content"] for token in self.spec["added_tokens"]}
        self.vocabulary = read_vocabulary(self.spec, self.ids, options, self.normalize)
        self.spec["added_tokens"] = [  # the model gives these, as it gives any piece
            token
            for token in self.spec["added_tokens"]
            if not (token["special"] and token["content"] in self.vocabulary.pieces)
        ]
        self._stripping_right = [t["id"] for t in self.spec["added_tokens"] if t["rstrip"]]
        self._is_precompiled = '"Precompiled"' in json.dumps(self.spec["normalizer"])

    @property
    def source(self) -> str:
        return self.file.decode()

    @cached_property
    def _library(self) -> tokenizers.Tokenizer:
        """The library's own tokenizer, which is slow to make and which most builds never need."""
        with without_collection():
            plain = json.dumps(_hide_specials(self.spec, self.vocabulary.specials))
        try:
            library = tokenizers.Tokenizer.from_str(plain)
        except Exception as error:  # of the merges, which it has not seen before
            raise CorpusforgeError(f"{self.name} is {why_unreadable(self.file, error)}") from None
        library.encode_special_tokens = True
        return library

    def __reduce__(self) -> tuple[Any, ...]:
        return _parse_once, (self.name, self.file, self._options)

    @staticmethod
    def load(
        name: str, special_tokens: Mapping[Role, str | None] | None = None, kept: Sequence[str] = ()
    ) -> "Tokenizer":
        """Read a tokenizer.json, a folder that holds one or its URL, or a model on the Hub."""
        file = tokenizer_file(name)
        name, config = redact(name) if "://" in name else name, read_config(file)
        tokenizer = parse_tokenizer(name, file.read_bytes(), special_tokens or {}, kept, config)
        require_agreement(name, tokenizer.spec["normalizer"], tokenizer.normalize, config)
        return tokenizer

    def with_roles(self, roles: Mapping[Role, str | None], kept: Sequence[str]) -> "Tokenizer":
        """Return this tokenizer with a recipe's `special_tokens` and `keep_special_tokens`."""
        return parse_tokenizer(self.name, self.file, roles, kept, self.config)

    @property
    def by_library(self) -> bool:
        return self._options.by_library

    def without_kernels(self) -> "Tokenizer":
        """Return this tokenizer, with which every encoder leaves all text to the library."""
        return _parse_once(self.name, self.file, self._options._replace(by_library=True))

    @cached_property
    def tokens(self) -> dict[int, str]:
        """The token of each id."""
        return {index: token for token, index in self.ids.items()}

    def spell_frame(self, frame: Frame) -> str:
        """Return a frame as a message shows it, such as "[CLS] text [SEP]"."""
        before, after = ([self.tokens[n] for n in ids] for ids in (frame.opening, frame.closing))
        return " ".join([*before, "text", *after])

    def require(self, roles: Iterable[Role]) -> None:
        """Refuse to make rows that need these roles, unless they can be right."""
        roles = list(roles)
        if missing := [role for role in roles if role not in self.vocabulary.roles]:
            lacks = ", ".join(f"no {role} token" for role in missing)
            usual = USUAL_NAMES.get(missing[0], ["<s>"])[0]
            raise CorpusforgeError(
                f"tokenizer {self.name} has {lacks}: choose another with --tokenizer, or name "
                f"its own {usual} with --set text.special_tokens.{missing[0]}=TOKEN"
            )
        for role, token in self.vocabulary.ordinary_roles.items():
            role = role.partition("_")[0]  # start_2 is a start token too
            if role in FRAMING and role in roles:
                raise CorpusforgeError(
                    f"the {role} token {token!r} is also ordinary text, so rows could not tell "
                    f"the two apart: name a special token with --set text.special_tokens.{role}="
                    "TOKEN, after adding one to the tokenizer if it has none"
                )

    def normalize(self, text: str) -> str:
        return str(self._normalizer.normalize_str(text)) if self._normalizer else text

    def encode(self, texts: Texts) -> Tokens:
        """Tokenise each text on its own."""
        groups = texts.groups(_BYTES_PER_CALL)
        return Tokens.join([self._encode_group(texts, *group) for group in groups])

    def _encode_group(self, texts: Texts, first: int, last: int) -> Tokens:
        strings = texts.strings(first, last)
        ids, owners, spans = self._call_library(strings)
        if self._is_precompiled:
            self._realign(strings, ids, owners, spans)
        # The space that such a token swallows still parts it from the next word.
        for token in np.flatnonzero(np.isin(ids, self._stripping_right)):
            start, stop = spans[token]
            spans[token, 1] = start + len(strings[owners[token]][start:stop].rstrip())

        # The library counts characters from the start of each text, and we count bytes.
        offsets = texts.offsets[first : last + 1]
        data = texts.data[offsets[0] : offsets[-1] + 1]
        byte_of = np.flatnonzero(data & 0xC0 != 0x80) + offsets[0]
        text_starts = np.searchsorted(byte_of, offsets)
        base, end = text_starts[owners], text_starts[owners + 1]
        starts = np.maximum.accumulate(np.minimum(base + spans[:, 0], end - 1))
        stops = np.clip(base + spans[:, 1], starts, end)
        return Tokens(ids, byte_of[starts].astype(np.int32), byte_of[stops].astype(np.int32))

    def _call_library(self, strings: list[str]) -> tuple[Ids, Int64s, Int64s]:
        """Return each token's id, the number of its string, and its span of characters there."""
        # The "words" of pre-tokenised input are encoded separately, yet in one call.
        try:
            [encoding] = self._library.encode_batch(
                [strings], is_pretokenized=True, add_special_tokens=False
            )
        except BaseException as error:  # a panic in the library is no Exception
            if isinstance(error, KeyboardInterrupt | SystemExit):
                raise
            raise CorpusforgeError(f"tokenizer {self.name} fails on this text: {error}") from None
        spans = np.fromiter(chain.from_iterable(encoding.offsets), np.int64).reshape(-1, 2)
        return np.array(encoding.ids, np.uint32), np.array(encoding.word_ids, np.int64), spans

    def _vanishes(self, character: str) -> bool:
        return self.normalize(f"{character}a") == self.normalize("a")

    def _realign(self, strings: list[str], ids: Ids, owners: Int64s, spans: Int64s) -> None:
        """Mend `spans`, which lag all through a string whose start a Precompiled step removes."""
        vanishing = set(filter(self._vanishes, {string[:1] for string in strings}))
        for index, string in enumerate(strings):
            if string[:1] not in vanishing:
                continue
            removed = 1
            while removed < len(string) and self._vanishes(string[removed]):
                removed += 1
            own = owners == index
            trimmed_ids, _, trimmed_spans = self._call_library([string[removed:]])
            if np.array_equal(trimmed_ids, ids[own]):
                spans[own] = trimmed_spans + removed


def _read(content: bytes, config: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the file as the library writes it today, and that as JSON.

    BPE's merges go around the library, which would take seconds over a large file's. In the JSON
    they are one list, of left and right in turn, which spares the garbage collector.
    """
    source = decode_text(content, "replace")
    merges, halves, spec = [], [], json.loads(source)
    model = spec["model"] if isinstance(spec.get("model"), dict) else {}
    if isinstance(model.get("vocab"), dict):
        _require_distinct_ids(model["vocab"])
    if model.get("merges"):
        merges, model["merges"] = model["merges"], []
        if isinstance(merges[0], str):
            merges = [line.split(" ") for line in merges if not line.startswith("#version")]
        halves = list(chain.from_iterable(merges))
        if set(map(len, merges)) - {2} or set(map(type, halves)) - {str}:
            raise ValueError("a merge is not two pieces")
        source = json.dumps(spec)
    del spec, model
    library = tokenizers.Tokenizer.from_str(source)
    library.no_padding()
    library.no_truncation()
    if getattr(library.model, "dropout", None):
        library.model.dropout = None
    spec = json.loads(source := library.to_str())
    if changes := follow_config(spec, _ids_in(spec), config):
        library = tokenizers.Tokenizer.from_str(json.dumps(spec | changes))
        spec = json.loads(source := library.to_str())
    if merges and "merges" in spec["model"]:
        spec["model"]["merges"] = halves
        written = json.dumps(
            merges, ensure_ascii=False, separators=(",", ":"), check_circular=False
        )
        source = f'"merges":{written}'.join(source.rsplit('"merges":[]', 1))
    return source, spec


def _require_distinct_ids(ids: dict[str, int]) -> None:
    """Refuse two tokens with one id, of which the library would keep either one, at random."""
    if len(set(ids.values())) < len(ids):
        [(shared, _)] = Counter(ids.values()).most_common(1)
        first, second, *_ = (token for token in ids if ids[token] == shared)
        raise ValueError(f"the tokens {first!r} and {second!r} both have the id {shared}")


def tables_of(file: bytes, make: Callable[[], Tables], *key: object) -> Tables:
    """Return the tables that `make` derives from this file, from the cache if it is a large one."""
    if len(file) < _LEAST_CACHED:
        return make()
    return cached_tables(make, tokenizers.__version__, xxhash.xxh3_128_digest(file), *key)


def _pack(source: str, spec: dict[str, Any]) -> Tables:
    """Return a file and its JSON as arrays, in which each half of a merge is a number."""
    model = dict(spec["model"])
    halves, pieces = model.get("merges", []), model["vocab"] if "merges" in model else {}
    # The vocabulary comes first, and then any half that it lacks.
    strings = list(pieces) + sorted(set(halves).difference(pieces))
    numbers = dict(zip(strings, count()))
    if "merges" in model:
        model |= {"vocab": {}, "merges": []}
    return {
        "file": np.frombuffer(source.encode(), np.uint8),
        "json": np.frombuffer(json.dumps([spec | {"model": model}, strings]).encode(), np.uint8),
        "ids": np.fromiter(pieces.values(), np.int64),
        "halves": np.fromiter(map(numbers.__getitem__, halves), np.int32),
    }


def _unpack(tables: Tables) -> tuple[bytes, dict[str, Any]]:
    spec, strings = json.loads(tables["json"].tobytes())
    if "merges" in (model := spec["model"]):
        model["vocab"] = dict(zip(strings, tables["ids"].tolist(), strict=False))
        model["merges"] = np.array(strings, object)[tables["halves"]].tolist()
    return tables["file"].tobytes(), spec


def _ids_in(spec: dict[str, Any]) -> dict[str, int]:
    pieces = spec["model"]["vocab"]
    if isinstance(pieces, list):
        pieces = {piece: index for index, (piece, _) in enumerate(pieces)}
    return {**pieces, **{token["content"]: token["id"] for token in spec["added_tokens"]}}


def parse_tokenizer(
    name: str,
    source: str | bytes,
    special_tokens: Mapping[Role, str | None],
    kept: Sequence[str] = (),
    config: Mapping[str, Any] | None = None,
) -> Tokenizer:
    """Return the tokenizer of this file's text, with a recipe's roles and kept special tokens."""
    options = TokenOptions(tuple(special_tokens.items()), tuple(kept), json.dumps(config or {}))
    return _parse_once(name, source, options)


@lru_cache(maxsize=8)
def _parse_once(name: str, source: str | bytes, options: TokenOptions) -> Tokenizer:
    """Return a recent result if there is one, as parsing outlasts tokenising a small corpus."""
    return Tokenizer(name, source, options)


def _hide_specials(spec: dict[str, Any], specials: frozenset[str]) -> dict[str, Any]:
    """Rename the special tokens, keeping their ids, so that no text can spell one.

    The library's `encode_special_tokens` is not enough: the model's own vocabulary holds the
    specials too, and matches them wherever the pre-tokenizer leaves them in one piece.
    """

    def hide(token: str) -> str:
        return _UNMATCHABLE + token if token in specials else token

    model = dict(spec["model"])
    if model["type"] == "Unigram":
        model["vocab"] = [(hide(piece), score) for piece, score in model["vocab"]]
    else:
        model["vocab"] = {hide(token): index for token, index in model["vocab"].items()}
        model["unk_token"] = hide(model["unk_token"])
    if model["type"] == "BPE":
        prefix = model["continuing_subword_prefix"] or ""
        model["merges"] = [
            (left, right)
            for left, right in zip(model["merges"][::2], model["merges"][1::2], strict=True)
            if specials.isdisjoint((left, right, left + right.removeprefix(prefix)))
        ]
    added = [
        {**token, "content": hide(token["content"]), "special": token["content"] in specials}
        for token in spec["added_tokens"]
    ]
    # Post-processors add nothing here, but would trim spaces from the offsets.
    return {**spec, "model": model, "added_tokens": added, "post_processor": None}
