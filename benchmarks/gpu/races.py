"""Times a base model on our loop against the stock model on the same rows."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch

import corpusforge
from benchmarks.gpu.checks import build, kernels_of
from benchmarks.gpu.visit import Result, Visit
from benchmarks.scaling import write_lines
from corpusforge.batches.attention import verdicts
from corpusforge.commands.train import PRETRAINING, set_up_training
from corpusforge.objectives.schema import IGNORED
from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import Execution, Learner, this_process
from corpusforge.trainers.objectives import Batch
from corpusforge.trainers.pretraining import Design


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
WARM_STEPS, HELD_BATCHES = 6, 5


def run_race(visit: Visit) -> None:
    """Both sides compile at once, and are then timed one after the other."""
    race, source = RACES[visit.part], write_lines(visit.scratch / "all.jsonl", visit.texts)
    folder = build(race.recipe, source, visit.tokenizer, 16 if visit.smoke else race.length)
    pools = {"ours": visit.pool(), "stock": visit.pool()}
    warming = {
        pool.submit(warm_up, folder, race, side, visit.smoke): f"warming {side}"
        for side, pool in pools.items()
    }
    warm, timed = visit.collect(warming, reserve=90), {}
    for side in [side for side in pools if f"warming {side}" not in warm]:
        visit.stop(pools.pop(side))  # if it is still compiling, it would slow the other
    for side, pool in pools.items():
        timed |= visit.collect({pool.submit(run_timed, side, visit.smoke): side})
        visit.stop(pool)
    if len(timed) == 2:
        ratio = min(timed["stock"].values()) / timed["ours"]["seconds"]
        visit.record("both", {"times the stock model": ratio, "goal": race.goal})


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


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()
