"""All that only a GPU can tell, in parts that each end within ten minutes and need no network.

    python -m benchmarks.gpu CORPUS [--only PART]... [--results FILE] [--smoke]

The parts, the most valuable first:

kernel      Flash attention against plain, with dropout, grouped keys and each kind of window.
recipes     A few steps of each, tiny, in bf16 and compiled. The loss and the embeddings' gradient
            are held to the stock model's in fp32, and the attention kernel that ran is named.
bert, modernbert-1024, modernbert-8192, gpt2
            The base model against the faster of the stock model's eager and compiled runs on the
            same rows, which it finds already on the device. The share of the matrix rate counts
            only the arithmetic that is needed.
builds      The same build with more and more workers.

Each result is printed and appended to FILE as it comes. A job that is wrong, raises or runs out
of time leaves its whole traceback there, and the exit status is then 1. A missed goal of speed is
no failure. CORPUS is at least 10 MB of English prose, from which the tokenizer is trained too.
"""

import argparse
import copy
import json
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import loky
import tokenizers
import torch
import transformers

import corpusforge
from benchmarks.learning import WITHOUT_SPACY
from benchmarks.scaling import real_documents, up_to, write_lines
from corpusforge.batches.attention import error_of_kernel, verdicts
from corpusforge.commands.train import PRETRAINING, set_up_training
from corpusforge.jobs.executors import count_workers
from corpusforge.objectives.schema import IGNORED
from corpusforge.recipes.files import bundled_recipes
from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import Execution, Learner, this_process
from corpusforge.trainers.models.stock import Padded
from corpusforge.trainers.objectives import Batch
from corpusforge.trainers.pretraining import Design

RECIPES = [name for name in bundled_recipes() if name != "corpus"]  # those with rows


class Race(NamedTuple):
    recipe: str
    length: int
    rows: int
    vocabulary: int
    goal: str  # on one H100


RACES = {
    "bert": Race("bert", 512, 64, 30522, "2× the stock model"),
    "modernbert-1024": Race("modernbert", 1024, 32, 50368, "468,000 tokens/s"),
    "modernbert-8192": Race("modernbert", 8192, 2, 50368, "358,500 tokens/s"),
    "gpt2": Race("gpt2", 1024, 16, 50257, "468,000 tokens/s"),
}
PARTS = ("kernel", "recipes", *RACES, "builds")
WINDOWS = {"all": (-1, -1), "causal": (-1, 0), "window": (64, 64), "causal window": (127, 0)}
WITHOUT_ANALYSERS = {
    "ernie": WITHOUT_SPACY,
    "ernie2": WITHOUT_SPACY,
    "bert-wwm-zh": {"text.segmenter": None},
}
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *(f"<extra_id_{n}>" for n in range(100))]
WARM_STEPS, HELD_BATCHES = 6, 5
MOST_KERNEL_ERROR, MOST_LOSS_ERROR, MOST_GRADIENT_ERROR = 0.02, 0.01, 0.1
Result = dict[str, Any]  # a job has failed if "ok" is false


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


def build(recipe: str, source: Path, tokenizer: Path, length: int) -> Path:
    folder = source.with_name(f"{source.stem}-{recipe}-{length}")
    options = {"tokenizer": tokenizer, "max_length": length, "validation": 0, "workers": 1}
    corpusforge.build(recipe, source, folder, settings=WITHOUT_ANALYSERS.get(recipe), **options)
    return folder


def try_kernel(key_heads: int, window: tuple[int, int], dropout: float) -> Result:
    bounds = torch.tensor([0, 300, 301, 430, 500], device=this_process().device).int()
    error = error_of_kernel(bounds, torch.bfloat16, 4, key_heads, 64, *window, dropout)
    return {"ok": error < MOST_KERNEL_ERROR, "error": error}


def try_recipe(make_folder: Callable[[], Path], compiles: bool) -> Result:
    set_up_training(PRETRAINING)
    torch.compiler.reset()
    data = Data([str(make_folder())])
    # With the usual small weights, attention would hardly matter.
    lively = {} if data.objective in ("words", "seq2seq") else {"config.initializer_range": 0.1}
    grouped = {"config.num_key_value_heads": 1} if data.first.recipe.model == "llama" else {}
    design = Design(data, "tiny", lively | grouped)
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
    return {
        "ok": is_equal and is_fast,
        "loss error": errors[0],
        "gradient error": errors[1],
        "compiled": learner.is_compiled,
        "attention": kernels,
    }


def masked_or_causal(model: Any, data: Data) -> Any:
    """The stock class without a pair head, and with these weights."""
    if not data.classes:
        return model
    plain = transformers.AutoModelForMaskedLM.from_config(model.config)
    plain.load_state_dict(model.state_dict(), strict=False)
    return plain


class Runner:
    """One side of a race. It lives in a process of its own, from warming up until it is timed."""

    def __init__(self, folder: Path, race: Race, is_ours: bool, is_smoke: bool) -> None:
        set_up_training(PRETRAINING)
        self.data, self.device = Data([str(folder)]), this_process().device
        self.rows = race.rows
        self.steps, self.compiles = (1, False) if is_smoke else (30, True)
        settings = {"train.steps": 100} | (
            {} if is_smoke else {"config.vocab_size": race.vocabulary}
        )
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
        seconds = {"eager seconds": 0.0, "compiled seconds": 0.0}
        while held := list(islice(self.batches, HELD_BATCHES)):
            for name, model in zip(seconds, (self.model, self.compiled), strict=True):
                for _ in range(2):  # the first time compiles and plans for new shapes
                    started = now()
                    for batch in held:
                        self.stock_step(model, batch)
                seconds[name] += now() - started
        return seconds

    def time_ours(self, peak: float) -> Result:
        first = self.learner.report()["loss"]
        for batch in islice(self.batches, WARM_STEPS):
            self.learner.step(batch)
        seen, waited, started = [], 0.0, now()
        for _ in range(self.steps):
            asked = time.perf_counter()
            seen.append(next(self.batches))
            waited += time.perf_counter() - asked
            self.learner.step(seen[-1])
        seconds, config = now() - started, self.learner.objectives.model.config
        operations = sum(needed_operations(batch, config) for batch in seen)
        last = self.learner.report()["loss"]  # it raises unless all was finite
        is_fast = all(verdicts.values()) and self.learner.is_compiled == self.compiles
        return {
            "ok": is_fast and (last < first or not self.compiles),  # a rehearsal learns nothing
            "seconds": seconds,
            "tokens/s": sum(batch["input_ids"].numel() for batch in seen) / seconds,
            "share waiting for data": waited / seconds,
            "share of the matrix rate": operations / seconds / peak,
            "first loss": first,
            "last loss": last,
            "compiled": self.learner.is_compiled,
            "attention": kernels_of(lambda: self.learner.step(seen[-1])),
        }


_runners: dict[str, Runner] = {}


def warm_up(folder: Path, race: Race, side: str, is_smoke: bool) -> Result:
    started = time.perf_counter()
    _runners[side] = Runner(folder, race, side == "ours", is_smoke)
    return {"seconds": time.perf_counter() - started}


def run_timed(side: str, is_smoke: bool) -> Result:
    runner = _runners.pop(side)
    if side == "stock":
        return runner.time_stock()
    return runner.time_ours(matrix_rate(64 if is_smoke else 8192))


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
    inner, transform = getattr(config, "intermediate_size", 4 * width), width
    inner *= 3 if config.model_type == "modernbert" else 2
    if config.model_type == "gpt2":  # a token sees half of the others, and the head is one matrix
        seen, transform = seen // 2, 0
    matrices = layers * len(positions) * (4 * width + inner) * width
    head = int((batch["labels"] != IGNORED).sum()) * (transform + config.vocab_size) * width
    return int(6 * (matrices + 2 * width * (lengths * seen).sum() + head))


def matrix_rate(side: int) -> float:
    matrix = torch.randn(side, side, device=this_process().device, dtype=torch.bfloat16)
    seconds = []
    for _ in range(3):
        started = now()
        for _ in range(20):
            matrix @ matrix
        seconds.append(now() - started)
    return 20 * 2 * side**3 / min(seconds)


def time_build(source: Path, warm: Path, tokenizer: Path, workers: int) -> Result:
    for text in warm, source:  # the first loads the kernels
        started, output = time.perf_counter(), text.with_suffix(f".{workers}")
        corpusforge.build("roberta", text, output, tokenizer=tokenizer, workers=workers)
        seconds = time.perf_counter() - started
        shutil.rmtree(output)
    return {"MB/s": source.stat().st_size / 1e6 / seconds}


class Benchmark:
    """Runs each part's jobs in other processes, so that none can crash or outlast the visit."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.smoke = options, scratch, options.smoke
        self.part, self.pools, self.failures = "start", list[Any](), 0

    def run(self, part: str) -> None:
        self.part, self.deadline = part, time.monotonic() + 60 * self.options.minutes
        try:
            self.race() if part in RACES else getattr(self, part)()
        except Exception as error:
            self.fail("all", error)
        finally:
            while self.pools:
                self.stop(self.pools.pop())

    def record(self, job: str, result: Result) -> None:
        with Path(self.options.results).open("a") as lines:
            lines.write(json.dumps({"part": self.part, "job": job, **result}) + "\n")
        is_ok = result.get("ok", True)
        self.failures += not is_ok
        shown = (
            f"{name} {round(value, 4) if isinstance(value, float) else value}"
            for name, value in result.items()
            if name != "ok"
        )
        print(f"{self.part}, {job}: {'ok' if is_ok else 'FAILED'}.", "; ".join(shown), flush=True)

    def fail(self, job: str, error: Exception) -> None:
        whole = "".join(traceback.format_exception(error))  # with the worker's, as its cause
        self.record(job, {"ok": False, "error": repr(error), "traceback": f"\n{whole}"})

    def collect(self, jobs: dict[Future[Result], str], reserve: float = 0) -> dict[str, Result]:
        """Record each job's result as it comes, and return those that came."""
        results, left = {}, dict(jobs)
        with suppress(TimeoutError):
            for job in as_completed(jobs, max(self.deadline - reserve - time.monotonic(), 0)):
                name = left.pop(job)
                try:
                    results[name] = job.result()
                except Exception as error:
                    self.fail(name, error)
                else:
                    self.record(name, results[name])
        for name in left.values():
            self.record(name, {"ok": False, "error": "out of time: raise --minutes"})
        return results

    def pool(self, processes: int = 1) -> Any:
        if self.options.in_process:
            self.pools = self.pools or [ThreadPoolExecutor(1)]
        else:
            share = str(max(count_workers(None) // max(processes, 2), 1))
            threads = {"TORCHINDUCTOR_COMPILE_THREADS": share, "OMP_NUM_THREADS": "2"}
            self.pools.append(loky.ProcessPoolExecutor(processes, env=threads))
        return self.pools[-1]

    def stop(self, pool: Any) -> None:
        if not self.options.in_process:
            pool.shutdown(kill_workers=True)

    @cached_property
    def texts(self) -> list[str]:
        megabytes, longest = (0.03, 1000) if self.smoke else (20, 10**5)  # pairs need many texts
        return list(up_to(megabytes, real_documents(self.options.corpus, longest)))

    @cached_property
    def tokenizer(self) -> Path:
        trainer, path = tokenizers.ByteLevelBPETokenizer(), self.scratch / "tokenizer.json"
        size = 500 if self.smoke else min(race.vocabulary for race in RACES.values())
        trainer.train_from_iterator(self.texts, size, show_progress=False, special_tokens=SPECIALS)
        trainer.save(str(path))
        return path

    def builder(self, recipe: str, source: Path, length: int) -> Callable[[], Path]:
        return partial(build, recipe, source, self.tokenizer, length)

    def kernel(self) -> None:
        pool, jobs = self.pool(), {}
        for window, key_heads, dropout in product(WINDOWS, (4, 2), (0.0, 0.1)):
            name = f"{window}, 4 heads on {key_heads}, dropout {dropout}"
            jobs[pool.submit(try_kernel, key_heads, WINDOWS[window], dropout)] = name
        self.collect(jobs)

    def recipes(self) -> None:
        pages, dialogues = [text[:4000] for text in self.texts[:200]], self.scratch / "turns.jsonl"
        prose = write_lines(self.scratch / "prose.jsonl", pages)
        dialogues.write_text("".join(json.dumps({"turns": t.split(". ")}) + "\n" for t in pages))
        pool, jobs = self.pool(count_workers(None)), {}
        for name in self.options.recipe or RECIPES:
            source = dialogues if name == "ernie-dialogue" else prose
            make = self.builder(name, source, 32 if self.smoke else 256)
            jobs[pool.submit(try_recipe, make, not self.smoke)] = name
        self.collect(jobs)

    def race(self) -> None:
        """Both sides compile at once, and are then timed one after the other."""
        race, source = RACES[self.part], write_lines(self.scratch / "all.jsonl", self.texts)
        folder = self.builder(race.recipe, source, 16 if self.smoke else race.length)()
        pools = {"ours": self.pool(), "stock": self.pool()}
        warming = {
            pool.submit(warm_up, folder, race, side, self.smoke): f"warming {side}"
            for side, pool in pools.items()
        }
        warm, timed = self.collect(warming, reserve=90), {}
        for side in [side for side in pools if f"warming {side}" not in warm]:
            self.stop(pools.pop(side))  # if it is still compiling, it would slow the other
        for side, pool in pools.items():
            timed |= self.collect({pool.submit(run_timed, side, self.smoke): side})
            self.stop(pool)
        if len(timed) == 2:
            ratio = min(timed["stock"].values()) / timed["ours"]["seconds"]
            self.record("both", {"times the stock model": ratio, "goal": race.goal})

    def builds(self) -> None:
        documents = up_to(0.03 if self.smoke else 500, real_documents(self.options.corpus))
        source, cores = write_lines(self.scratch / "large.jsonl", documents), count_workers(None)
        warm, pool = write_lines(self.scratch / "warm.jsonl", self.texts[:20]), self.pool()
        jobs = {
            pool.submit(time_build, source, warm, self.tokenizer, workers): f"{workers} workers"
            for workers in dict.fromkeys([1, cores, *(n for n in (8, 4, 2) if n < cores)])
        }
        if len(speeds := self.collect(jobs)) == len(jobs):
            ratio = speeds[f"{cores} workers"]["MB/s"] / speeds["1 workers"]["MB/s"]
            self.record("all cores", {"times one core": ratio, "goal": "12 on 16 cores"})


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus")
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--recipe", action="append", choices=RECIPES)
    parser.add_argument("--results", default="gpu-results.jsonl", metavar="FILE")
    parser.add_argument("--minutes", type=float, default=9, help="that each part may take")
    parser.add_argument("--smoke", action="store_true", help="tiny and uncompiled, for any CPU")
    parser.add_argument("--in-process", action="store_true", help="one job at a time, to debug")
    options = parser.parse_args(argv)
    has_gpu = torch.cuda.is_available()
    if not (has_gpu or options.smoke):
        parser.error("there is no GPU: --smoke rehearses on a CPU")
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options, Path(scratch))
        versions = {module.__name__: str(module.__version__) for module in (torch, transformers)}
        card = torch.cuda.get_device_name() if has_gpu else "CPU"
        benchmark.record("machine", {"device": card, "cores": os.cpu_count(), **versions})
        for part in options.only or PARTS[not has_gpu :]:  # a CPU has no flash kernel
            benchmark.run(part)
    return int(benchmark.failures > 0)


if __name__ == "__main__":
    from benchmarks import gpu  # workers must find the jobs, and their state, by this name

    sys.exit(gpu.main())
