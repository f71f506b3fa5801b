"""Holds the attention kernel and each recipe's compiled bf16 step to plain fp32."""

import copy
import json
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
import transformers

import corpusforge
from benchmarks.gpu.visit import Result, Visit
from benchmarks.learning import RECIPES, WITHOUT_SPACY
from benchmarks.scaling import write_lines
from corpusforge.batches.attention import error_of_kernel, verdicts
from corpusforge.commands.train import PRETRAINING, set_up_training
from corpusforge.jobs.executors import count_workers
from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import Execution, Learner, this_process
from corpusforge.trainers.models.stock import Padded
from corpusforge.trainers.pretraining import Design

WINDOWS = {"all": (-1, -1), "causal": (-1, 0), "window": (64, 64), "causal window": (127, 0)}
WITHOUT_ANALYSERS = {
    "ernie": WITHOUT_SPACY,
    "ernie2": WITHOUT_SPACY,
    "bert-wwm-zh": {"text.segmenter": None},
}
MOST_KERNEL_ERROR, MOST_LOSS_ERROR, MOST_GRADIENT_ERROR = 0.02, 0.01, 0.1


def check_kernel(visit: Visit) -> None:
    pool, jobs = visit.pool(), {}
    for window, key_heads, dropout in product(WINDOWS, (4, 2), (0.0, 0.1)):
        name = f"{window}, 4 heads on {key_heads}, dropout {dropout}"
        jobs[pool.submit(try_kernel, key_heads, WINDOWS[window], dropout)] = name
    visit.collect(jobs)


def try_kernel(key_heads: int, window: tuple[int, int], dropout: float) -> Result:
    bounds = torch.tensor([0, 300, 301, 430, 500], device=this_process().device).int()
    error = error_of_kernel(bounds, torch.bfloat16, 4, key_heads, 64, *window, dropout)
    return {"ok": error < MOST_KERNEL_ERROR, "error": error}


def check_recipes(visit: Visit) -> None:
    pages, dialogues = [text[:4000] for text in visit.texts[:200]], visit.scratch / "turns.jsonl"
    prose = write_lines(visit.scratch / "prose.jsonl", pages)
    dialogues.write_text("".join(json.dumps({"turns": t.split(". ")}) + "\n" for t in pages))
    pool, jobs = visit.pool(count_workers(None)), {}
    for name in visit.options.recipe or RECIPES:
        source = dialogues if name == "ernie-dialogue" else prose
        make = partial(build, name, source, visit.tokenizer, 32 if visit.smoke else 256)
        jobs[pool.submit(try_recipe, make, not visit.smoke)] = name
    visit.collect(jobs)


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
