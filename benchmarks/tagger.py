"""How well the learned tagger and mined term lists stand in for spaCy, and how fast `ernie` builds.

    python -m benchmarks.tagger agreement CORPUS.jsonl[.gz] [--sample-mb 2] [--lists]
    python -m benchmarks.tagger speed CORPUS.jsonl [--sample-mb 2]

`agreement` holds out whole documents at random, learns from the rest, and gives the F1 of exact
spans against spaCy's. `speed` gives the CPU time of each stage of a build on one worker.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa

from benchmarks.timed_build import PAGE
from corpusforge.bench.stopwatch import Stopwatch
from corpusforge.engine.build import build
from corpusforge.text.buffers import Texts
from corpusforge.text.settings import Text
from corpusforge.units.annotator import Annotator
from corpusforge.units.folding import Folding
from corpusforge.units.mining import Kind, Method, mine_terms
from corpusforge.units.passages import cut_passages
from corpusforge.units.sampling import sample_passages
from corpusforge.units.tagger import Tagger, agreement
from corpusforge.units.terms import Terms

KINDS = get_args(Kind)
UNCASED = Folding(case=True, accents=True)  # as the default tokenizer of `ernie` matches


class CpuStopwatch(Stopwatch):
    def now(self) -> float:
        return time.process_time()


def split(path: Path, held_out_bytes: float) -> tuple[Texts, Texts]:
    with pa.input_stream(path) as stream:
        documents = [json.loads(line)["text"] for line in stream.read().splitlines()]
    random.Random(0).shuffle(documents)
    sizes = np.cumsum([len(document.encode()) for document in documents])
    count = np.searchsorted(sizes, held_out_bytes) + 1
    return Texts.from_strings(documents[:count]), Texts.from_strings(documents[count:])


def print_agreement(options: argparse.Namespace) -> None:
    held_out, rest = split(options.corpus, options.held_out_mb * 1e6)
    passages, size = cut_passages(held_out), int(options.sample_mb * 1e6)
    teacher = Annotator(Text(**dict.fromkeys(KINDS, f"learned:{options.pipeline}")))
    wanted = teacher.teach(passages)
    sample = sample_passages([rest], size * 9 // 10)  # a build keeps a tenth for its own figure
    found = {"learned": Tagger.fit(sample, teacher.teach(sample)).find(passages)}
    for method in get_args(Method) if options.lists else ():
        how = {"pipeline": options.pipeline, "sample_bytes": size} if method == "spacy" else {}
        lists = {kind: mine_terms([rest], method=method, kind=kind, **how) for kind in KINDS}
        found[f"list by {method}"] = {
            kind: Terms([term for term, _ in terms], UNCASED, None).find(passages)[0]
            for kind, terms in lists.items()
        }
    print(f"{len(held_out.offsets) - 1} documents held out, {held_out.offsets[-1] / 1e6:.2f} MB\n")
    print("| Source | Entities | Phrases |\n|---|--:|--:|")
    for name, spans in found.items():
        print("|", name, *(f"| {agreement(spans[k], wanted[k]):.3f}" for k in KINDS), "|")


def print_speed(options: argparse.Namespace) -> None:
    sources = {f"text.{kind}": f"learned:{options.pipeline}" for kind in KINDS}
    page, size = (PAGE.format(n) for n in range(300)), options.corpus.stat().st_size / 1e6
    with tempfile.TemporaryDirectory() as scratch:
        for inputs, megabytes in (page, 0.01), (options.corpus, options.sample_mb):
            watch, settings = CpuStopwatch(), {**sources, "text.sample_mb": megabytes}
            watch.begin("opening", 0)  # the first build only loads spaCy and the kernels
            out = Path(scratch, "out")
            build(
                "ernie", inputs, out, settings=settings, workers=1, overwrite=True, progress=watch
            )
            stages = watch.stop()
    sampled = sum(stages.values()) - stages["learning"]
    totals = {"all but learning": sampled, "after the sample": sampled - stages["sampling"]}
    print("| Stage | CPU s | MB/s |\n|---|--:|--:|")
    for stage, seconds in (stages | totals).items():
        print(f"| {stage} | {seconds:.2f} | {size / seconds:,.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=["agreement", "speed"])
    parser.add_argument("corpus", type=Path, help="JSON Lines with a field `text`")
    parser.add_argument("--pipeline", default="en_core_web_sm")
    parser.add_argument("--held-out-mb", type=float, default=0.5)
    parser.add_argument("--sample-mb", type=float, default=Text().sample_mb)
    parser.add_argument("--lists", action="store_true", help="also score mined term lists")
    options = parser.parse_args()
    (print_speed if options.measure == "speed" else print_agreement)(options)


if __name__ == "__main__":
    main()
