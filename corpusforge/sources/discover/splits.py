"""Files that do not belong in one corpus: the splits of a data set, and a file beside its copy."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.discover.listings import Files, Listing
from corpusforge.sources.names import MARKUP, named_format, suffix_of, uncompressed

_SPLIT = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|test(?:ing)?|dev|val(?:id(?:ation)?)?|eval(?:uation)?"
    r"|held[_-]?out|holdout)(?:set|data)?(?![a-z])",
    re.IGNORECASE,
)
# What a split's name may have beside its word: numbers, hashes, suffixes and a few fillers.
_FILLER = re.compile(
    r"(\.[a-z][a-z0-9]*)+$|[0-9a-f]{8,}|\d+|(?<![a-z])(of|set|data|split|part|shard|v)(?![a-z])"
    r"|[\W_]",
    re.IGNORECASE,
)
_SHARD = re.compile(r"\d{3}-of-\d{3}")


class _Mention(NamedTuple):
    """A split's word in the name of a file, or of a folder above it."""

    file: str
    word: str
    is_train: bool
    before: str  # the rest of that name, without fillers
    after: str


def _mentions(name: str) -> Iterator[_Mention]:
    for part in name.split("/") if _SPLIT.search(name) else ():
        for match in _SPLIT.finditer(part):
            before = _FILLER.sub("", part[: match.start()] + "-").lower()
            after = _FILLER.sub("", part[match.end() :]).lower()
            yield _Mention(name, match[0], bool(match["train"]), before, after)


def held_out(files: Files) -> list[str]:
    """Return the files of test and validation splits, if there are other files too.

    Articles have any name. So a text counts only beside a training split that is named the same
    way, and a manual's page only if every file is such a split.
    """
    mentions = [mention for name in files for mention in _mentions(name)]
    training = {(m.before, m.after) for m in mentions if m.is_train}
    paired = {m.file for m in mentions if (m.before, m.after) in training}
    # Records may also be split as corpus.jsonl and corpus.test.jsonl.
    stems = {_FILLER.sub("", name.rpartition("/")[2]).lower() for name in files if mentions} - {""}
    stems |= {start for before, _ in training for start in (before, "")}

    def is_split(mention: _Mention) -> bool:
        name, rest = mention.file, (mention.before, mention.after)
        if files[name].label.startswith("hf://") or _SHARD.search(name):
            return True
        if named_format(name) in ("text", None):
            is_valid = rest == ("", "") and mention.word.lower() in ("val", "valid")
            is_page = suffix_of(name) in MARKUP and len(paired) < len(files)
            return is_valid or (rest in training and not is_page)
        return rest == ("", "") or mention.before in stems

    words = {m.file: m.word.lower() for m in mentions if not m.is_train and is_split(m)}
    return list(words) if len(words) < len(files) or len(set(words.values())) > 1 else []


def is_all_splits(files: Files) -> bool:
    """Return whether each file is in a folder such as train/ or test/, and some in the first."""
    tops = [_SPLIT.fullmatch(top) for top in {name.partition("/")[0] for name in files}]
    return all(tops) and any(top and top["train"] for top in tops)


def copies(files: Files) -> list[str]:
    """Return two names that differ only in their compression, if there are any."""
    seen: dict[str, str] = {}
    for name in files:
        if (first := seen.setdefault(uncompressed(name), name)) != name:
            return [first, name]
    return []


def require_one_corpus(listing: Listing, files: Files) -> None:
    """Refuse if these files of a listing hold a held-out split, or one file twice."""
    if held := held_out(files):
        raise CorpusforgeError(
            f"{listing.label} holds several splits (one file is {held[0]}), and all would be "
            f"trained on: name the files to train on{_advice(listing, files.keys() - held)}"
        )
    if pair := copies(files):
        raise CorpusforgeError(
            f"{listing.label} holds both {pair[0]} and {pair[1]}, which would give each document "
            "twice: remove one, or name the files to train on"
        )


def _advice(listing: Listing, kept: set[str]) -> str:
    """Return the words that offer a glob for the training split, which is among `kept`."""
    names = sorted(kept)
    word = next((m.word for name in names for m in _mentions(name) if m.is_train), None)
    others = [name for name in listing.files if name not in kept and named_format(name)]
    if word and not any(word in name for name in others):
        return f", or give a glob such as {listing.glob(f'**/*{word}*')}"
    return f", such as {listing.globs(names)}" if names else ""
