"""Finding a tokenizer.json: in a folder, at its URL, on the Hub, or by converting older files."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import tokenizers

from corpusforge.errors import CorpusforgeError
from corpusforge.storage.decoding import decode_text
from corpusforge.storage.hub import download
from corpusforge.storage.location import Location, locate
from corpusforge.text.tokenizer_config import (
    BERT_NORMALIZER_KEYS,
    CONFIG_FILES,
    TOKENIZER,
    TOKENIZER_CONFIG,
    named_tokens,
    read_config,
    read_object,
)

_OLDER_FILES = ("vocab.txt", "vocab.json", "merges.txt", "*.model")
_BERT_TOKENS = {"[UNK]", "[SEP]", "[CLS]", "[PAD]", "[MASK]"}
_LIKE_BERT = re.compile(r"(distil|mobile|megatron-)?bert|electra|ernie", re.IGNORECASE)
_CONVERT = (
    "import json, sys, transformers; transformers.AutoTokenizer.from_pretrained(sys.argv[1], "
    "trust_remote_code=False, **json.loads(sys.argv[3])).save_pretrained(sys.argv[2])"
)


def tokenizer_file(name: str) -> Path:
    """Return the tokenizer.json of a file, folder, URL or Hub model. It is made if need be."""
    if "://" in name:
        return _fetch(locate(name, prefers_fsspec=True))
    given = Path(name)
    if given.is_file():
        if any(map(given.match, _OLDER_FILES)):
            raise CorpusforgeError(
                f"{given} is only part of a tokenizer: give --tokenizer {given.parent}"
            )
        return given
    is_path = given.is_dir() or given.suffix == ".json" or name.startswith((".", "/", "~"))
    folder = given if is_path else _download(name)
    if (folder / TOKENIZER).is_file():
        return folder / TOKENIZER
    if not (_has_older_files(folder) or (folder / TOKENIZER_CONFIG).exists()):
        raise CorpusforgeError(f"no tokenizer at {given}: check --tokenizer")
    stamps = [(file.name, file.stat().st_mtime_ns) for file in folder.iterdir() if file.exists()]
    return Path(_converted(name, folder.resolve(), frozenset(stamps)).name, TOKENIZER)


def _has_older_files(folder: Path) -> bool:
    return any(file for pattern in _OLDER_FILES for file in folder.glob(pattern))


def _fetch(folder: Location) -> Path:
    """Download the tokenizer of a folder at a URL, with the files that amend it."""
    files = {}
    for name in TOKENIZER, *CONFIG_FILES, "manifest.json":
        # Only an old built folder, which has no config, keeps the roles in its manifest.
        if "*" in name or (name == "manifest.json" and TOKENIZER_CONFIG in files):
            continue
        with suppress(FileNotFoundError), (folder / name).reading():
            files[name] = (folder / name).read_bytes()
        if not files:
            raise CorpusforgeError(f"{folder} has no {TOKENIZER}: give --tokenizer a folder's URL")
    return Path(saved_aside(tuple(files.items())).name, TOKENIZER)


@cache
def saved_aside(files: tuple[tuple[str, bytes], ...]) -> tempfile.TemporaryDirectory[str]:
    """Return a temporary folder with these files, which lasts as long as the process."""
    folder = tempfile.TemporaryDirectory(prefix="corpusforge-")
    for name, content in files:
        (path := Path(folder.name, name)).parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    return folder


def _download(name: str) -> Path:
    try:
        folder = download(name, TOKENIZER, "config.json", *CONFIG_FILES)
        if (folder / TOKENIZER).exists():
            return folder
        return download(name, "config.json", *_OLDER_FILES)
    except Exception as error:  # the Hub's errors share no base class
        raise CorpusforgeError(
            f"tokenizer {name} is no file here, and the Hugging Face Hub gave none of that name "
            f"({type(error).__name__}): check the name and the network, or give a file with "
            "--tokenizer"
        ) from error


@cache
def _converted(name: str, folder: Path, version: object) -> tempfile.TemporaryDirectory[str]:
    """Return a temporary folder with a tokenizer.json made from the older files of `folder`."""
    target = tempfile.TemporaryDirectory(prefix="corpusforge-")
    config, model = read_config(folder / TOKENIZER), read_object(folder / "config.json")
    kind = config.get("tokenizer_class") or model.get("tokenizer_class") or model.get("model_type")
    file, words, options = Path(target.name, TOKENIZER), folder / "vocab.txt", {}
    if words.is_file() and "do_lower_case" not in config:  # transformers would always lowercase
        listed = decode_text(words.read_bytes(), "replace")
        options["do_lower_case"] = not re.search("(?m)^[A-Z][a-z]+$", listed)
    is_like_bert = _LIKE_BERT.fullmatch(str(kind or "bert").partition("Tokenizer")[0])
    if words.is_file() and is_like_bert and named_tokens(config).keys() <= _BERT_TOKENS:
        _convert_berts(name, words, config | options, file)
        return target
    if not kind:
        raise CorpusforgeError(
            f"tokenizer {name} has no {TOKENIZER}, and no config.json or {TOKENIZER_CONFIG} says "
            "of what kind its files are: put its model's config.json beside them"
        )
    # In a process of its own, since transformers would load torch here.
    command = [sys.executable, "-Pc", _CONVERT, str(folder), target.name, json.dumps(options)]
    run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if run.returncode:
        cause = run.stderr.strip().rpartition("\n")[2]
        raise CorpusforgeError(
            f"tokenizer {name} has no {TOKENIZER}, and transformers made none ({cause}): pip "
            "install transformers sentencepiece protobuf if one is missing, or choose another "
            "--tokenizer"
        )
    if not file.is_file():
        raise CorpusforgeError(
            f"tokenizer {name} has no {TOKENIZER}, and {kind} has no fast form to make one from: "
            "choose another --tokenizer, or use corpusforge.Collator, which needs none"
        )
    if not _has_older_files(folder):
        raise CorpusforgeError(f"tokenizer {name} has a config but no vocabulary: copy it again")
    return target


def _convert_berts(name: str, words: Path, config: Mapping[str, Any], file: Path) -> None:
    """Write BERT's own tokenizer for this vocab.txt, which needs no `transformers`."""
    keys = {field: config[key] for key, field in BERT_NORMALIZER_KEYS.items() if key in config}
    try:
        copy = file.with_name(words.name)  # the library takes a byte-order mark for a letter
        copy.write_bytes(decode_text(words.read_bytes()).encode())
        tokenizers.BertWordPieceTokenizer(str(copy), **keys).save(str(file))
    except Exception as error:  # the library raises nothing narrower
        cause = why_unreadable(words.read_bytes(), error, "WordPiece")
        raise CorpusforgeError(f"the vocab.txt of {name} is {cause}") from None
    file.with_name(TOKENIZER_CONFIG).write_text(json.dumps(config))


def why_unreadable(content: bytes, error: Exception, kind: str = TOKENIZER) -> str:
    """Complete the words "the file is ..." for content that the library refused."""
    if content.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the tokenizer itself: run `git lfs pull` in its repository"
    if content[:1024].lstrip().startswith(b"<"):
        return "a web page, not a tokenizer: download the raw file"
    return f"not a {kind} file: {error}"
