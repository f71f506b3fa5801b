"""`evaluate mlm`, against plain loops over the stored rows."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

import corpusforge
from corpusforge.trainers.tasks.evaluation import evaluate
from tests.building import built, shard_rows, term_lists
from tests.tasks.support import pretrained
from tests.trainers.support import dataset, tiny_model

RELEASED = "google/bert_uncased_L-2_H-128_A-2"


def true_ids(row):
    ids = np.array(row["input_ids"])
    ids[row["target_positions"]] = row["target_ids"]
    return ids


@torch.no_grad()
def plain_scores(model, examples, shift=0):
    """The loss and accuracy of (inputs, positions, ids), each run alone with no padding."""
    logits, labels = [], []
    for inputs, positions, ids in examples:
        output = model(**{name: torch.tensor([list(own)]) for name, own in inputs.items()})
        logits.append(output.logits[0, [position - shift for position in positions]])
        labels += ids
    logits, labels = torch.cat(logits), torch.tensor(labels)
    hits = (logits.argmax(-1) == labels).double()
    return pytest.approx((cross_entropy(logits, labels).item(), hits.mean().item()), abs=1e-4)


def stored(rows, with_types=False):
    for row in rows:
        types = np.repeat(row["segment_types"], row["segment_lengths"]).tolist()
        inputs = {"input_ids": row["input_ids"]} | ({"token_type_ids": types} if with_types else {})
        yield inputs, row["target_positions"], row["target_ids"]


def test_a_released_model_scores_as_in_a_plain_loop():
    folder = built("bert", "en-wiki", 30, max_length=64)
    results, predictions = outcome = evaluate("mlm", RELEASED, folder, limit=24)
    assert repr(outcome) == f"Outcome(results={results}, predictions=<48 of them>)"
    rows = shard_rows(folder, "validation")[:24]
    model = AutoModelForMaskedLM.from_pretrained(RELEASED)
    assert (results["loss"], results["accuracy"]) == plain_scores(model, stored(rows, True))
    assert results["loss"] < results["word_loss"] < 7
    assert "entity_loss" not in results

    words = [own for own in predictions if own["unit"] == "word"]
    examples = [inputs for inputs, _, _ in stored(rows, True)]
    for inputs, row, own in zip(examples, rows, words, strict=True):
        inputs["input_ids"] = true_ids(row)
        inputs["input_ids"][own["positions"]] = 103
    hidden = zip(
        examples, *([own[key] for own in words] for key in ("positions", "ids")), strict=True
    )
    assert (results["word_loss"], results["word_accuracy"]) == plain_scores(model, hidden)


def test_phrases_and_entities_are_hidden_whole_whatever_the_recipe_masks():
    folder = built("roberta", tokenizer=RELEASED, settings=term_lists())
    results, predictions = evaluate("mlm", RELEASED, folder)
    spell = AutoTokenizer.from_pretrained(RELEASED).decode
    for unit, terms in ("entity", ["lake tarn"]), ("phrase", ["old stone bridge", "of the"]):
        own = [row for row in predictions if row["unit"] == unit]
        assert results[f"{unit}_targets"] == sum(len(row["ids"]) for row in own) > 10
        for text in (spell(row["ids"]) for row in own):
            for term in terms:
                text = text.replace(term, "")
            assert not text.strip()


def test_the_masks_of_units_do_not_follow_the_folder_s_select_and_limit_keeps_them():
    low = dataset("roberta", settings={"select.rate": 0.1})
    high = dataset("roberta", settings={"select.rate": 0.4, "select.weights.frequency": -1})
    run = pretrained("roberta")
    (first, everything), (second, _) = evaluate("mlm", run, low), evaluate("mlm", run, high)
    assert first["word_loss"] == second["word_loss"]
    assert first["masks"] != second["masks"]
    assert first["masks"] == evaluate("mlm", pretrained("bert"), low).results["masks"]
    few = evaluate("mlm", run, low, limit=3).predictions
    assert [own["positions"] for own in few] == [own["positions"] for own in everything[:6]]


@pytest.mark.parametrize("recipe", ["albert", "spanbert", "ernie2", "diffusion", "electra", "mntp"])
def test_a_run_of_any_masked_recipe_is_scored(recipe):
    run, folder = pretrained(recipe) / ("generator" * (recipe == "electra")), dataset(recipe)
    results, _ = evaluate("mlm", run, folder)
    rows = [row for row in shard_rows(folder, "validation") if row["target_ids"]]
    assert results["targets"] == sum(len(row["target_ids"]) for row in rows)
    if recipe in ("albert", "spanbert", "electra"):  # the others keep documents apart
        model = AutoModelForMaskedLM.from_pretrained(run)
        assert (results["loss"], results["accuracy"]) == plain_scores(model, stored(rows, True))


@pytest.mark.parametrize(
    ("kind", "recipe"),
    [*((kind, "roberta") for kind in ("mpnet", "deberta-v2", "modernbert")), ("llama", "mntp")],
)
def test_any_architecture_is_scored_with_no_tokenizer_beside_it(kind, recipe, tmp_path):
    folder = dataset(
        recipe, settings={"rows": {"kind": "packed_sentences", "cross_documents": False}}
    )
    loader, shift = (AutoModelForCausalLM, 1) if recipe == "mntp" else (AutoModelForMaskedLM, 0)
    model = tiny_model(kind, loader, **({"is_causal": False} if shift else {}))
    model.save_pretrained(tmp_path)
    results, _ = evaluate("mlm", tmp_path, folder)
    rows = stored(shard_rows(folder, "validation"))
    assert (results["loss"], results["accuracy"]) == plain_scores(model, rows, shift)


@pytest.mark.parametrize(
    ("model", "folder", "options", "message"),
    [
        (lambda: pretrained("gpt2"), lambda: dataset("bert"), {}, "cannot fill the masks"),
        (lambda: pretrained("electra"), lambda: dataset("bert"), {}, "the generator"),
        (lambda: tiny_model("bert"), lambda: built("bert"), {}, "save_pretrained"),
        (lambda: RELEASED, lambda: built("roberta"), {}, "different vocabularies"),
        (lambda: RELEASED, lambda: built("bert", max_length=600), {}, "has 512 positions"),
        (lambda: RELEASED, lambda: dataset("gpt2"), {}, "has no masked rows"),
        (lambda: RELEASED, lambda: built("bert", validation=0), {}, "with --validation 0.1"),
        (lambda: RELEASED, lambda: built("bert"), {"max_length": 9}, "the folder decides"),
    ],
)
def test_what_cannot_be_scored_is_refused(model, folder, options, message):
    with pytest.raises(corpusforge.CorpusforgeError, match=message):
        evaluate("mlm", model(), folder(), **options)
