"""Builds of many small tasks that take a few hundredths of a second, and ways to disturb them."""

import os
import string
import sys
import traceback
from functools import cache
from pathlib import Path

import pytest
import tokenizers

import corpusforge
from corpusforge import cli
from corpusforge.engine.inputs import raw
from corpusforge.jobs.results import Staging
from corpusforge.jobs.runner import Silence
from tests.building import made_up_texts, scratch, write_jsonl

SMALL = {"max_length": 64, "validation": 0.15, "window_tokens": 2048}
SLICE_BYTES = 8000


@cache
def tiny_tokenizer(specials=("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")):
    letters = [*string.ascii_lowercase, *string.digits]
    words = sorted({word.strip(".,") for word in " ".join(made_up_texts(9)).lower().split()})
    pieces = [*specials, ".", ",", *letters, *(f"##{letter}" for letter in letters)]
    pieces += [word for word in words if 1 < len(word) < 8]
    model = tokenizers.models.WordPiece({p: i for i, p in enumerate(pieces)}, unk_token="[UNK]")
    library = tokenizers.Tokenizer(model)
    library.normalizer = tokenizers.normalizers.BertNormalizer()
    library.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    library.add_special_tokens(list(specials))
    library.save(str(path := scratch() / f"tiny-{len(specials)}.json"))
    return path


def build(source, output, recipe="bert", settings=None, **options):
    options = {"tokenizer": tiny_tokenizer(), "workers": 1, **options}
    return corpusforge.build(recipe, source, output, settings=SMALL | (settings or {}), **options)


def arguments(source, output, *more, recipe="bert"):
    """The command line that does what `build` does."""
    settings = [f"--set={key}={value}" for key, value in SMALL.items()]
    words = ["build", recipe, source, "-o", output, "--tokenizer", tiny_tokenizer(), *settings]
    return list(map(str, [*words, *more]))


def contents(folder):
    """Everything under a folder, hidden or not."""
    paths = Path(folder).rglob("*")
    return {p.relative_to(folder).as_posix(): p.is_file() and p.read_bytes() for p in paths}


def published(folder):
    return {path: data for path, data in contents(folder).items() if not path.startswith(".")}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.unlink()  # it may be a link to another folder's file
    path.write_bytes(data)


class After(Silence):
    """Progress that calls `action` once, when a stage has finished this many tasks."""

    def __init__(self, stage, tasks, action):
        self._stage, self._tasks, self._action, self._left = stage, tasks, action, -1

    def begin(self, stage, total):
        self._left = self._tasks if stage == self._stage else -1

    def advance(self, amount):
        self._left -= 1
        if self._left == 0:
            self._action()


def interrupt_move(patch, kind, name):
    """Stop the publishing at the first file with this in its path."""
    move = kind.move_to

    def move_or_stop(source, target, may_stay=False):
        return interrupt() if name in str(target) else move(source, target, may_stay)

    patch.setattr(kind, "move_to", move_or_stop)


def interrupt():
    raise KeyboardInterrupt


def fork(work):
    """Start a copy of this process, whose kernels are loaded already. Gives its id."""
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    if child := os.fork():
        return child
    status = 1
    try:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"  # its threads are not copied
        work()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def exit_code(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(raw, "SLICE_BYTES", SLICE_BYTES)


@pytest.fixture
def source(tmp_path):
    return write_jsonl(tmp_path / "corpus.jsonl", made_up_texts(60))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def reference(source, tmp_path):
    """The contents of an undisturbed build."""
    build(source, tmp_path / "reference")
    return contents(tmp_path / "reference")


@pytest.fixture
def written(monkeypatch):
    """The files of the tasks that have really run."""
    paths, remember = [], Staging.remember

    def spy(stage, task, result):
        paths.append(result.file and result.file.path)
        return remember(stage, task, result)

    monkeypatch.setattr(Staging, "remember", spy)
    return paths


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the program in this process, and gives its exit code, stdout and stderr."""

    def run(*words):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["corpusforge", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or 0, *capsys.readouterr()

    return run
