"""A folder keeps its whole tokenizer, and a model with another one is refused."""

import json

import pytest
import tokenizers

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.export.export import export
from corpusforge.text.buffers import Texts
from corpusforge.text.tokenizer import Tokenizer
from tests.building import BPE, WORDPIECE, built
from tests.seams.families import CHAT, TEXTS, byte_level, folder_of, library_of, save, templated
from tests.seams.test_one_frame import build, saved_run, stop_ids, transformers
from tests.text.families import trained
from tests.trainers.support import tiny_model, train_briefly

AUTO = transformers.AutoTokenizer.from_pretrained
SMOL = "HuggingFaceTB/SmolLM2-135M"
MESSAGES = [{"role": "user", "content": "The tide?"}]
PLAIN = dict.fromkeys(["lstrip", "rstrip", "normalized", "single_word", "special"], False)


def chat_of(place):
    return AUTO(place).apply_chat_template(MESSAGES, tokenize=False)


def gpt2s():
    library = byte_level("<|endoftext|>", "<stop>")
    library.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    library.add_tokens(["<cell>"])
    return library


def decoder_of(*tokens):
    size = gpt2s().get_vocab_size()
    return {str(size + n): PLAIN | token for n, token in tokens}


@pytest.mark.parametrize(
    "files",
    [
        {
            "tokenizer_config": {
                "added_tokens_decoder": decoder_of(
                    (-1, {"content": "<cell>"}), (0, {"content": "<tool_call>"})
                )
            }
        },
        {
            "tokenizer_config": {
                "added_tokens_decoder": decoder_of((-1, {"content": "<cell>", "lstrip": True}))
            }
        },
        {"added_tokens": {"<tool_call>": gpt2s().get_vocab_size()}},
        {"tokenizer_config": {"add_prefix_space": True}},
        {"tokenizer_config": {"eos_token": "<stop>"}},
        {"special_tokens_map": {"eos_token": {"content": "<stop>"}}},
        {"tokenizer_config": {"pad_token": "<new>", "eos_token": "<newer>"}},
        {"tokenizer_config": {"additional_special_tokens": ["<a>", "<b>"], "pad_token": "<c>"}},
    ],
)
def test_a_config_is_followed_as_transformers_follows_it(files, tmp_path):
    save(tmp_path, gpt2s())
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))

    ours, theirs, text = Tokenizer.load(str(tmp_path)), AUTO(tmp_path), "The <tool_call> <cell>."

    assert ours.ids == theirs.get_vocab()
    assert ours.encode(Texts.from_strings([text])).ids.tolist() == theirs(text).input_ids
    assert ours.vocabulary.roles["end"] == theirs.eos_token_id


@pytest.mark.parametrize(("template", "adds"), [("$A", True), ("<s> $A", False)])
def test_add_bos_token_is_followed(template, adds, tmp_path):
    library = templated(byte_level("<s>", "</s>"), template)
    save(tmp_path, library, bos_token="<s>", add_bos_token=adds)

    first = build("llama", TEXTS, tmp_path / "first", tokenizer=tmp_path)

    for place in tmp_path, first:
        assert ("start" in Tokenizer.load(str(place)).vocabulary.roles) == adds
        assert (AUTO(first)("The").input_ids[0] == 0) == adds


@pytest.mark.parametrize(
    "config", [{}, {"legacy": False}, {"legacy": True}, {"legacy": True, "add_prefix_space": False}]
)
def test_llamas_class_puts_spaces_where_transformers_does(config, tmp_path):
    save(tmp_path, trained("llama 2"), tokenizer_class="LlamaTokenizer", **config)
    texts = ["the tide", "  the tide", "the<new>the <new> the"]

    ours, theirs = Tokenizer.load(str(tmp_path)), AUTO(tmp_path)
    for text in texts:
        ids = ours.encode(Texts.from_strings([text])).ids.tolist()
        assert ids == theirs.encode(text, add_special_tokens=False)


def test_a_space_that_t5_puts_before_every_word_stays(tmp_path):
    AUTO("google-t5/t5-small", add_prefix_space=False).save_pretrained(tmp_path)

    ids = Tokenizer.load(str(tmp_path)).encode(Texts.from_strings(["Hello world"])).ids
    assert ids.tolist() == AUTO(tmp_path)("Hello world").input_ids[:-1]


def test_an_export_does_not_cut_ordinary_tokens_with_a_role_out_of_the_text(tmp_path):
    library, text = gpt2s(), "the_tide!! the!"
    config = {"pad_token": "h", "mask_token": "e", "use_auth_token": "hf_secret"}
    data = build(
        "gpt2", TEXTS, tmp_path / "data", tokenizer=save(tmp_path / "a", library, **config)
    )
    export(data, tmp_path / "out", "olmo")

    assert AUTO(tmp_path / "out")(text).input_ids == library.encode(text).ids
    assert not any("secret" in file.read_text() for file in tmp_path.glob("[do]*/*.json"))


@pytest.mark.parametrize("entry", [(-1, {"content": "<renamed>"}), (5, {"content": "<cell>"})])
def test_a_config_with_other_ids_is_refused(entry, tmp_path):
    save(tmp_path, gpt2s(), added_tokens_decoder=decoder_of(entry))

    with pytest.raises(CorpusforgeError, match=r"contradicts itself: tokenizer_config\.json gives"):
        Tokenizer.load(str(tmp_path))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"spiece.model": ""}, "no config.json or tokenizer_config.json"),
        (
            {"tokenizer_config.json": '{"tokenizer_class": "ByT5Tokenizer"}'},
            "ByT5Tokenizer has no fast",
        ),
    ],
)
def test_a_folder_without_a_tokenizer_file_is_refused_with_the_cause(files, cause, tmp_path):
    for name, content in files.items():
        (tmp_path / name).write_text(content)

    with pytest.raises(CorpusforgeError, match=cause):
        Tokenizer.load(str(tmp_path))


@pytest.mark.parametrize("form", ["config", "jinja", "object"])
def test_the_chat_template_outlasts_every_step(form, tmp_path):
    config = {"eos_token": "<|im_end|>", "chat_template": CHAT if form == "config" else None}
    own = save(tmp_path / "own", library_of("instruct"), name_or_path="/home/secret", **config)
    if form != "config":
        (own / "chat_template.jinja").write_text(CHAT)
    build("gpt2", TEXTS, tmp_path / "first", tokenizer=AUTO(own) if form == "object" else own)
    corpusforge.build("llama", tmp_path / "first", tmp_path / "data", max_length=256)
    export(tmp_path / "data", tmp_path / "mds", "mds")

    for place in (
        tmp_path / "data",
        tmp_path / "mds",
        saved_run(tmp_path / "data", tmp_path / "run"),
    ):
        assert chat_of(place) == chat_of(own) == "<|im_start|>The tide?<|im_end|>"
        assert AUTO(place).eos_token == "<|endoftext|>"
        assert "secret" not in (place / "tokenizer_config.json").read_text()


@pytest.mark.parametrize(("name", "is_named"), [(SMOL, True), (f"{SMOL}-Instruct", False)])
def test_nanotron_gets_a_name_that_gives_the_end_token(name, is_named, tmp_path):
    export(built("llama", documents=5, tokenizer=name), tmp_path / "out", "datatrove")

    named = (tmp_path / "out/train/00000.ds.metadata").read_text().partition("|")[0]
    assert AUTO(named).eos_token == "<|endoftext|>" and (named == name) == is_named


def model_with(family, folder, kind="llama", loader=transformers.AutoModelForCausalLM, **fields):
    """A tiny model that lies with its family's tokenizer, to which it has added a token."""
    tokenizer = AUTO(folder_of(family))
    tokenizer.add_tokens(["apixaban"])
    tiny_model(kind, loader, vocab_size=len(tokenizer), **fields).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_a_continued_chat_model_stops_at_documents_and_turns(tmp_path):
    start, library = (
        model_with("instruct", tmp_path / "model", eos_token_id=2),
        library_of("instruct"),
    )
    data = build(
        "llama", TEXTS, tmp_path / "data", tokenizer=f"{folder_of('instruct')}/tokenizer.json"
    )

    train_briefly(data, run := tmp_path / "run", {"steps": 1}, start=start)

    assert list(map(library.id_to_token, stop_ids(run))) == ["<|endoftext|>", "<|im_end|>"]
    assert chat_of(run) == chat_of(start) and AUTO(run).get_vocab() == AUTO(start).get_vocab()
    assert AUTO(run).tokenize("1999\n\n1.") == library.encode("1999\n\n1.").tokens


def test_a_continued_roberta_keeps_its_class(tmp_path):
    start, words = tmp_path / "model", ["Anna", "lives", "in", "London"]
    tiny_model("roberta", vocab_size=50265, pad_token_id=1).save_pretrained(start)
    AUTO(BPE).save_pretrained(start)

    train_briefly(built("roberta", documents=5), run := tmp_path / "run", {"steps": 1}, start=start)

    ours, theirs = (AUTO(place, add_prefix_space=True) for place in (run, BPE))
    assert ours(words, is_split_into_words=True) == theirs(words, is_split_into_words=True)


def test_a_continued_embedding_model_keeps_the_token_that_it_pools(tmp_path):
    start = model_with("instruct", tmp_path / "model")
    save(start, templated(AUTO(start).backend_tokenizer, "$A <|endoftext|>"))
    (start / "modules.json").write_text("[]")
    data = build("llama", TEXTS, tmp_path / "data", tokenizer=start)

    train_briefly(data, run := tmp_path / "run", {"steps": 1}, start=start)

    assert AUTO(run)("The").input_ids == AUTO(start)("The").input_ids
    assert AUTO(run)("The").input_ids[-1] == 0


def test_a_continued_sentence_transformer_keeps_its_modules(tmp_path):
    start = model_with("encoder", tmp_path / "model", "bert", transformers.AutoModel)
    modules = [{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Dense"}, {"path": "../data"}]
    kept = {"modules.json": json.dumps(modules), "sentence_bert_config.json": "{}"}
    kept |= {"1_Pooling/config.json": "{}", "2_Dense/model.safetensors": "weights"}
    stale = ["onnx/model.onnx", "pytorch_model.bin", "README.md"]
    for name, content in (kept | dict.fromkeys(stale, "")).items():
        (start / name).parent.mkdir(exist_ok=True)
        (start / name).write_text(content)
    data = build("roberta", TEXTS, tmp_path / "data", model=start, max_length=64)

    train_briefly(data, run := tmp_path / "run", {"steps": 1}, start=start)

    assert {name: (run / name).read_text() for name in kept} == kept
    assert not any((run / name).exists() for name in stale)


def test_a_model_of_another_vocabulary_is_refused_at_every_door(tmp_path):
    name = model_with("decoder", tmp_path / "model")
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    data = build("llama", TEXTS, tmp_path / "data", tokenizer=folder_of("instruct"))
    doors = [
        lambda: corpusforge.load(data, model=name),
        lambda: corpusforge.load(data).set_model(model),
        lambda: corpusforge.Loader(data, 2, model=model.config),
        lambda: corpusforge.Collator(folder_of("instruct"), "llama", model=model),
        lambda: build("llama", TEXTS, tmp_path / "b", model=name, tokenizer=folder_of("instruct")),
        lambda: train_briefly(data, tmp_path / "run", start=name),
    ]
    for door in doors:
        with pytest.raises(CorpusforgeError, match=r"different vocabularies \(id 0 is "):
            door()

    own = build("fim", TEXTS, tmp_path / "own", tokenizer=name)  # with three more tokens
    assert len(corpusforge.load(own, model=model))
    model.config.vocab_size = 1000  # a new model in that shape, for another tokenizer
    assert len(corpusforge.load(data, model=model.config))


def test_cased_rows_are_not_for_an_uncased_model():
    with pytest.raises(CorpusforgeError, match="different vocabularies"):
        corpusforge.Loader(built("spanbert"), 2, model=WORDPIECE)


def test_the_collator_reads_padding_and_positions_as_the_stock_one_does():
    tokenizer = AUTO("openai-community/gpt2", pad_token="<|endoftext|>")
    collate, end = corpusforge.Collator(tokenizer, "gpt2", return_tensors="np"), 50256

    padded = collate(
        [{"input_ids": [64, 275, end, end, end]}, {"input_ids": [end, 64, 65, 66, end]}]
    )
    assert padded["labels"].tolist() == [[64, 275, end, -100, -100], [end, 64, 65, 66, end]]
    shared = collate([{"input_ids": [5, 6, 7, 8], "position_ids": [0, 1, 1, 2]}])
    assert shared["position_ids"].tolist() == [[0, 1, 1, 2]]
    tokenizer.padding_side = "left"
    assert collate([[5, 6], [7]])["input_ids"].tolist() == [[5, 6], [end, 7]]
