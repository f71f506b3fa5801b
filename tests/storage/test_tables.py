"""Cached tables are those that would be made, whatever has happened to the cache."""

import numpy as np
import pytest

from corpusforge.storage import tables
from corpusforge.storage.tables import cached_tables
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer
from tests.text import awkward
from tests.text.support import ALBERT, GPT, GPT2, assert_library_ids, published_reference


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CORPUSFORGE_CACHE", str(tmp_path))
    return tmp_path / "tables"


def is_made(key):
    made = []
    found = cached_tables(lambda: made.append(key) or {"a": np.arange(key), "b": np.eye(2)}, key)
    assert (found["a"].tolist(), found["b"].tolist()) == (list(range(key)), [[1, 0], [0, 1]])
    return bool(made)


def test_tables_are_made_once_for_each_key_and_release(folder, monkeypatch):
    assert [is_made(3), is_made(4), is_made(3)] == [True, True, False]
    monkeypatch.setattr(tables, "_release", lambda: "next")
    assert [is_made(3), is_made(3)] == [True, False]


def test_a_damaged_file_is_made_again(folder):
    is_made(4)
    [other] = folder.iterdir()
    is_made(3)
    [file] = set(folder.iterdir()) - {other}
    whole = file.read_bytes()
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(0, len(whole), 7)]

    for content in b"", whole[:-1], whole + b"\0", other.read_bytes(), *flipped:
        file.write_bytes(content)
        assert [is_made(3), is_made(3)] == [True, False]


def test_a_folder_that_cannot_be_written_does_no_harm(folder):
    folder.write_text("a file in its place, which stops even root")
    assert [is_made(3), is_made(3)] == [True, True]


def test_the_files_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setattr(tables, "_MOST_BYTES", 3 * tables._LEAST_COUNTED)
    folder.mkdir()
    (folder / "results.csv").write_text("the user's own, in a folder that has the same name")

    assert all(map(is_made, range(10)))

    assert (folder / "results.csv").exists()
    assert len(list(folder.iterdir())) == 1 + 3


@pytest.mark.parametrize("name", [GPT2, GPT, ALBERT])
def test_a_tokenizer_from_the_cache_is_the_same(name, folder):
    library, strings = published_reference(name), awkward.every_character_at_a_cut()
    first = Tokenizer(name, library.to_str())
    Encoder(first, Text())
    assert any(folder.iterdir())

    second = Tokenizer(name, library.to_str())
    documents = Encoder(second, Text()).encode(Texts.from_strings(strings))

    assert first.file == second.file == library.to_str().encode()
    assert_library_ids(documents, strings, library)
