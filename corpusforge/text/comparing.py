"""The one comparison of two tokenizers."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from corpusforge.text.frames import Frame
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.text.vocabulary import start_tokens

_STEPS = {"model": "models", "normalizer": "normalisers", "pre_tokenizer": "pre-tokenizers"}


class TokenList(NamedTuple):
    """A vocabulary alone, which even a tokenizer without a tokenizer.json has."""

    ids: Mapping[str, int]
    added: Collection[str]


def difference(
    one: Tokenizer, other: Tokenizer | TokenList, needed: Literal["vocabulary", "steps", "ids"]
) -> str | None:
    """Return in words why two tokenizers are less alike than is `needed`, or None if they are not.

    Either may have added tokens that the other lacks. Each likeness includes those before it:

    - "vocabulary": every id means the same token, which is all that a model needs.
    - "steps": text is normalised, split and merged alike, so their rows can be mixed.
    - "ids": any text gets the same ids and start tokens, so their corpora can be joined.
    """
    owners: dict[int, str] = {}
    for token, index in sorted(one.ids.items() ^ other.ids.items(), key=lambda entry: entry[::-1]):
        if owners.setdefault(index, token) != token:
            return f"id {index} is {owners[index]!r} in one, and {token!r} in the other"
        is_in_both = token in one.ids and token in other.ids
        if is_in_both or not (token in one.added or token in other.added):
            return f"id {index} is {token!r} in only one"
    if needed == "vocabulary":
        return None
    assert isinstance(other, Tokenizer)
    for key, name in _STEPS.items():
        if one.spec[key] != other.spec[key]:
            return f"their {name} differ"
    if needed == "steps":
        return None
    # A recipe may have changed the start token of either, and a run's template follows that.
    openings = [Frame.of_decoder(own.vocabulary.roles).opening for own in (one, other)]
    if openings[0] != openings[1] and start_tokens(one.spec) != start_tokens(other.spec):
        return "their start tokens differ"
    # A recipe may have added special tokens, or made some special. Reuse spells those out.
    both = [tokenizer.spec["added_tokens"] for tokenizer in (one, other)]
    specials = {token["content"] for tokens in both for token in tokens if token["special"]}
    ours, theirs = ([t for t in tokens if t["content"] not in specials] for tokens in both)
    return None if ours == theirs else "their added tokens differ"
