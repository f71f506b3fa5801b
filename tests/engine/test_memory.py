"""Memory follows the workers and the budget, not the input."""

import logging
import threading
import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusforge import CorpusforgeError
from corpusforge.engine.inputs import raw
from corpusforge.jobs.executors import LocalExecutor
from corpusforge.jobs.memory import MB, PROCESS, Budget, Resources, cgroup_limits, parse_size
from corpusforge.jobs.runner import Job, Silence, WorkerPool
from corpusforge.text import cuts
from corpusforge.text.buffers import Texts
from tests.building import BPE, UNIGRAM, WORDPIECE, made_up_texts, run_cli, write_jsonl
from tests.engine.support import build, contents
from tests.text import awkward, support


def run(task, jobs, workers, budget=10**12):
    pool = WorkerPool(LocalExecutor(), workers, Budget(budget, is_binding=True), Silence())
    return list(pool.map("", 0, task, jobs, Resources(100 * MB)))


def test_a_slow_first_task_holds_up_none_and_results_keep_their_order():
    last_is_done = threading.Event()

    def task(number):
        if number == 99:
            last_is_done.set()
        return number if number or last_is_done.wait(60) else None

    assert run(task, map(Job, range(100)), workers=2) == list(range(100))


def test_a_budget_lets_few_run_at_once_and_a_large_task_run_alone():
    running, seen, taken, pause = set(), [], [], threading.Event()

    def jobs():
        for number in range(40):
            taken.append(number)
            yield Job(number, memory=150 * MB * (number == 20))

    def task(number):
        running.add(number)
        pause.wait(0.005)
        seen.append((number, set(running), len(taken) - len(seen)))
        running.remove(number)

    run(task, jobs(), workers=32, budget=PROCESS + 350 * MB)
    assert 1 < max(len(others) for _, others, _ in seen) <= 3
    assert all(others == {20} for number, others, _ in seen if number == 20)
    assert max(waiting for _, _, waiting in seen) <= 7


def test_32_workers_under_a_gigabyte_give_the_same_bytes(source, out, reference, caplog):
    with caplog.at_level(logging.INFO, "corpusforge"):
        build(source, out, workers=32, memory="1GB")
    assert contents(out) == reference
    assert any(f"Memory allows {n} of the 32 workers" in caplog.text for n in (1, 2, 3))


def test_a_document_beyond_the_budget_is_refused_with_an_estimate(tmp_path, out):
    source = write_jsonl(tmp_path / "in.jsonl", ["tide " * 4_000_000])
    with pytest.raises(CorpusforgeError, match=r"a very long document needs about [\d,]+ MB"):
        build(source, out, "roberta", memory="600MB")


def test_each_input_file_counts_against_the_budget(tmp_path, out, monkeypatch):
    monkeypatch.setattr(raw, "PER_INPUT_FILE", 100 * MB)
    sources = [write_jsonl(tmp_path / f"{n}.jsonl", made_up_texts(9)) for n in range(3)]
    with pytest.raises(CorpusforgeError, match=r"3 input files needs about 8\d\d MB"):
        build(sources, out, "roberta", memory="700MB")


def test_a_large_tokenizer_counts_against_the_budget(source, out):
    with pytest.raises(CorpusforgeError, match=r"one worker needs about 9\d\d MB"):
        build(source, out, "roberta", tokenizer=support.XLM_ROBERTA, memory="700MB")


@pytest.mark.parametrize(
    ("text", "size"), [("600MB", 6 * 10**8), ("1.5g", 15 * 10**8), ("8 GiB", 8 << 30), (77, 77)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


def test_the_limits_of_containers_and_batch_jobs_are_found(tmp_path):
    files = {"job/memory.max": "4000", "job/step/memory.max": "max", "other/memory.max": "1"}
    for path, value in {**files, "memory/old/memory.limit_in_bytes": "3000"}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(value + "\n")

    assert cgroup_limits("0::/job/step\n", tmp_path) == [4000]
    assert cgroup_limits("5:cpu:/other\n4:memory:/old\n", tmp_path) == [3000]


def peak_allocation(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_ten_times_the_input_allocates_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "SLICE_BYTES", 1 << 19)
    text, peaks = write_jsonl(tmp_path / "one.jsonl", made_up_texts(1500)).read_text(), []
    build(tmp_path / "one.jsonl", tmp_path / "warm", settings={"window_tokens": 1 << 17})
    for copies in 1, 10:
        (source := tmp_path / f"{copies}.jsonl").write_text(text * copies)
        options = {"output": tmp_path / str(copies), "settings": {"window_tokens": 1 << 17}}
        peaks.append(peak_allocation(lambda: build(source, **options)))  # noqa: B023
    assert peaks[1] - peaks[0] < len(text)


def test_one_long_text_costs_the_encoder_little_more_than_its_ids(monkeypatch):
    monkeypatch.setattr(cuts, "_SLICE_BYTES", 1 << 20)  # so that both texts have several slices
    text = " ".join(made_up_texts(100)) + " "
    short, long = (Texts.from_strings([text * copies]) for copies in (50, 200))
    encode = support.encoder(WORDPIECE).encode
    encode(short)

    growth = peak_allocation(lambda: encode(long)) - peak_allocation(lambda: encode(short))
    assert growth < 4.5 * (len(long.data) - len(short.data))  # 2.5 of it is reserved, not touched


@pytest.mark.parametrize("tokenizer", [WORDPIECE, BPE, UNIGRAM])
@settings(max_examples=80)
@given(documents=awkward.documents, size=st.integers(1, 30))
def test_encoding_in_slices_changes_no_id_mark_or_count(tokenizer, documents, size):
    whole = support.encode(tokenizer, documents)
    with patch.object(cuts, "_SLICE_BYTES", size):
        sliced = support.encode(tokenizer, documents)

    for name in "ids", "marks", "offsets", "lost_characters":
        np.testing.assert_array_equal(getattr(sliced, name), getattr(whole, name), name)


def test_a_window_of_very_short_lines_counts_its_documents(tmp_path):
    (source := tmp_path / "lines.txt").write_text("a\n" * 1_500_000)
    options = "--documents=line", "--memory=700MB", "--validation=0"
    done = run_cli("build", "gpt2", source, "-o", tmp_path / "out", *options)
    assert done.returncode == 1 and "more than the 700 MB of --memory" in " ".join(
        done.stderr.split()
    )
