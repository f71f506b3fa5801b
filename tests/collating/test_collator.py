"""`corpusforge.Collator` takes what the stock collator takes, and gives what it gives."""

import pickle
from functools import cache
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pytest

import corpusforge
from corpusforge import Collator, CorpusforgeError
from corpusforge.marks import SENTENCE
from corpusforge.plugins import Corruption, Lists
from tests.building import BPE, UNIGRAM, WORDPIECE, built, made_up_texts

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

T5 = "google-t5/t5-small"
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
KEPT = {"kind": "mntp", "mask": 0, "random": 0, "keep": 1}


@cache
def tokenizer_of(name=WORDPIECE, **options):
    return transformers.AutoTokenizer.from_pretrained(name, **options)


@cache
def collator_of(recipe="roberta", name=WORDPIECE):
    return Collator(tokenizer_of(name), recipe)


def examples_of(name=WORDPIECE, count=8, **options):
    texts = [made_up_texts(1, 3 + seed % 4, seed)[0] for seed in range(count)]
    return [dict(tokenizer_of(name)(text, **options)) for text in texts]


def originals(batch):
    return torch.where(batch["labels"] == -100, batch["input_ids"], batch["labels"])


def is_same(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[k], other[k]) for k in one)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("padding", [{}, {"padding": "max_length", "max_length": 100}])
def test_but_for_the_masks_a_batch_is_the_stock_one(side, padding):
    tokenizer = tokenizer_of(padding_side=side)
    examples = [
        {**tokenizer(text, "Gulls left.", return_special_tokens_mask=True, **padding), "rank": n}
        for n, text in enumerate(made_up_texts(6, 3))
    ]
    ours = Collator(tokenizer, "bert", pad_to_multiple_of=8)(examples)
    stock = transformers.DataCollatorForLanguageModeling(tokenizer, pad_to_multiple_of=8)(examples)
    assert {k: (v.shape, v.dtype) for k, v in ours.items()} == {
        k: (v.shape, v.dtype) for k, v in stock.items()
    }
    assert torch.equal(originals(ours), originals(stock))
    assert all(torch.equal(ours[k], stock[k]) for k in ("attention_mask", "token_type_ids", "rank"))
    targets = ours["labels"] != -100
    assert torch.equal(
        targets.sum(1), (0.15 * ours["attention_mask"].sum(1).double()).round().long()
    )
    assert not set(ours["labels"][targets].tolist()) & set(tokenizer.all_special_ids)


def test_every_form_of_a_batch_gives_the_same():
    rows = [example["input_ids"] for example in examples_of()]
    table, collate = pa.table({"input_ids": [[1], *rows]}).slice(1), collator_of("bert-wwm")
    padded = tokenizer_of().pad({"input_ids": rows}, return_tensors="pt")
    forms = [
        *([form(row) for row in rows] for form in (tuple, np.array, torch.tensor)),
        [{"input_ids": row, "text": "a text", "labels": row} for row in rows],
        table,
        table.cast(pa.schema({"input_ids": pa.large_list(pa.int32())})),
        pa.concat_tables([table[:3], table[3:]])["input_ids"],
        padded,
        padded["input_ids"],
        padded["input_ids"].numpy(),
    ]
    expected = collate(rows, epoch=0)
    assert [
        n for n, form in enumerate(forms) if not is_same(collate(form, epoch=0), expected)
    ] == []
    assert rows == [example["input_ids"] for example in examples_of()]


@pytest.mark.parametrize("name", [WORDPIECE, BPE, UNIGRAM])
@pytest.mark.parametrize("recipe", ["bert-wwm", "albert", "spanbert"])
def test_words_are_masked_whole(name, recipe):
    words = " ".join(made_up_texts(2)).replace(".", "").replace(",", "").split()
    tokenizer = tokenizer_of(name)
    encoded = tokenizer([" " + word for word in words], add_special_tokens=False)["input_ids"]
    row = [tokenizer.cls_token_id, *(id for ids in encoded for id in ids), tokenizer.sep_token_id]
    batch = collator_of(recipe, name)([row] * 20)
    assert list(batch) == ["input_ids", "labels", "attention_mask"]
    chosen = (batch["labels"][:, 1:-1] != -100).float()
    shares = torch.stack([part.mean(1) for part in chosen.split(list(map(len, encoded)), 1)])
    assert set(shares.unique().tolist()) == {0, 1}
    assert shares[[len(ids) > 1 for ids in encoded]].any()
    assert 0.14 < chosen.mean() < 0.16


def test_the_callers_words_spans_and_special_tokens_are_obeyed():
    row = {"input_ids": [101, *range(2000, 2040), 102]}
    words = {**row, "word_ids": [None, *(n // 2 for n in range(40)), None]}
    for form in [words] * 50, pa.Table.from_pylist([words] * 50):
        chosen = collator_of("bert-wwm")(form)["labels"][:, 1:-1] != -100
        assert torch.equal(chosen[:, ::2], chosen[:, 1::2])

    collate = Collator(tokenizer_of(), {"select": {"shares": {"entity": 1}}})
    chosen = collate([{**row, "entity_spans": [[3, 6], [20, 23]]}] * 5)["labels"] != -100
    assert chosen.nonzero()[:, 1].tolist() == [3, 4, 5, 20, 21, 22] * 5

    batch = collator_of()([{**row, "special_tokens_mask": [1] * 21 + [0] * 21}] * 50)
    assert (batch["labels"][:, :21] == -100).all()
    assert originals(batch).tolist() == [row["input_ids"]] * 50


@pytest.mark.parametrize("recipe", ["bert-wwm-zh", "bert-wwm"])
def test_chinese_words_are_masked_whole(recipe):
    tokenizer = tokenizer_of("google-bert/bert-base-chinese")
    labels = Collator(tokenizer, recipe, rate=0.3)([tokenizer("图书馆今天关门")] * 40)["labels"]
    masked = {"".join(tokenizer.convert_ids_to_tokens(row[row > 0])) for row in labels}
    assert masked == {"图书馆", "今天", "关门"}


def test_random_tokens_follow_the_batchs_frequencies():
    batch = collator_of("spanbert")([[101, *[2000] * 90, *[2001] * 10, 102]] * 50)
    assert set(batch["input_ids"].unique().tolist()) == {101, 102, 103, 2000, 2001}


def test_permuted_rows_of_odd_lengths_suit_xlnet():
    rows = [[*range(100, 100 + length - 2), 3, 2] for length in (7, 12)]
    batch = collator_of("xlnet", UNIGRAM)(rows)
    sees = batch["target_mapping"] @ (1 - batch["perm_mask"])
    assert not (sees * batch["target_mapping"]).any()
    assert batch["perm_mask"][0, :, 7:].all()
    config = transformers.XLNetConfig(vocab_size=200, d_model=8, n_layer=1, n_head=1, d_inner=8)
    assert transformers.XLNetLMHeadModel(config)(**batch).loss.isfinite()


def test_an_end_token_that_also_pads_keeps_its_label():
    tokenizer = tokenizer_of("openai-community/gpt2", pad_token="<|endoftext|>")
    batch = Collator(tokenizer, "gpt2")([[5, 50256], [5, 6, 7, 50256]])
    assert batch["labels"].tolist() == [[5, 50256, -100, -100], [5, 6, 7, 50256]]


@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]
)
def test_masks_are_fresh_in_every_epoch_and_worker_and_follow_the_seed(workers):
    def masks(seed):
        collate = pickle.loads(pickle.dumps(Collator(tokenizer_of(), seed=seed)))
        loader = torch.utils.data.DataLoader(
            examples_of(count=1) * 8, 2, collate_fn=collate, **workers
        )
        return [
            tuple(row.tolist()) for _ in range(2) for batch in loader for row in batch["labels"]
        ]

    first = masks(1)
    assert len({*first, *masks(2)}) == 32
    assert first == masks(1)


def test_the_stock_trainer_takes_it_with_a_datasets_table(tmp_path):
    datasets = pytest.importorskip("datasets")
    table = datasets.Dataset.from_dict({"text": made_up_texts(1, 4) * 4})
    table = table.map(lambda rows: tokenizer_of()(rows["text"]), batched=True, new_fingerprint="a")
    model, seen = transformers.BertForMaskedLM(transformers.BertConfig(**TINY)), []
    model.register_forward_pre_hook(lambda _, __, kw: seen.extend(kw["labels"]), with_kwargs=True)
    arguments = transformers.TrainingArguments(
        tmp_path, num_train_epochs=2, per_device_train_batch_size=2, use_cpu=True, report_to=[]
    )
    trainer = transformers.Trainer(model, arguments, collator_of("spanbert"), table)
    assert 0 < trainer.train().training_loss < 20
    assert len({tuple(row.tolist()) for row in seen}) == 8
    assert (tmp_path / "checkpoint-4/tokenizer.json").is_file()


@pytest.mark.parametrize("recipe", ["t5", "ul2"])
def test_sentinels_and_their_spans_give_the_row_back(recipe):
    tokenizer, examples = tokenizer_of(T5), [*examples_of(T5), tokenizer_of(T5)("")]
    settings = {"corrupt.denoisers": [{"rate": 0.5, "mean_span": 8}]} if recipe == "ul2" else {}
    collate = Collator(tokenizer, recipe, settings=settings)
    batch = collate(tokenizer.pad(examples), epoch=0)
    assert is_same(batch, collate(examples, epoch=0))
    for example, inputs, labels in zip(
        examples[:-1], *itemgetter("input_ids", "labels")(batch), strict=False
    ):
        spans = {}
        for id in labels[labels > 1].tolist():
            spans.setdefault(id, []) if id >= 32000 else spans[min(spans)].append(id)
        assert spans
        row = [token for id in inputs[inputs > 0].tolist() for token in spans.get(id, [id])]
        assert row == example["input_ids"]
    config = transformers.T5Config(d_model=8, d_ff=8, num_layers=1, decoder_start_token_id=0)
    assert transformers.T5ForConditionalGeneration(config)(**batch).loss.isfinite()
    with pytest.raises(CorpusforgeError, match="rows need 1 to"):
        collate([[5] * 2000])


def test_rate_is_t5s_share_of_noise_and_what_a_collator_cannot_do_is_refused():
    batch = Collator(tokenizer_of(T5), "t5", rate=0.5, max_length=64)([[500] * 60])
    assert (batch["labels"] == 500).sum() == 30
    with pytest.raises(CorpusforgeError, match="leave rate out"):
        Collator(tokenizer_of(T5), "ul2", rate=0.5)
    with pytest.raises(CorpusforgeError, match="fill in the middle"):
        Collator(tokenizer_of(T5), "fim")


def test_barred_tokens_keep_their_ids_in_the_target_of_a_prefix_lm():
    collate = Collator(tokenizer_of(T5), "ul2", settings={"corrupt.denoisers": [{"rate": 0.5}]})
    batch = collate([{"input_ids": [500, 501, 502], "special_tokens_mask": [1, 0, 1]}])
    assert [*batch["input_ids"][0, :-1], *batch["labels"][0, :-1]] == [500, 501, 502]


@pytest.mark.parametrize("side", ["right", "left"])
def test_under_mntp_a_decoder_looks_ahead_and_not_at_padding(side):
    tokenizer = tokenizer_of("openai-community/gpt2", padding_side=side)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=50257, **TINY))
    collate = Collator(tokenizer, "mntp", model=model, rate=1, settings={"corrupt": KEPT})
    batch = collate([[5, 6, 7], [5, 6, 8], [5, 6, 7, 8, 9]])
    assert batch["labels"][2].tolist() == [-100, 6, 7, 8, 9]
    logits = model(**batch).logits[:, slice(3) if side == "right" else slice(2, 5)]
    assert not torch.allclose(logits[0, 0], logits[1, 0])
    assert torch.allclose(logits[0], model(**collate([[5, 6, 7]])).logits[0], atol=1e-6)


def test_trainer_weighs_the_loss_of_diffusion(tmp_path):
    collate, examples = Collator(tokenizer_of(), "diffusion"), examples_of()
    batch = collate(examples, epoch=0)
    assert torch.equal(batch["input_ids"] == 103, batch["labels"] != -100)
    model = transformers.BertForMaskedLM(transformers.BertConfig(**TINY)).eval()
    logits = model(batch["input_ids"], batch["attention_mask"]).logits
    expected = corpusforge.weighted_loss(logits, batch["labels"], batch["loss_weights"])
    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, report_to=[])
    trainer = transformers.Trainer(model, arguments, collate, callbacks=[collate.callback])
    assert trainer.evaluate(examples)["eval_loss"] == pytest.approx(expected.item(), rel=1e-4)


def test_rows_with_nothing_to_mask_have_no_target():
    batch = collator_of("spanbert")([[], [101, 102], [101, 100, 102]])
    assert (batch["labels"] == -100).all()
    assert batch["attention_mask"].sum(1).tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    ("recipe", "examples", "message"),
    [
        ("roberta", [{"text": "The tide rose."}], "tokenise them first"),
        ("roberta", [{}], "no input_ids: tokenise"),  # as after Trainer has removed the text
        ("roberta", ["The tide rose."], "flat list of whole numbers"),
        ("roberta", [], "one or more examples"),
        ("roberta", [[[101, 5]]], "flat list of whole numbers"),
        ("roberta", [[101, -1]], "flat list of whole numbers"),
        ("roberta", [np.array([101, -1])], "ids below 30,522"),
        ("roberta", [[101, 40000]], "ids below 30,522"),
        ("roberta", [{"input_ids": [5, 6], "attention_mask": [1]}], "one value for each"),
        ("ernie", [[101, 2000]], "remove_unused_columns=False"),
        ("ernie", [{"input_ids": [5], "phrase_spans": [[0, 9]]}], "count tokens"),
        ("elmo", [[5]], "need a build"),
    ],
)
def test_mistakes_are_named(recipe, examples, message):
    with pytest.raises(CorpusforgeError, match=message):
        collator_of(recipe)(examples)


def test_the_rows_of_a_folder_are_not_masked_twice():
    with pytest.raises(CorpusforgeError, match="masked already"):
        collator_of()([corpusforge.load(built("bert"))[0]])


def test_swapped_arguments_are_named():
    with pytest.raises(CorpusforgeError, match="order of the arguments"):
        Collator("bert-wwm", tokenizer_of())


def test_a_token_added_later_is_a_word_of_its_own():
    tokenizer = transformers.AutoTokenizer.from_pretrained(WORDPIECE)
    collate = Collator(tokenizer, "bert-wwm", rate=0.2, seed=0)
    tokenizer.add_tokens(["apixaban"])
    labels = collate([tokenizer("She takes apixaban")] * 40)["labels"]
    assert {tokenizer.decode(row[row > 0]) for row in labels} == {"she", "takes", "apixaban"}


def test_words_in_another_script_without_spaces_need_a_segmenter(caplog):
    name = "FacebookAI/xlm-roberta-base"
    Collator(tokenizer_of(name), "bert-wwm")([tokenizer_of(name)("ห้องสมุดปิดวันนี้")])
    assert "text.segmenter" in caplog.text


class FirstOfEachSentence(Corruption):
    def apply(self, rows, tokens, draw):
        positions = np.flatnonzero(rows["marks"].values & SENTENCE)
        offsets, ids = np.array([0, len(positions)]), rows["input_ids"].values[positions]
        return {"target_positions": Lists(positions, offsets), "target_ids": Lists(ids, offsets)}


@pytest.mark.parametrize("name", [WORDPIECE, BPE, UNIGRAM])
def test_a_plugin_gets_sentence_marks(name):
    tokenizer = tokenizer_of(name)
    collate = Collator(tokenizer, settings={"corrupt.kind": f"{__name__}:FirstOfEachSentence"})
    [labels] = collate([tokenizer("One met Mr. Lee at 3.50 today. Two sat! Three flew.", "Four")])[
        "labels"
    ]
    firsts = [tokenizer.decode(token).strip().lower() for token in labels[labels > 0]]
    assert firsts == ["one", "two", "three", "four"]
