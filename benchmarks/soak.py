"""Builds that meet random faults must end in the bytes of an undisturbed build.

    python -m benchmarks.soak TEXT [--faults 200] [--megabytes 0.5] [--seed 0]

A trial meets one to three faults, and is rerun until it finishes. Pieces and windows are small, so
that little text makes many jobs. The object store and the Ray cluster are on loopback.
It needs the `dev` extra and `fork`: each run is a copy of this process, with its kernels loaded.
"""

import argparse
import gzip
import json
import logging
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from pytest import MonkeyPatch

from benchmarks.scaling import real_documents, up_to
from corpusforge import CorpusforgeError, build
from corpusforge.dedup import find
from corpusforge.engine.inputs import raw
from corpusforge.engine.rows import regrouping
from corpusforge.jobs.runner import open_executor
from corpusforge.storage import lock, retry
from tests import s3
from tests.gateway import gateway

CASES: list[dict[str, Any]] = [
    {"recipe": "bert", "dedup": "near"},
    {"recipe": "gpt2"},
    {"recipe": "spanbert", "dedup": "exact"},
    {"recipe": "t5", "dedup": "near"},
    {"recipe": "elmo"},
]
SETTINGS = {"max_length": 128, "validation": 0.1, "window_tokens": 1 << 14}
SHARES = {"disk": 0.7, "store": 0.2, "Ray": 0.1}  # of the faults
FILE_EVENTS = ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link")

Checksums = dict[str, str]


class Case(NamedTuple):
    run: Callable[..., Any]  # given the output
    expected: Checksums
    events: int  # on files, in an undisturbed build


def write_input(text: str, megabytes: float, folder: Path) -> None:
    """In three formats, with exact and near copies."""
    texts = list(up_to(megabytes, real_documents(text, 2000)))
    texts += texts[::9] + [f"{text} And so on." for text in texts[::7]]
    lines = [json.dumps({"text": text}) + "\n" for text in texts]
    folder.mkdir()
    (folder / "a.jsonl").write_text("".join(lines[::3]))
    (folder / "b.jsonl.gz").write_bytes(gzip.compress("".join(lines[1::3]).encode(), 0, mtime=0))
    pq.write_table(pa.table({"text": texts[2::3]}), folder / "c.parquet")


def checksums(folder: Path) -> Checksums:
    files = filter(Path.is_file, folder.rglob("*"))
    return {str(p.relative_to(folder)): xxhash.xxh3_128_hexdigest(p.read_bytes()) for p in files}


def forked(work: Callable[[], Any]) -> Any:
    """Its result, or "killed"."""
    receiver, sender = Pipe(duplex=False)
    if not (child := os.fork()):
        try:
            sender.send(work())
        except BaseException:
            sender.send(traceback.format_exc())
        finally:
            os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if receiver.poll():
        return receiver.recv()
    return "killed" if code == -signal.SIGKILL else f"a crash, with exit code {code}"


def on_events(folder: Path, action: Callable[[int], None]) -> None:
    """For the rest of this process, tell `action` the number of each event under `folder`."""
    numbers = count()

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in FILE_EVENTS and str(arguments[0]).startswith(str(folder)):
            action(next(numbers))

    sys.addaudithook(hook)


def count_events(run: Callable[..., Any], out: Path) -> int:
    seen: list[int] = []
    on_events(out, seen.append)
    run(out, workers=1)
    return len(seen)


def strike(fault: str, rng: random.Random) -> None:
    if fault == "full disk":  # from now on, the kernel cuts longer writes short
        limit = rng.choice([0, 100, 10_000])
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    else:
        number = signal.SIGKILL if fault == "kill" else signal.SIGINT
        threading.Timer(rng.uniform(0, 0.002), os.kill, [os.getpid(), number]).start()


def outcome(run: Callable[[], Any]) -> str:
    try:
        run()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    except KeyboardInterrupt:
        return "interrupted"
    except CorpusforgeError as error:
        return "full" if "File too large" in str(error) else str(error)
    return "finished"


def disk_trial(case: Case, other: Case, out: Path, rng: random.Random) -> tuple[list[str], Any]:
    """Some trials replace another dataset."""
    if replaces := rng.random() < 0.3:
        forked(partial(outcome, partial(other.run, out)))
    run, faults = partial(case.run, out, overwrite=replaces, workers=rng.choice([1, 2, 3])), []

    def disturbed(fault: str, moment: int) -> str:
        on_events(out, lambda number: strike(fault, rng) if number == moment else None)
        return outcome(run)

    for _ in range(rng.randint(1, 3)):
        fault = rng.choice(["kill", "kill", "Ctrl-C", "full disk"])
        end = forked(partial(disturbed, fault, rng.randrange(case.events)))
        if end == {"kill": "killed", "Ctrl-C": "interrupted", "full disk": "full"}[fault]:
            faults.append(fault)
        elif end != "finished":
            return faults, end
    end = forked(partial(outcome, run))
    return faults, checksums(out) if end == "finished" else end


def store_trial(case: Case, other: Case, out: Path, rng: random.Random) -> tuple[list[str], Any]:
    """A run meets three outages of up to 12 requests, or two and a kill."""
    patch = MonkeyPatch()
    s3.server()
    name = forked(lambda: s3.new_bucket(patch, out.parent).name)

    def disturbed(plan: dict[int, Any]) -> Any:
        bucket, numbers = s3.new_bucket(patch, out.parent)._replace(name=name), count()

        def fault(_: object) -> Any:
            if (found := plan.get(next(numbers))) == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            return found

        with gateway(bucket.endpoint) as server:
            s3.send_to(patch, server.url)
            server.fault = fault
            case.run(f"{bucket.url}/out", workers=2)
        found = {key[4:]: xxhash.xxh3_128_hexdigest(bucket.get(key)) for key in bucket.keys()}  # noqa: SIM118
        return found, next(numbers)

    faults: list[str] = []
    for is_killed in [True] * rng.randint(0, 1) + [False]:
        # Not at the very start: an address that never answered is refused, not waited for.
        moments = sorted(rng.sample(range(12, case.events, 12), 3))
        kinds = [rng.choice([503, 503, 500, "drop", "cut", "unanswered"]) for _ in moments]
        kinds[-1] = "kill" if is_killed else kinds[-1]
        plan = {
            moment + later: kind
            for moment, kind in zip(moments, kinds, strict=True)
            for later in range(rng.randint(1, 12))
        }
        end = forked(partial(disturbed, plan))
        if isinstance(end, str) and end != "killed":
            return faults, end
        met = [k for m, k in zip(moments, kinds, strict=True) if end == "killed" or m < end[1]]
        faults += [str(kind) for kind in met]
    return faults, end[0]


class WorkerKiller:
    """Progress that kills a busy worker of this process's own cluster now and then."""

    def __init__(self, rng: random.Random) -> None:
        self._rng, self.faults = rng, list[str]()

    def begin(self, stage: str, total: int) -> None:
        pass

    def advance(self, amount: int) -> None:
        if self._rng.random() < 0.15 and len(self.faults) < 4:
            with suppress(psutil.Error):
                workers = psutil.Process().children(recursive=True)
                if busy := [w for w in workers if " ".join(w.cmdline()).startswith("ray::_")]:
                    self._rng.choice(busy).kill()
                    self.faults.append("lost worker")


def ray_trial(case: Case, other: Case, out: Path, rng: random.Random) -> tuple[list[str], Any]:
    killer = WorkerKiller(rng)
    end = outcome(partial(case.run, out, executor="ray", workers=2, progress=killer))
    return killer.faults, checksums(out) if end == "finished" else end


def soak(place: str, cases: list[Case], wanted: float, out: Path, seed: int) -> int:
    """Prints what it met, and gives the number of trials that ended wrongly."""
    trial = {"disk": disk_trial, "store": store_trial, "Ray": ray_trial}[place]
    met, wrong, number = Counter[str](), 0, 0
    while met.total() < wanted and wrong < 5:
        case, other = cases[number % len(cases)], cases[(number + 1) % len(cases)]
        faults, end = trial(case, other, out, random.Random(f"{seed} {place} {number}"))
        if end != case.expected:
            wrong += 1
            shown = end if isinstance(end, str) else sorted(end.items() ^ case.expected.items())
            print(f"{place}, trial {number}, after {faults}: {shown}", flush=True)
        shutil.rmtree(out, ignore_errors=True)
        met.update(faults)
        number += 1
    kinds = ", ".join(f"{kind} {times}" for kind, times in met.most_common())
    print(f"{place}: {number - wrong} of {number} identical, after {met.total()} faults ({kinds})")
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", help="a folder, file or glob")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--megabytes", type=float, default=0.5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=SHARES, default=SHARES)
    options, patch, wrong = parser.parse_args(), MonkeyPatch(), 0
    patch.setattr(raw, "SLICE_BYTES", 1 << 16)
    patch.setattr(regrouping, "_JOB_BYTES", 1 << 18)
    patch.setattr(find, "_KEYS_PER_JOB", (256, 256))
    patch.setattr(find, "_MOST_MERGES", 4)
    patch.setattr(lock, "RENEWAL_SECONDS", 0.5)
    patch.setattr(retry, "PATIENCE_SECONDS", 120)
    patch.setenv("TOKENIZERS_PARALLELISM", "false")  # its threads would not survive a fork
    patch.delenv("RAY_ADDRESS", raising=False)
    logging.getLogger("corpusforge").setLevel(logging.ERROR)

    with tempfile.TemporaryDirectory() as scratch:
        source, out, cases = Path(scratch, "in"), Path(scratch, "out"), []
        write_input(options.text, options.megabytes, source)
        for case in CASES:
            run = partial(build, case["recipe"], source, dedup=case.get("dedup"), settings=SETTINGS)
            run(out, workers=1)
            expected = checksums(out)
            shutil.rmtree(out)
            cases.append(Case(run, expected, forked(partial(count_events, run, out))))
            shutil.rmtree(out)
        for place in filter(options.only.__contains__, SHARES):  # Ray last: no fork may follow
            with open_executor("ray" if place == "Ray" else "local"):
                wrong += soak(place, cases, SHARES[place] * options.faults, out, options.seed)
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
