import zipfile

import pytest

from corpusforge.text.tokenizer import Tokenizer
from corpusforge.units.resources import read_list
from corpusforge.units.terms import terms_in
from tests.sources.helpers import read, refusal, write

TEXT = "Café, it’s €5."
MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"]


def saved(text, encoding):
    return ("\ufeff" + text.replace("\n", "\r\n")).encode(encoding)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.TXT", f"{TEXT}\n"),
        ("sheet.txt", f'id\ttext\t\n1\t"{TEXT}"\t\n\t\t\n'),
        ("a.CSV", f"sep=;\nid;text\n1;{TEXT}\n;\n"),
        ("a.jsonl", f'{{"text": "{TEXT}"}}\n'),
        ("a.json", f'[\n{{"text": "{TEXT}"}}\n]\n'),
    ],
)
def test_a_byte_order_mark_declares_the_encoding_of_its_own_file(tmp_path, name, content):
    for encoding in MARKED:
        write(tmp_path / encoding / name, saved(content, encoding))
    assert read(tmp_path) == [TEXT] * 4
    write(tmp_path / name, content.encode("cp1252"))
    assert read(tmp_path, encoding="cp1252") == [TEXT] * 5


@pytest.mark.parametrize("format", ["auto", "text"])
def test_the_files_of_windows_itself_are_no_documents(tmp_path, format):
    write(tmp_path / "a.txt", TEXT)
    write(tmp_path / "desktop.ini", saved("[.ShellClassInfo]\nIconIndex=3\n", "utf-16-le"))
    write(tmp_path / "Thumbs.db", b"\xd0\xcf\x11\xe0" + bytes(9000))
    for name in "~$a.txt", "a.txt:Zone.Identifier", "$RECYCLE.BIN/S-1/deleted.txt":
        write(tmp_path / name, "Not a part of the corpus.")
    assert read(tmp_path, format=format) == [TEXT]


def test_backslashes_part_the_folders_of_a_zip(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "A.ZIP", "w") as zipped:
        zipped.writestr("set\\train\\", "")
        zipped.writestr("set\\train\\a.txt", TEXT)
        zipped.writestr("set\\train\\.git\\b.txt", "Hidden.")
        zipped.writestr("set\\test\\a.txt", "Held out.")
    assert "several splits" in refusal(path)
    assert read(f"zip://set/train::{path}") == [TEXT]


@pytest.mark.parametrize("encoding", MARKED[:2])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", 'Café\nRome, Ohio\n"Big" Al\n'),
        ("a.txt", 'Café\t3\n"Rome, Ohio"\t2\n"""Big"" Al"\t1\n\t\n'),
        ("a.csv", 'Café\n"Rome, Ohio"\n"""Big"" Al"\n'),
        ("a.csv", 'Café,3\n"Rome, Ohio",2\n"""Big"" Al",1\n,\n'),
        ("A.CSV", 'Café;3\nRome, Ohio;2\n"""Big"" Al";1\n'),
    ],
)
def test_a_term_list_survives_a_spreadsheet(tmp_path, name, content, encoding):
    path = write(tmp_path / name, saved(content, encoding))
    assert terms_in(read_list(str(path), "text.entities")) == ["Café", "Rome, Ohio", '"Big" Al']


@pytest.mark.parametrize("encoding", MARKED[:2])
def test_tokenizer_files_keep_their_ids(tmp_path, encoding):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "Tide", "é"]
    write(tmp_path / "old" / "vocab.txt", saved("\n".join(tokens), encoding))
    old = Tokenizer.load(str(tmp_path / "old"))
    write(tmp_path / "tokenizer.json", saved(old.source, encoding))
    write(tmp_path / "tokenizer_config.json", saved('{"model_max_length": 9}\n', encoding))
    new = Tokenizer.load(str(tmp_path))
    assert old.ids == new.ids == {token: index for index, token in enumerate(tokens)}
    assert new.normalize("Tide") == "Tide" and new.config["model_max_length"] == 9
