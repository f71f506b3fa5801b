"""Times the same build with more and more workers."""

import shutil
import time
from pathlib import Path

import corpusforge
from benchmarks.gpu.visit import Result, Visit
from benchmarks.scaling import real_documents, up_to, write_lines
from corpusforge.jobs.executors import count_workers


def time_builds(visit: Visit) -> None:
    documents = up_to(0.03 if visit.smoke else 500, real_documents(visit.options.corpus))
    source, cores = write_lines(visit.scratch / "large.jsonl", documents), count_workers(None)
    warm, pool = write_lines(visit.scratch / "warm.jsonl", visit.texts[:20]), visit.pool()
    jobs = {
        pool.submit(time_build, source, warm, visit.tokenizer, workers): f"{workers} workers"
        for workers in dict.fromkeys([1, cores, *(n for n in (8, 4, 2) if n < cores)])
    }
    if len(speeds := visit.collect(jobs)) == len(jobs):
        ratio = speeds[f"{cores} workers"]["MB/s"] / speeds["1 workers"]["MB/s"]
        visit.record("all cores", {"times one core": ratio, "goal": "12 on 16 cores"})


def time_build(source: Path, warm: Path, tokenizer: Path, workers: int) -> Result:
    for text in warm, source:  # the first loads the kernels
        started, output = time.perf_counter(), text.with_suffix(f".{workers}")
        corpusforge.build("roberta", text, output, tokenizer=tokenizer, workers=workers)
        seconds = time.perf_counter() - started
        shutil.rmtree(output)
    return {"MB/s": source.stat().st_size / 1e6 / seconds}
