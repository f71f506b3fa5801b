"""The collator keeps every token and column, and keeps packed documents apart."""

import numpy as np
import pyarrow as pa
import pytest

from corpusforge import Collator, CorpusforgeError
from tests.building import BPE, UNIGRAM, WORDPIECE
from tests.collating.test_collator import (
    KEPT,
    T5,
    TINY,
    collator_of,
    originals,
    tokenizer_of,
    torch,
    transformers,
)

GPT2 = "openai-community/gpt2"


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("form", [list, np.array, torch.tensor, "arrow"])
def test_any_column_with_numbers_for_each_token_is_padded(form, side):
    def example(length):
        places = range(length)
        return {
            "input_ids": [2000 + n for n in places],
            "depth": [n - 1 for n in places],
            "weights": [n / 4 for n in places],
            "is_code": [n == 0 for n in places],
            "tag_labels": [*places],
            "bbox": [[n, -n] for n in places],
            "features": [0.5] * 5,
        }

    examples = [example(2), example(3)]
    if form == "arrow":
        examples = pa.Table.from_pylist(examples)
    else:
        examples = [{name: form(values) for name, values in row.items()} for row in examples]
    batch = Collator(tokenizer_of(padding_side=side))(examples)
    fillers = {"depth": 0, "weights": 0.0, "is_code": False, "tag_labels": -100, "bbox": [0, 0]}
    for name, filler in fillers.items():
        short = example(2)[name]
        padded = [*short, filler] if side == "right" else [filler, *short]
        torch.testing.assert_close(batch[name], torch.tensor([padded, example(3)[name]]))
    assert batch["features"].shape == (2, 5)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("recipe", ["roberta", "gpt2"])
def test_every_token_stays_where_it_was(recipe, side):
    collate = Collator(tokenizer_of(padding_side=side), recipe)
    ids, mask = [[2000, 2001, 2002, 2003, 2004, 0]] * 20, [[0, 1, 0, 1, 0, 0]] * 20
    batch = collate({"input_ids": ids, "attention_mask": mask, "depth": ids})
    assert originals(batch).tolist() == batch["depth"].tolist() == ids
    assert batch["attention_mask"].tolist() == mask
    assert (batch["labels"][batch["attention_mask"] == 0] == -100).all()

    batch = collate([[0, 2000, 0, 2001, 0]])
    assert originals(batch).tolist() == [[0, 2000, 0, 2001, 0]]
    assert batch["attention_mask"].tolist() == [[0, 1, 1, 1, 0]]


def test_an_instruct_models_end_of_turn_may_also_pad():
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2)
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "pad_token": "<|im_end|>"})
    row = [5, tokenizer.eos_token_id, 6, tokenizer.eos_token_id]
    assert Collator(tokenizer, "gpt2")([row, [5]])["labels"].tolist() == [
        row,
        [5, -100, -100, -100],
    ]


def test_the_examples_labels_say_which_tokens_may_be_targets(caplog):
    examples = [{"input_ids": [2000, 2001, 2002], "labels": [-100, -100, 2002]}] * 9
    for recipe in "roberta", "gpt2":
        assert collator_of(recipe)(examples)["labels"].tolist() == [[-100, -100, 2002]] * 9
    assert not caplog.text
    assert Collator(tokenizer_of())([{"input_ids": [2000], "labels": 1}])["labels"] == 2000
    assert "labels are not their tokens" in caplog.text


def test_only_a_max_length_that_was_given_limits_a_row():
    assert (collator_of()([[2000] * 70_000])["labels"][0, 2**16 :] == 2000).any()
    with pytest.raises(CorpusforgeError, match=r"max_length 8, .* not 9 to 9"):
        Collator(tokenizer_of(), max_length=8)([[2000] * 9])


def test_t5_loses_no_token_of_a_row_that_is_mostly_unknown():
    row = [2, 2, 2, 2, 2, 2, 2, 500] * 71
    batch = collator_of("t5", T5)([row])
    assert sum(int((batch[name] == 500).sum()) for name in ("input_ids", "labels")) == 71


@pytest.mark.parametrize(
    ("recipe", "name", "column", "values"),
    [
        ("roberta", WORDPIECE, "links", [[1], [1, 2, 3]]),
        ("roberta", WORDPIECE, "score", [1.0, None]),
        ("roberta", WORDPIECE, "meta", [{"year": 1}, {"year": 2}]),
        ("roberta", WORDPIECE, "seq_lengths", [[1, 2], [2]]),
        ("diffusion", WORDPIECE, "loss_weights", [[1, 1], [1, 1]]),
        ("t5", T5, "weights", [[1, 1], [1, 1]]),
        ("t5", T5, "seq_lengths", [[1, 1], [2]]),
        ("xlnet", UNIGRAM, "position_ids", [[0, 0], [0, 1]]),
    ],
)
def test_what_cannot_be_passed_on_is_refused_by_name(recipe, name, column, values):
    with pytest.raises(CorpusforgeError, match=column):
        collator_of(recipe, name)({"input_ids": [[2000, 2001]] * 2, column: values})


DOCUMENTS = [[[10, 11, 12, 13, 14, 15], [16, 17]], [[18], [19, 20, 21], [22, 23]]]


@pytest.mark.parametrize("column", ["position_ids", "seq_lengths"])
@pytest.mark.parametrize(
    ("family", "recipe", "name", "is_told", "options"),
    [
        ("llama", "llama", GPT2, False, {}),
        ("gpt2", "gpt2", GPT2, False, {"attn_implementation": "eager"}),
        ("mistral", "gpt2", GPT2, False, {"sliding_window": 2}),
        ("qwen2", "gpt2", GPT2, True, {}),
        ("llama", "mntp", GPT2, True, {}),
        ("bert", "roberta", WORDPIECE, False, {}),
        ("roberta", "roberta", BPE, True, {}),
        ("modernbert", "roberta", WORDPIECE, True, {"local_attention": 2, "pad_token_id": 0}),
    ],
)
def test_a_packed_document_gets_the_logits_that_it_gets_alone(
    family, recipe, name, is_told, options, column
):
    sizes = TINY | {"num_hidden_layers": 2, "num_key_value_heads": 1, "initializer_range": 0.5}
    config = transformers.AutoConfig.for_model(family, vocab_size=32, **sizes, **options)
    auto = transformers.AutoModelForMaskedLM if "bert" in family else None
    model = (auto or transformers.AutoModelForCausalLM).from_config(config).eval()
    corrupt = KEPT | {"kind": "replace"} if auto else KEPT
    masking = {"rate": 1, "settings": {"corrupt": corrupt}} if auto or recipe == "mntp" else {}
    side = "left" if column == "seq_lengths" else "right"
    tokenizer = tokenizer_of(name, padding_side=side)
    collate = Collator(tokenizer, recipe, model=model if is_told else None, **masking)

    def run(examples):
        batch = collate(examples)
        ids, labels = batch.pop("input_ids"), batch.pop("labels")
        is_text = (ids >= 10) & (ids < 32)
        return model(ids * is_text, **batch).logits[is_text], labels[is_text]

    def packed(row):
        positions = [n for document in row for n in range(len(document))]
        values = positions if column == "position_ids" else [*map(len, row)]
        return {"input_ids": [token for document in row for token in document], column: values}

    documents = [document for row in DOCUMENTS for document in row]
    logits, labels = run([*map(packed, DOCUMENTS)])
    alone = torch.cat([run([document])[0] for document in documents])
    torch.testing.assert_close(logits, alone, atol=1e-4, rtol=1e-4)
    firsts = [d[0] if auto else -100 for d in documents]
    assert labels.tolist() == [
        t for f, d in zip(firsts, documents, strict=True) for t in (f, *d[1:])
    ]


def test_a_model_that_cannot_keep_documents_apart_is_refused():
    collate = Collator(tokenizer_of(), model="deberta-v2")
    assert collate([{"input_ids": [5, 6], "position_ids": [3, 7]}])["position_ids"].tolist() == [
        [3, 7]
    ]
    with pytest.raises(CorpusforgeError, match=r"position_ids .* deberta-v2 is not known"):
        collate([{"input_ids": [5, 6], "position_ids": [0, 0]}])
