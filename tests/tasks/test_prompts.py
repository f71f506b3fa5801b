import math

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

from corpusforge import CorpusforgeError
from corpusforge.trainers.logs import read_history
from corpusforge.trainers.tasks.evaluation import evaluate
from corpusforge.trainers.tasks.likelihood import CausalScorer
from corpusforge.trainers.tasks.prompts import Problem, Prompter, Prompting
from corpusforge.trainers.tasks.saved_model import SavedModel
from tests.building import BPE, write_jsonl
from tests.tasks.support import files, pretrained, records, tune
from tests.trainers.support import dataset, train_briefly


def stock_scorer(run):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(run), AutoTokenizer.from_pretrained(run)

    @torch.no_grad()
    def log_probabilities(prompt, rest):
        ids = tokenizer(f"{prompt} {rest}", return_tensors="pt")["input_ids"]
        found = model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])
        return found[len(tokenizer(prompt)["input_ids"]) - 1 :, 0]

    return log_probabilities


@pytest.mark.parametrize(
    ("recipe", "scoring"), [("gpt", "sum"), ("gpt2", "mean"), ("gpt2", "calibrated")]
)
def test_options_score_as_in_the_stock_model_one_at_a_time(recipe, scoring):
    run, prompting = pretrained(recipe), Prompting(scoring=scoring)
    _, predictions = evaluate("choice", run, files("choice")[1], limit=6, prompting=prompting)
    stock = stock_scorer(run)
    for row in predictions:
        for option, score in zip(row["choices"], row["scores"], strict=True):
            found = stock(row["context"], option)
            wanted = found.mean() if scoring == "mean" else found.sum()
            if scoring == "calibrated":
                wanted -= stock("Answer:", option).sum()
            assert score == pytest.approx(float(wanted), abs=1e-4)


def test_labels_that_share_a_row_score_as_in_the_stock_model():
    run, names = pretrained("gpt2"), {"good": "bright", "bad": "cold"}
    prompting, stock = Prompting(template="{text}"), stock_scorer(pretrained("gpt2"))
    _, rows = evaluate("classify", run, files("sentences")[1], names=names, prompting=prompting)
    wanted = [max(names.values(), key=lambda w: float(stock(r["texts"][0], w))) for r in rows]
    assert [row["prediction"] for row in rows] == wanted and len(set(wanted)) == 2


def test_shots_are_seeded_solved_and_never_the_query():
    pool = [Problem(None, (f"{{q{n}}}",), ["no", "yes"], n % 2) for n in range(4)]

    def prompts(seed):
        return Prompter(None, Prompting(3, "Q: {text}\nA:", seed=seed)).prompts(pool, pool, "")

    *shots, query = prompts(0)[1].split("\n\n")
    assert sorted(shots) == ["Q: {q0}\nA: no", "Q: {q2}\nA: no", "Q: {q3}\nA: yes"]
    assert query == "Q: {q1}\nA:"
    assert prompts(0) == prompts(0) != prompts(1)


def test_perplexity_is_the_stock_models_and_scores_each_token_once(tmp_path):
    run, texts = pretrained("gpt2"), [row["context"] for row in records("squad", 6, seed=0)]
    data, stock = write_jsonl(tmp_path / "texts.jsonl", texts), stock_scorer(run)
    end = AutoTokenizer.from_pretrained(run).eos_token
    wanted = torch.cat([stock(end, text) for text in texts])
    results, _ = evaluate("perplexity", run, data, max_length=128)
    assert results["perplexity"] == pytest.approx(math.exp(-wanted.mean()), rel=1e-4)
    for advance in 1, None, 8:
        results, _ = evaluate("perplexity", run, data, max_length=8, advance=advance)
        assert (results["tokens"], results["unscored_tokens"]) == (len(wanted), 0)

    data = write_jsonl(tmp_path / "one.jsonl", ["tide rope wind stone"])
    windows = [(end, "tide rope"), ("tide rope", "wind"), ("rope wind", "stone")]
    _, (found,) = evaluate("perplexity", run, data, max_length=2, advance=1)
    assert found["log_probability"] == pytest.approx(sum(float(stock(*w).sum()) for w in windows))


def test_a_line_break_that_ends_the_template_is_not_scored(tmp_path):
    """With byte-level tokens, of which the line break is one."""
    AutoTokenizer.from_pretrained(BPE).save_pretrained(tmp_path)
    GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=8, n_head=1)).save_pretrained(tmp_path)
    model = CausalScorer(SavedModel(str(tmp_path)), None, "cpu")
    found = model.continuations([(None, "Mood:\n", "good"), (None, "Mood:", " good")])
    assert [option.tokens for option in found] == [1, 1]


def test_a_decoder_that_looks_ahead_is_not_asked_for_the_next_token(tmp_path):
    run, tied = tmp_path / "run", {"config.tie_word_embeddings": True}
    train_briefly(dataset("mntp"), run, {"steps": 1}, settings=tied, validation_batches=1)
    for task in "perplexity", "lambada", "classify":
        with pytest.raises(CorpusforgeError, match="is a bidirectional LlamaForCausalLM"):
            evaluate(task, run, files("sentences")[1])
    tune(run, "sentences", tmp_path / "tuned")
    assert not any("next_token/loss" in entry for entry in read_history(tmp_path / "tuned"))
