"""Runs the jobs of each part against a deadline, on shared text, and records their results."""

import argparse
import json
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import loky
import tokenizers

from benchmarks.scaling import real_documents, up_to
from corpusforge.jobs.executors import count_workers

SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *(f"<extra_id_{n}>" for n in range(100))]
VOCABULARY = 30522  # the smallest of any model that is timed
Result = dict[str, Any]  # a job has failed if "ok" is false


class Visit:
    """Runs each part's jobs in other processes, so that none can crash or outlast the visit."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.smoke = options, scratch, options.smoke
        self.part, self.pools, self.failures = "start", list[Any](), 0

    def run(self, part: str, measure: Callable[["Visit"], None]) -> None:
        self.part, self.deadline = part, time.monotonic() + 60 * self.options.minutes
        try:
            measure(self)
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
        size = 500 if self.smoke else VOCABULARY
        trainer.train_from_iterator(self.texts, size, show_progress=False, special_tokens=SPECIALS)
        trainer.save(str(path))
        return path
