"""Roles, kept markers, and the tokens that only look special. The library's ids are the truth."""

import json
import pickle

import pytest
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

from corpusforge.errors import CorpusforgeError
from corpusforge.recipes.files import load_recipe
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.markers import count_markers
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer, parse_tokenizer

BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]
CHAT = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEXT = "Stop! Use snake_case now!!\nZyxel 🦜 <0x0A> $5"


def numbered(tokens):
    return {token: index for index, token in enumerate(tokens)}


def byte_level(*specials):
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "!!", "Ġn", "ĊĊ"]
    merges = [("!", "!"), ("Ġ", "n"), ("Ċ", "Ċ")]
    library = tokenizers.Tokenizer(models.BPE(numbered(pieces), merges))
    library.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    library.add_special_tokens(list(specials))
    return library


def with_byte_fallback(*specials):
    pieces = numbered(["<unk>", "<s>", "</s>", *BYTE_PIECES, *"▁aenost$"])
    library = tokenizers.Tokenizer(models.BPE(pieces, [], unk_token="<unk>", byte_fallback=True))
    library.normalizer = normalizers.Replace(" ", "▁")
    library.add_special_tokens(["<unk>", "<s>", "</s>", *specials])
    return library


WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "The", "broke", "."]


def wordpiece():
    library = tokenizers.Tokenizer(models.WordPiece(numbered(WORDS), unk_token="[UNK]"))
    library.normalizer = normalizers.BertNormalizer(lowercase=True)
    library.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    library.add_special_tokens(WORDS[:5])
    return library


def ours(library, kept=(), **roles):
    return parse_tokenizer("made", library.to_str(), roles, kept)


def ids_of(tokenizer, text):
    return Encoder(tokenizer, Text()).encode(Texts.from_strings([text])).ids.tolist()


def saved(folder, library, **config):
    library.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return str(folder)


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("roles", [{"pad": "!"}, {"mask": "_"}, {"pad": "!!", "mask": "Ċ"}])
def test_text_keeps_an_ordinary_token_that_pads_or_masks(roles, declared):
    tokenizer = ours(byte_level(*CHAT, *(roles.values() if declared else ())), **roles)

    tokenizer.require([*roles, "end"])

    assert ids_of(tokenizer, TEXT) == byte_level().encode(TEXT).ids
    assert not tokenizer.vocabulary.selectable[list(tokenizer.vocabulary.roles.values())].any()


@pytest.mark.parametrize("role", ["cls", "sep", "start", "end"])
def test_an_ordinary_token_cannot_frame_rows(role):
    with pytest.raises(CorpusforgeError, match=rf"'!' is also ordinary text.*tokens\.{role}="):
        ours(byte_level(*CHAT), **{role: "!"}).require([role, "end"])


def test_a_declared_character_frames_rows_where_text_has_another_way_to_write_it():
    library = with_byte_fallback("$")
    tokenizer = ours(library, end="$")

    tokenizer.require(["end"])

    assert ids_of(tokenizer, "$") == [library.token_to_id("<0x24>")]


@pytest.mark.parametrize(
    ("make", "specials"), [(with_byte_fallback, BYTE_PIECES), (byte_level, ["Ċ", "ĊĊ", "Ġ", "$"])]
)
def test_bytes_that_are_declared_special_still_write_the_text(make, specials):
    tokenizer, text = ours(make(*specials)), TEXT + "\n\n"

    ids = ids_of(tokenizer, text)

    assert ids == make().encode(text).ids
    assert tokenizer.vocabulary.selectable[ids].all()


@pytest.mark.parametrize(
    ("added", "winner"), [(["Zyxel", "zyxel", "ZYXEL"], "zyxel"), (["ZYXEL", "Zyxél"], "ZYXEL")]
)
def test_added_tokens_that_normalise_alike_give_one_id(added, winner):
    library = wordpiece()
    library.add_tokens(added)
    expected = [library.token_to_id(token) for token in ("the", winner, "broke", ".")]

    for attempt in range(12):  # each parse draws the library's lot again
        tokenizer = parse_tokenizer(f"attempt {attempt}", library.to_str(), {})
        assert ids_of(tokenizer, "The Zyxel broke.") == expected


def test_added_tokens_that_are_not_special_keep_the_librarys_ids():
    library, text = byte_level(*CHAT), "a<tool_call>b    <|fim_prefix|>"
    library.add_tokens(["<tool_call>", "<|fim_prefix|>", "    "])

    assert ids_of(ours(library), text) == library.encode(text).ids


def template(single, pair=None):
    return processors.TemplateProcessing(single, pair, special_tokens=[("<s>", 1), ("</s>", 2)])


@pytest.mark.parametrize(
    ("processor", "start"),
    [
        (template("<s> $A"), 1),
        (template("</s> $A"), 2),
        (processors.Sequence([processors.ByteLevel(), template("<s> $A")]), 1),
        (template("<s> $A </s>"), None),
        (template("<s> $A </s>", "<s> $A </s> <s>:1 $B:1 </s>:1"), 1),
        (template("<s> $A </s>", "<s> $A </s> </s> $B </s>"), None),
        (template("$A </s>"), None),
        (processors.RobertaProcessing(("</s>", 2), ("<s>", 1)), None),
        (processors.ByteLevel(), None),
    ],
)
def test_the_start_token_is_the_templates_unless_the_recipe_says_otherwise(processor, start):
    library = with_byte_fallback()
    library.post_processor = processor
    off = load_recipe("gpt2", {"text.special_tokens.start": None}).text.special_tokens

    assert ours(library).vocabulary.roles.get("start") == start
    assert ours(library, start="</s>").vocabulary.roles["start"] == 2
    assert "start" not in ours(library, **off).vocabulary.roles


@pytest.mark.parametrize(
    ("specials", "eos_token", "end"),
    [
        (CHAT, "<|im_end|>", "<|endoftext|>"),
        (["<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"], None, "<｜end▁of▁sentence｜>"),
        (["</s>", "<|endoftext|>"], "</s>", "</s>"),
        (["<stop>"], "<stop>", "<stop>"),
        (["<stop>"], {"content": "<stop>"}, "<stop>"),
        (["<|im_end|>"], "<|im_end|>", None),
    ],
)
def test_the_end_token_is_the_documents(specials, eos_token, end, tmp_path):
    library = byte_level(*specials)

    loaded = Tokenizer.load(saved(tmp_path, library, eos_token=eos_token))

    without_config = parse_tokenizer("again", loaded.source, loaded.vocabulary.names)
    for tokenizer in loaded, without_config, pickle.loads(pickle.dumps(loaded)):
        assert tokenizer.vocabulary.roles.get("end") == (end and library.token_to_id(end))


def test_kept_markers_are_tokens_and_the_rest_are_counted():
    library, turn = byte_level(*CHAT), "<|im_start|>user\n[a] <b> <|im<|im_end|>\n" * 5
    texts = Texts.from_strings([turn, "<|endoftext|>", "<|im_end"])
    keeping = ours(library, kept=CHAT[1:])

    assert ids_of(keeping, turn) == library.encode(turn).ids
    assert ids_of(keeping, CHAT[0]) == byte_level().encode(CHAT[0]).ids
    assert not keeping.vocabulary.selectable[library.token_to_id(CHAT[1])]
    assert count_markers(keeping, texts) == {CHAT[0]: 1}
    assert count_markers(ours(library), texts) == {CHAT[0]: 1, CHAT[1]: 5, CHAT[2]: 5}


@pytest.mark.parametrize(("token", "why"), [(CHAT[0], "the end token"), ("<x>", "no special")])
def test_only_a_special_without_a_role_can_be_kept(token, why):
    with pytest.raises(CorpusforgeError, match=why):
        ours(byte_level(*CHAT), kept=[token])


@pytest.mark.parametrize("key", ["do_lower_case", "strip_accents", "tokenize_chinese_chars"])
def test_a_config_that_contradicts_the_file_is_named(key, tmp_path):
    Tokenizer.load(saved(tmp_path, wordpiece(), **{key: True}))

    with pytest.raises(CorpusforgeError, match=f"contradicts itself.*{key}: false"):
        Tokenizer.load(saved(tmp_path, wordpiece(), **{key: False}))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        ("\n<!DOCTYPE html><html>Not found</html>", "web page"),
    ],
)
def test_a_failed_download_is_named(content, cause, tmp_path):
    (tmp_path / "tokenizer.json").write_text(content)

    with pytest.raises(CorpusforgeError, match=cause):
        Tokenizer.load(str(tmp_path))


@pytest.mark.parametrize(("has_config", "cased"), [(True, True), (True, False), (False, True)])
def test_a_bare_vocabulary_is_read(has_config, cased, tmp_path, monkeypatch):
    words = [word for word in WORDS if cased or word != "The"]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    if has_config:
        (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    monkeypatch.delattr("subprocess.run")  # it needs no transformers

    expected = [words.index("The" if cased else "the"), words.index("broke")]
    assert ids_of(Tokenizer.load(str(tmp_path)), "The broke") == expected
    with pytest.raises(CorpusforgeError, match=f"give --tokenizer {tmp_path}$"):
        Tokenizer.load(str(tmp_path / "vocab.txt"))


def test_other_older_files_are_converted_by_transformers(tmp_path):
    library = byte_level("<|endoftext|>")
    library.model.save(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')

    tokenizer = Tokenizer.load(str(tmp_path))
    assert ids_of(tokenizer, "The broke") == library.encode("The broke").ids
    assert "end" in tokenizer.vocabulary.roles and not (tmp_path / "tokenizer.json").exists()
