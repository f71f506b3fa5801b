"""All that only a GPU can tell, in one run of under ten minutes that needs no network.

    python -m benchmarks.gpu CORPUS [--only recipes|speed|builds]... [--smoke]

recipes  A few steps of each, tiny, in bf16 and compiled. The loss and the embeddings' gradient are
         held to the stock model's in fp32, and the attention kernel that ran is named.
speed    BERT-base at 512 and ModernBERT-base at 8,192, against the faster of the stock model's
         eager and compiled runs on the same rows, which it finds already on the device.
         The share of the matrix rate counts only the arithmetic that is needed.
builds   The same build with more and more workers.

CORPUS is at least 10 MB of English prose, from which the tokenizer is trained too. Compiling takes
most of the time, so it runs in many processes at once. Timed parts then run one by one.
"""

import argparse
import copy
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import loky
import tokenizers
import torch
import transformers

import corpusforge
from benchmarks.learning import WITHOUT_SPACY
from benchmarks.scaling import real_documents, up_to, write_lines
from corpusforge.batches.attention import verdicts
from corpusforge.commands.train import PRETRAINING, set_up_training
from corpusforge.jobs.executors import count_workers
from corpusforge.objectives.schema import IGNORED
from corpusforge.recipes.files import bundled_recipes
from corpusforge.report.terminal import print_rows
from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import Execution, Learner, accelerator_for
from corpusforge.trainers.models.stock import Padded
from corpusforge.trainers.objectives import Batch
from corpusforge.trainers.pretraining import Design

RECIPES = [name for name in bundled_recipes() if name != "corpus"]  # those with rows
PARTS = ("recipes", "speed", "builds")
RACES = {"bert": (512, 64, 30522, 1.5), "modernbert": (8192, 2, 50368, 3)}  # T, B, V and the goal
WITHOUT_ANALYSERS = {
    "ernie": WITHOUT_SPACY,
    "ernie2": WITHOUT_SPACY,
    "bert-wwm-zh": {"text.segmenter": None},
}
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *(f"<extra_id_{n}>" for n in range(100))]
WARM_STEPS, HELD_BATCHES = 6, 5
MOST_LOSS_ERROR, MOST_GRADIENT_ERROR, MOST_WAIT = 0.01, 0.1, 0.02


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def kernels_of(step: Callable[[], Any]) -> str:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        step()
    names = {event.name.removeprefix("aten::_") for event in profiler.events()}
    own = (n for n in names if "attention" in n and "::" not in n and "ackward" not in n)
    return (
        ", ".join(sorted(n.removeprefix("scaled_dot_product_") for n in own)) or "the model's own"
    )


def try_recipe(folder: Path, compiles: bool) -> list[str]:
    set_up_training(PRETRAINING)
    torch.compiler.reset()
    data = Data([str(folder)])
    # With the usual small weights, attention would hardly matter.
    lively = {} if data.objective in ("words", "seq2seq") else {"config.initializer_range": 0.1}
    design = Design(data, "tiny", lively)
    ours = design.build()
    stock = copy.deepcopy(ours)
    if getattr(ours, "is_flat", False):
        stock.model.set_attn_implementation("sdpa")
        if not hasattr(ours, "generator"):  # ELECTRA's loss is that of two models
            stock = Padded(masked_or_causal(stock.model, data), design.blueprint)
    batches, name, results = list(data.training(8, 3, seed=0)), next(iter(ours.weights)), []
    for module, is_ours in (stock, False), (ours, True):
        execution = Execution(8, "bf16" if is_ours else "fp32", compiles and is_ours)
        learner = Learner(module.train(), design.blueprint.train, execution)
        inputs = learner.to_device(module.prepare(batches[0]).inputs)
        with torch.autocast(learner.device.type, torch.bfloat16, enabled=is_ours):
            loss = module(inputs).scores[name].loss
        loss.backward()
        results.append((loss.detach(), next(module.parameters()).grad))
        module.zero_grad()
    errors = [float((b - a).norm() / a.norm()) for a, b in zip(*results, strict=True)]
    for batch in batches:
        learner.step(batch)
    kernels = kernels_of(lambda: learner.step(batches[-1]))
    learner.report()  # it raises unless all was finite
    is_equal = errors[0] < MOST_LOSS_ERROR and errors[1] < MOST_GRADIENT_ERROR
    is_fast = all(verdicts.values()) and learner.is_compiled == (compiles and ours.compiles)
    compiled = "yes" if learner.is_compiled else "no"
    return [
        *(f"{error:.2%}" for error in errors),
        compiled,
        kernels,
        "ok" if is_equal and is_fast else "FAILED",
    ]


def masked_or_causal(model: Any, data: Data) -> Any:
    """The stock class without a pair head, and with these weights."""
    if not data.classes:
        return model
    plain = transformers.AutoModelForMaskedLM.from_config(model.config)
    plain.load_state_dict(model.state_dict(), strict=False)
    return plain


class Runner:
    """One side of a race. It lives in a process of its own, from warming up until it is timed."""

    def __init__(self, folder: Path, is_ours: bool, is_smoke: bool) -> None:
        set_up_training(PRETRAINING)
        self.data, self.device = Data([str(folder)]), accelerator_for().device
        _, self.rows, vocabulary, _ = RACES[folder.name]
        self.steps, self.compiles = (1, False) if is_smoke else (30, True)
        settings = {} if is_smoke else {"config.vocab_size": vocabulary}
        design = Design(self.data, "tiny" if is_smoke else "base", settings)
        objectives, total = design.build(), WARM_STEPS + self.steps
        if is_ours:
            execution = Execution(self.rows, "bf16", self.compiles)
            self.learner = Learner(objectives, design.blueprint.train, execution)
            # All that will be timed, since a batch of a new kind would be compiled anew.
            for batch in self.data.training(self.rows, total, seed=0):
                self.learner.step(batch)
                torch.cuda.empty_cache()  # others need the memory while this one compiles
            self.batches: Iterator[Any] = iter(self.data.training(self.rows, total, seed=0))
        else:
            self.model = objectives.model.to(self.device).train()
            self.model.set_attn_implementation("sdpa")
            self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-5, fused=True)
            self.compiled = torch.compile(self.model, disable=is_smoke)
            loader = corpusforge.Loader(folder, self.rows, steps=total, model=self.model)
            self.batches = (batch.to(self.device) for batch in loader)
            for batch in islice(self.batches, WARM_STEPS):
                self.stock_step(self.compiled, batch)
                torch.cuda.empty_cache()

    def stock_step(self, model: Any, batch: Batch) -> None:
        with torch.autocast(self.device.type, torch.bfloat16):
            loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def time_stock(self) -> dict[str, float]:
        seconds = {"eager": 0.0, "compiled": 0.0}
        while held := list(islice(self.batches, HELD_BATCHES)):
            for name, model in ("eager", self.model), ("compiled", self.compiled):
                for _ in range(2):  # the first time compiles and plans for new shapes
                    started = now()
                    for batch in held:
                        self.stock_step(model, batch)
                seconds[name] += now() - started
        return seconds

    def time_ours(self) -> dict[str, Any]:
        for batch in islice(self.batches, WARM_STEPS):
            self.learner.step(batch)
        seen, waited, started = [], 0.0, now()
        for _ in range(self.steps):
            asked = time.perf_counter()
            seen.append(next(self.batches))
            waited += time.perf_counter() - asked
            self.learner.step(seen[-1])
        seconds, config = now() - started, self.learner.objectives.model.config
        return {
            "seconds": seconds,
            "wait": waited / seconds,
            "tokens": sum(batch["input_ids"].numel() for batch in seen),
            "operations": sum(needed_operations(batch, config) for batch in seen),
            "kernels": kernels_of(lambda: self.learner.step(seen[-1])),
            "mode": "compiled" if self.learner.is_compiled else "uncompiled",
        }


_runners: dict[tuple[Path, bool], Runner] = {}


def warm_up(folder: Path, is_ours: bool, is_smoke: bool) -> None:
    _runners[folder, is_ours] = Runner(folder, is_ours, is_smoke)


def run_timed(folder: Path, is_ours: bool) -> dict[str, Any]:
    runner = _runners.pop((folder, is_ours))
    return runner.time_ours() if is_ours else runner.time_stock()


def needed_operations(batch: Batch, config: Any) -> int:
    """Forward and backward: the layers on real tokens, and the vocabulary at the targets."""
    positions, width, layers = (
        batch["position_ids"][0],
        config.hidden_size,
        config.num_hidden_layers,
    )
    lengths = (positions == 0).cumsum(0).bincount()
    local = (getattr(config, "layer_types", None) or []).count("sliding_attention")
    seen = (layers - local) * lengths
    seen += local * lengths.clamp(max=getattr(config, "local_attention", 0) + 1)
    inner = (3 if config.model_type == "modernbert" else 2) * config.intermediate_size
    matrices = layers * len(positions) * (4 * width + inner) * width
    head = int((batch["labels"] != IGNORED).sum()) * (width + config.vocab_size) * width
    return int(6 * (matrices + 2 * width * (lengths * seen).sum() + head))


def matrix_rate(side: int) -> float:
    matrix = torch.randn(side, side, device=accelerator_for().device, dtype=torch.bfloat16)
    seconds = []
    for _ in range(3):
        started = now()
        for _ in range(20):
            matrix @ matrix
        seconds.append(now() - started)
    return 20 * 2 * side**3 / min(seconds)


class Benchmark:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.pools = options, scratch, list[Any]()
        self.deadline, self.smoke = time.monotonic() + 60 * options.minutes, options.smoke
        megabytes, longest = (0.03, 1000) if self.smoke else (20, 10**5)  # pairs need many texts
        self.texts = list(up_to(megabytes, real_documents(options.corpus, longest)))
        trainer, size = tokenizers.ByteLevelBPETokenizer(), 500 if self.smoke else RACES["bert"][2]
        trainer.train_from_iterator(self.texts, size, show_progress=False, special_tokens=SPECIALS)
        trainer.save(str(scratch / "tokenizer.json"))

    def pool(self, processes: int) -> Any:
        if self.options.in_process:
            self.pools = self.pools or [ThreadPoolExecutor(1)]
        else:
            threads = {"TORCHINDUCTOR_COMPILE_THREADS": "2", "OMP_NUM_THREADS": "2"}
            self.pools.append(loky.ProcessPoolExecutor(processes, env=threads))
        return self.pools[-1]

    def wait(self, job: Future[Any], reserve: float = 0) -> Any:
        """Its result, or else a line that says why there is none."""
        try:
            return job.result(max(self.deadline - reserve - time.monotonic(), 0))
        except Exception as error:
            return f"FAILED: {type(error).__name__} {' '.join(str(error).split())[:200]}"

    def build(self, recipe: str, source: Path, folder: str, **options: Any) -> Path:
        settings = WITHOUT_ANALYSERS.get(recipe)
        options |= {"tokenizer": self.scratch / "tokenizer.json", "validation": 0}
        corpusforge.build(recipe, source, self.scratch / folder, settings=settings, **options)
        return self.scratch / folder

    def start_races(self) -> dict[tuple[Path, bool], tuple[Any, Future[None]]]:
        source, sides = write_lines(self.scratch / "all.jsonl", self.texts), {}
        for recipe, (length, *_) in RACES.items():
            folder = self.build(recipe, source, recipe, max_length=16 if self.smoke else length)
            for is_ours in True, False:
                pool = self.pool(1)
                sides[folder, is_ours] = pool, pool.submit(warm_up, folder, is_ours, self.smoke)
        return sides

    def recipes(self) -> None:
        pages = [text[:4000] for text in self.texts[:200]]
        prose, dialogues = (
            write_lines(self.scratch / "prose.jsonl", pages),
            self.scratch / "d.jsonl",
        )
        dialogues.write_text("".join(json.dumps({"turns": t.split(". ")}) + "\n" for t in pages))
        pool, jobs = self.pool(max(count_workers(None) - 2 * len(RACES), 1)), {}
        for name in self.options.recipe or RECIPES:
            source = dialogues if name == "ernie-dialogue" else prose
            folder = self.build(name, source, f"tiny-{name}", max_length=32 if self.smoke else 256)
            jobs[name] = pool.submit(try_recipe, folder, not self.smoke)
        results = {name: self.wait(job, reserve=120) for name, job in jobs.items()}
        self.stop(pool)
        rows = [[k, *(v if isinstance(v, list) else [*"????", v])] for k, v in results.items()]
        print_rows(rows, ["recipe", "loss off by", "gradient", "compiled", "attention", "verdict"])

    def finish_races(self, sides: dict[tuple[Path, bool], tuple[Any, Future[None]]]) -> None:
        results = {side: self.wait(job, reserve=60) for side, (_, job) in sides.items()}
        for side in filter(results.get, sides):  # one that is still compiling would slow the rest
            self.stop(sides[side][0])
        peak = matrix_rate(64 if self.smoke else 8192)
        print(f"The matrix rate is {peak / 1e12:,.1f} TFLOP/s in bf16.")
        for side, (pool, _) in sides.items():
            results[side] = results[side] or self.wait(pool.submit(run_timed, *side))
            self.stop(pool)
        for folder in dict.fromkeys(folder for folder, _ in sides):
            ours, stock, goal = results[folder, True], results[folder, False], RACES[folder.name][3]
            if isinstance(ours, str) or isinstance(stock, str):
                print(f"{folder.name}: ours {ours}; stock {stock}")
                continue
            rates = {k: ours["tokens"] / s for k, s in (stock | {"ours": ours["seconds"]}).items()}
            print(
                f"{folder.name}: {min(stock.values()) / ours['seconds']:.2f}× the stock model "
                f"(goal {goal}), {ours['wait']:.2%} waiting for data (goal {MOST_WAIT:.0%}), "
                f"{ours['operations'] / ours['seconds'] / peak:.0%} of the matrix rate, by "
                f"{ours['kernels']}, {ours['mode']}. Tokens/s:",
                ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items()),
                flush=True,
            )

    def builds(self) -> None:
        documents = up_to(0.03 if self.smoke else 500, real_documents(self.options.corpus))
        source, rows = write_lines(self.scratch / "large.jsonl", documents), []
        self.build("roberta", write_lines(self.scratch / "warm.jsonl", self.texts[:20]), "warm")
        megabytes, cores, speeds = source.stat().st_size / 1e6, count_workers(None), []
        for workers in sorted({1, cores, *(n for n in (2, 4, 8) if n < cores)}):
            started = time.perf_counter()
            self.build("roberta", source, f"large-{workers}", workers=workers)
            speeds.append(megabytes / (time.perf_counter() - started))
            rows.append([str(workers), f"{speeds[-1]:,.0f}", f"{speeds[-1] / speeds[0]:.1f}×"])
        print_rows(rows, ["workers", "MB/s", "of one"])

    def stop(self, pool: Any) -> None:
        if not self.options.in_process:
            pool.shutdown(kill_workers=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus")
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--recipe", action="append", choices=RECIPES)
    parser.add_argument("--minutes", type=float, default=8.5, help="after which jobs are given up")
    parser.add_argument("--smoke", action="store_true", help="tiny and uncompiled, for any CPU")
    parser.add_argument("--in-process", action="store_true", help="one job at a time, to debug")
    options = parser.parse_args(argv)
    if not (torch.cuda.is_available() or options.smoke):
        parser.error("there is no GPU: --smoke rehearses on a CPU")
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{card}, {os.cpu_count()} cores, {versions}", flush=True)
    parts = options.only or PARTS
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options, Path(scratch))
        try:
            sides = benchmark.start_races() if "speed" in parts else {}
            if "recipes" in parts:
                benchmark.recipes()
            if sides:
                benchmark.finish_races(sides)
        finally:
            for pool in benchmark.pools:
                benchmark.stop(pool)
        if "builds" in parts:
            benchmark.builds()


if __name__ == "__main__":
    from benchmarks import gpu  # workers must find the jobs, and their state, by this name

    gpu.main()
