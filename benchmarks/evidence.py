"""Whether the rows teach what the papers say: four findings, rerun with several seeds.

    python -m benchmarks.evidence CORPUS [--steps 150] [--seeds 3] [--only NAME]... [--plot FILE]

A released small BERT is continued in each way, and scored on documents that no run has seen.
CORPUS should be unlike the Wikipedia that the model knows, or there is nothing to learn.
--steps scales everything up, the text included. A seed draws the rows, their order and the masks.
One way is called better only if its worst seed beats the other's best.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers
from matplotlib.figure import Figure

import corpusforge
from corpusforge.commands.train import set_up_training
from corpusforge.marks import ENTITY, IN_ENTITY
from corpusforge.objectives.schema import IGNORED
from corpusforge.report.terminal import print_rows, say
from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import Execution, Learner, learning_rate_at, this_process
from corpusforge.trainers.pretraining import Design

START = "not continued"
EPOCHS = 20  # of the comparison of masks
TOKEN_CHARACTERS, DOCUMENT_CHARACTERS = 4.5, 6000
ALL_MASKED = {"corrupt.mask": 1, "corrupt.random": 0, "corrupt.keep": 0}
SPANS = {"lengths": "geometric", "p": 0.2, "longest": 10, "layout": "merged"}
UNITS: dict[str, dict[str, Any]] = {
    "tokens": {},
    "whole words": {"select.unit": "word"},
    "spans": {"select.unit": "word", "select.span": SPANS, "corrupt.per": "span"},
}
Finding = Iterator[tuple[str, str, float]]  # the measure, the way of training and one seed's score


def clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
        return time.perf_counter()
    return time.process_time()


class Study:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.seeds = options, scratch, range(options.seeds)
        self.device = this_process().device
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
        self.tokenizer.save_pretrained(scratch / "tokenizer")  # the model has no tokenizer.json
        pieces = open_sources([options.corpus], Input()).slices()
        texts = [t[:DOCUMENT_CHARACTERS] for p in pieces for t in p.read().texts.strings()]
        self.held_out, self.texts = texts[::10], [t for n, t in enumerate(texts) if n % 10]
        self.settings = {
            "train.steps": options.steps,
            "train.batch_size": options.rows,
            "train.learning_rate": 2e-4,
            "train.warmup": 0.1,
            "train.beta2": 0.98,
            "train.weight_decay": 0.01,
            "train.dropout": 0,  # a CPU is slow to draw it
        }

    def text_for(self, epochs: int) -> list[str]:
        """About as much as a run reads so many times."""
        options, texts = self.options, list[str]()
        left = options.steps * options.rows * options.max_length * TOKEN_CHARACTERS / epochs
        for text in self.texts:
            texts.append(text)
            if (left := left - len(text)) < 0 and len(texts) > 1:
                break
        return texts

    def write(self, texts: list[str]) -> Path:
        path = Path(tempfile.mkdtemp(dir=self.scratch), "texts.jsonl")
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        return path

    def build(self, recipe: str, texts: list[str], settings: dict[str, Any], seed: int = 0) -> Data:
        source, options = self.write(texts), self.options
        settings = settings | {"model": "bert", "seed": seed, "validation": 0}
        shape = {"tokenizer": self.scratch / "tokenizer", "max_length": options.max_length}
        corpusforge.build(recipe, source, source.parent / "out", settings=settings, **shape)
        return Data([str(source.parent / "out")])

    def learner(self, data: Data, seed: int = 0) -> Learner:
        design = Design(data, None, self.settings, self.options.model)
        execution = Execution(self.options.rows, self.options.precision, compile=False)
        return Learner(design.build(seed), design.blueprint.train, execution, seed)

    def train(self, data: Data, seed: int) -> Any:
        learner = self.learner(data, seed)
        for batch in data.training(self.options.rows, self.options.steps, seed):
            learner.step(batch)
        return learner.objectives.model

    def compare(self, ways: dict[str, Any], texts: list[str], tests: dict[str, Data]) -> Finding:
        """Pairs are scored by the pair head as it is, in percent, and other rows by their loss."""
        scorers = {name: self.learner(data) for name, data in tests.items()}
        for way, seed in [(START, 0), *((way, seed) for seed in self.seeds for way in ways)]:
            if way != START:
                recipe, settings = ways[way]
                model = self.train(self.build(recipe, texts, settings, seed), seed)
                for scorer in scorers.values():
                    scorer.objectives.model.load_state_dict(model.state_dict())
            for name, data in tests.items():
                metrics = scorers[name].measure(self.test_batches(data))
                key, scale = (f"{data.pairs[0]}/accuracy", 100) if data.pairs else ("loss", 1)
                yield name, way, scale * metrics[key]

    def test_batches(self, data: Data) -> Iterator[Any]:
        """Of pairs, only the pair is scored. Of rows with entities, only those."""
        rows, count = self.options.rows, self.options.test_batches * (4 if data.pairs else 1)
        same = corpusforge.Loader(data.first, rows, steps=count)
        for batch, twin in zip(data.training(rows, count, seed=0), same, strict=True):
            if data.pairs:
                batch["labels"][:] = IGNORED
            elif data.first.recipe.text.entities:
                marks = data.first.rows(twin.indices)["marks"].values
                batch["labels"][0, marks & (ENTITY | IN_ENTITY) == 0] = IGNORED
            yield batch

    def order(self) -> Finding:
        tests = {
            "NSP accuracy": self.build("bert", self.held_out, {}),
            "SOP accuracy": self.build("albert", self.held_out, {}),
        }
        ways = {f"{recipe} rows": (recipe, {}) for recipe in ("bert", "albert")}
        return self.compare(ways, self.text_for(1), tests)

    def masks(self) -> Finding:
        tests = {f"loss after {EPOCHS} epochs": self.build("roberta", self.held_out, {})}
        ways = {f"{kind} masks": ("roberta", {"masks": kind}) for kind in ("static", "dynamic")}
        return self.compare(ways, self.text_for(EPOCHS), tests)

    def units(self) -> Finding:
        entities = {"text.entities": self.options.entities, "select.shares": {"entity": 1}}
        entities |= {"select.unit": None, "select.rate": 0.15}
        openings = [text[: DOCUMENT_CHARACTERS // 2] for text in self.held_out]
        tests = {
            "loss on words": self.build("roberta", openings, ALL_MASKED | UNITS["whole words"]),
            "loss on entities": self.build("roberta", openings, ALL_MASKED | entities),
        }
        ways = {way: ("roberta", settings) for way, settings in UNITS.items()}
        return self.compare(ways, self.text_for(1), tests)

    def route(self) -> Finding:
        """Both get the same time, with their preparation. The test rows are the usual route's."""
        name, texts, usual = "loss after equal time", self.text_for(1), UsualRoute(self)
        test = list(islice(usual.batches(self.held_out, 0), self.options.test_batches))
        yield name, START, usual.loss(usual.new_model(), test)
        ours = self.learner(self.build("roberta", texts[:2], {}))  # it also loads the kernels
        for seed in self.seeds:
            started = clock()
            model = self.train(self.build("roberta", texts, {}, seed), seed)
            seconds = clock() - started
            yield name, "corpusforge", usual.loss(model, test)
            yield name, "usual route", usual.loss(usual.train(texts, seed, seconds, ours), test)


class UsualRoute:
    """`datasets`, the stock collator and the stock model."""

    def __init__(self, study: Study) -> None:
        self._options, self._device = study.options, study.device
        self._tokenizer = study.tokenizer

    def new_model(self) -> Any:
        model = transformers.AutoModelForMaskedLM.from_pretrained(
            self._options.model, hidden_dropout_prob=0, attention_probs_dropout_prob=0
        )
        return model.to(self._device).train()

    def batches(self, texts: list[str], seed: int) -> Iterator[Any]:
        def tokenise(records: Any) -> dict[str, Any]:
            cuts = {"truncation": True, "return_overflowing_tokens": True}
            rows = self._tokenizer(records["text"], max_length=self._options.max_length, **cuts)
            return {"input_ids": rows["input_ids"]}

        table = datasets.Dataset.from_dict({"text": texts})
        rows = table.map(tokenise, batched=True, remove_columns="text", new_fingerprint="rows")
        torch.manual_seed(seed)
        collate = transformers.DataCollatorForLanguageModeling(self._tokenizer)
        loader = torch.utils.data.DataLoader(rows, self._options.rows, True, collate_fn=collate)
        return (batch.to(self._device) for batch in chain.from_iterable(repeat(loader)))

    def train(self, texts: list[str], seed: int, seconds: float, like: Learner) -> Any:
        """The learning rate follows the clock."""
        end, model, batches = clock() + seconds, self.new_model(), self.batches(texts, seed)
        optimizer = torch.optim.AdamW(model.parameters(), 0, (0.9, 0.98), 1e-6, fused=True)
        began, steps = clock(), 0
        while (now := clock()) < end:
            step = int((now - began) / (end - began) * like.train.steps)
            optimizer.param_groups[0]["lr"] = learning_rate_at(step, like.train)
            with torch.autocast(self._device.type, torch.bfloat16, enabled=like.uses_bf16):
                loss = model(**next(batches)).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            steps += 1
        say(f"In {seconds:.0f} s: {like.train.steps} steps of ours, {steps} of the usual route.")
        return model

    @torch.no_grad()
    def loss(self, model: Any, batches: list[Any]) -> float:
        losses = []
        for batch in batches:
            states = model.bert(batch["input_ids"], batch["attention_mask"]).last_hidden_state
            chosen = batch["labels"] != IGNORED
            logits, labels = model.cls(states[chosen]), batch["labels"][chosen]
            losses.append(torch.nn.functional.cross_entropy(logits, labels, reduction="none"))
        return float(torch.cat(losses).mean())


def verdict(measure: str, scores: dict[str, list[float]]) -> str:
    sign = -1 if "accuracy" in measure else 1
    ways = {way: sorted(sign * s for s in own) for way, own in scores.items() if way != START}
    wins = [f"{a} beat {b}" for a in ways for b in ways if ways[a][-1] < ways[b][0]]
    return "; ".join(wins) or "no difference"


def plot(results: dict[str, dict[str, list[float]]], path: str) -> None:
    columns = min(len(results), 3)
    rows = -(-len(results) // columns)
    figure = Figure(figsize=(3.4 * columns, 2.6 * rows), layout="constrained")
    figure.suptitle("A dot for each seed. The dashed line is the model before training.", size=10)
    for number, (measure, scores) in enumerate(results.items(), 1):
        panel = figure.add_subplot(rows, columns, number, ylabel=measure, xmargin=0.3)
        panel.axhline(scores[START][0], color="grey", linestyle="--")
        for way in (way for way in scores if way != START):
            panel.plot([way] * len(scores[way]), scores[way], "o", alpha=0.6)
    figure.savefig(path, dpi=90)


FINDINGS = {"order": Study.order, "masks": Study.masks, "units": Study.units, "route": Study.route}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus")
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2", help="a BERT")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=16, help="in a batch")
    parser.add_argument("--max-length", type=int, default=128)
    parser.add_argument("--test-batches", type=int, default=16, help="four times as many of pairs")
    parser.add_argument("--entities", default="spacy:en_core_web_sm", help="as text.entities")
    parser.add_argument("--precision", choices=["bf16", "fp32"])
    parser.add_argument("--only", action="append", choices=FINDINGS)
    parser.add_argument("--plot", metavar="FILE")
    options = parser.parse_args(argv)
    set_up_training()
    datasets.disable_progress_bars()
    results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        study = Study(options, Path(scratch))
        for name in options.only or FINDINGS:
            for measure, way, score in FINDINGS[name](study):
                say(f"{measure}, {way}: {score:.4f}")
                results[measure][way].append(score)
    table = [
        [measure, way, f"{statistics.mean(own):.3f}", f"{min(own):.3f} to {max(own):.3f}"]
        for measure, scores in results.items()
        for way, own in scores.items()
    ]
    print_rows(table, ["measure", "trained with", "mean", "seeds"])
    for measure, scores in results.items():
        print(f"{measure}: {verdict(measure, scores)}")
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
