"""Whatever stops a build, no reader is misled, and the same command finishes it."""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from itertools import count

import numba
import numpy as np
import pytest

from corpusforge import CorpusforgeError
from corpusforge.engine.verify import verify
from corpusforge.jobs.executors import LocalExecutor
from corpusforge.jobs.memory import Resources
from corpusforge.store.manifest import read_manifest
from tests.building import ROOT, made_up_texts, write_jsonl
from tests.engine.support import (
    After,
    arguments,
    build,
    contents,
    exit_code,
    fork,
    interrupt,
    published,
)


def is_finished(folder):
    """If it claims to be, it must be sound."""
    if (folder / "manifest.json").exists():
        assert verify(folder, workers=1) == []
        return True
    with pytest.raises(CorpusforgeError, match=r"unfinished|not a built dataset"):
        read_manifest(folder)
    return False


def test_twenty_kills_at_random_moments_change_no_byte(source, tmp_path, reference):
    started = time.perf_counter()
    assert exit_code(fork(lambda: build(source, tmp_path / "timed", workers=2))) == 0
    rng, seconds, kills = random.Random(0), time.perf_counter() - started, 0
    for attempt in range(200):
        out = tmp_path / f"out-{attempt}"
        child = fork(lambda: build(source, out, workers=2))  # noqa: B023
        time.sleep(rng.uniform(0, seconds))
        os.kill(child, signal.SIGKILL)
        if exit_code(child) == 0:
            seconds *= 0.8
        else:
            kills += out.exists() and not is_finished(out)
            build(source, out)
            assert contents(out) == reference
        if kills == 20:
            return
    pytest.fail(f"only {kills} kills fell inside a build")


def die_while_publishing(step):
    """Be killed just before that change to the disk, counting from the list of owned files."""
    steps, began = count(), False

    def hook(event, details):
        nonlocal began
        if event in ("os.rename", "os.remove", "os.rmdir") and "partial" not in str(
            details[:2][-1]
        ):
            began |= "owned.json" in str(details)
            if began and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


@pytest.mark.parametrize("then", ["the same", "the old one"])
def test_a_kill_at_each_step_of_replacing_a_dataset(tmp_path, then):
    source = write_jsonl(tmp_path / "in.jsonl", made_up_texts(18))
    old, new = {"seed": 0}, {"seed": 1, "validation": 0}
    assert "validation" in build(source, tmp_path / "old", **old).counts
    build(source, tmp_path / "new", **new)
    wanted, expected = (new, "new") if then == "the same" else (old, "old")
    states = set()
    for step in count():
        out = shutil.copytree(tmp_path / "old", tmp_path / f"out-{step}")

        def replace(step=step, out=out):
            die_while_publishing(step)
            build(source, out, overwrite=True, **new)

        if exit_code(fork(replace)) == 0:
            break
        states.add(is_finished(out) and read_manifest(out).recipe.seed + 1)
        build(source, out, overwrite=True, **wanted)
        found = published(out) if wanted is old else contents(out)
        assert found == contents(tmp_path / expected), f"step {step}"
    assert states == {1, False, 2}


@pytest.mark.parametrize("stage", ["Tokenising", "Writing train"])
def test_a_rerun_does_only_the_unfinished_tasks_and_says_so(
    source, out, reference, written, command, stage
):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    written.clear()
    assert exit_code(fork(lambda: build(source, out, progress=After(stage, 4, die)))) != 0
    code, _, messages = command(*arguments(source, out, "--workers=3"))

    assert code == 0 and f"{stage}: 4 of " in messages and "already done" in messages
    assert contents(out) == reference
    folders = ["corpus/", "validation/", "train/", "identities/"]
    tasks = [path for folder in folders for path in sorted(reference) if path.startswith(folder)]
    first = tasks.index("corpus/part-00004.arrow" if stage[0] == "T" else "train/shard-00004.arrow")
    assert sorted(written) == sorted(tasks[first:])


def test_staged_work_that_was_damaged_is_done_again(source, out, reference):
    with pytest.raises(KeyboardInterrupt):
        build(source, out, progress=After("Writing train", 2, interrupt))
    for name in "part-00001.arrow", "part-00002-*":
        next(out.rglob(name)).write_bytes(b"")

    build(source, out)
    assert contents(out) == reference


@pytest.mark.parametrize("limit", [300, 7000])
def test_a_full_disk_is_one_line_and_a_rerun_finishes(source, out, reference, command, limit):
    resource = pytest.importorskip("resource")

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        code, _, messages = command(*arguments(source, out))
        assert code == 1 and "File too large" in (line := messages.splitlines()[-1])
        assert line.startswith(f"error: cannot finish {out}") and "rerun" in line

    assert exit_code(fork(fill)) == 0
    assert not is_finished(out) and not list(out.rglob("*.partial"))
    build(source, out)
    assert contents(out) == reference


def test_ctrl_c_is_one_line_and_keeps_the_work(source, out):
    words = arguments(source, out, "--set=copies=3000", "--workers=2")
    program = [sys.executable, "-m", "corpusforge", *words]
    with subprocess.Popen(program, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        assert "Writing train\n" in iter(process.stderr.readline, "")
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "Interrupted: run the same command again to finish.\n"

    assert process.returncode == 130
    assert not is_finished(out) and list(out.rglob("results/part-*"))


def test_ctrl_c_inside_a_kernel_is_no_crash():
    two_arrays = numba.njit(nogil=True)(lambda size: (np.ones(size), np.ones(size)))
    two_arrays(1)

    def interrupted():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        for _ in range(3):
            started = LocalExecutor().start(two_arrays, 1, Resources())
            with pytest.raises(KeyboardInterrupt), started as submit:
                threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT]).start()
                deque((submit(1 << 22, 0) for _ in range(10_000)), 0)

    assert exit_code(fork(interrupted)) == 0


def test_a_second_build_is_refused_while_the_first_runs(source, out, reference):
    def rival():
        with pytest.raises(CorpusforgeError, match="another build is writing"):
            build(source, out, seed=5, overwrite=True)

    codes = []
    build(
        source, out, progress=After("Tokenising", 2, lambda: codes.append(exit_code(fork(rival))))
    )
    assert codes == [0] and contents(out) == reference


def test_builds_that_start_together_leave_one_sound_dataset(source, out, reference):
    def race():
        try:
            build(source, out)
        except CorpusforgeError as error:
            assert "another build is writing" in str(error)

    assert [exit_code(child) for child in [fork(race) for _ in range(4)]] == [0] * 4
    assert published(out) == reference
