"""Ray runs the same tasks as threads, on a real cluster of two nodes on loopback."""

import gzip
import os
import shutil
import signal
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import psutil
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

from corpusforge import CorpusforgeError
from corpusforge.engine.workspace import Workspace
from corpusforge.jobs.memory import Budget, Resources
from corpusforge.jobs.runner import Job, Silence, WorkerPool, open_executor
from corpusforge.sources.slices import InputSlice
from corpusforge.storage.listing import ListedFile
from corpusforge.store.corpus_record import Part
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer
from tests.building import ROOT, made_up_texts, write_jsonl
from tests.engine.support import After, arguments, build, contents, interrupt, tiny_tokenizer

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")


@pytest.fixture(autouse=True)
def ray_environment(monkeypatch):
    """Ray stays on loopback and to itself. Its sockets need a short path."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        monkeypatch.setenv("RAY_AUTH_TOKEN", "only-for-tests")  # or one is kept in the home folder
        monkeypatch.setenv("PYTHONPATH", str(ROOT))
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        yield Path(folder)


@pytest.fixture
def cluster(ray_environment, monkeypatch):
    import ray
    from ray.cluster_utils import Cluster

    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80 << 20}
    node |= {"resources": {"TPU": 0}, "include_log_monitor": False}  # a TPU is looked up on the net
    # With this file in its home folder, Ray asks no metadata service which cloud it is in.
    (ray_environment / "ray_bootstrap_config.yaml").write_text("{}")
    with monkeypatch.context() as patched:
        patched.setenv("HOME", str(ray_environment))
        patched.setenv("RAY_USAGE_STATS_REPORT_URL", "nowhere:")  # it reports that reports are off
        nodes = Cluster(
            True, head_node_args={**node, "include_dashboard": False, "no_monitor": True}
        )
    try:
        nodes.add_node(**node)
        monkeypatch.setenv("RAY_ADDRESS", nodes.address)
        yield nodes
    finally:
        ray.shutdown()
        nodes.shutdown()


class ReportTable:
    """A task that kills its worker in the middle of one item, the first time."""

    def __init__(self, marker):
        self.marker = marker
        self.encoder = Encoder(Tokenizer.load(str(tiny_tokenizer())), Text())

    def __call__(self, text):
        import ray

        node, nodes = ray.get_runtime_context().get_node_id(), self.marker.with_name("nodes")
        nodes.mkdir(exist_ok=True)
        (nodes / node).touch()
        deadline = time.monotonic() + 120
        while len(list(nodes.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)  # or the quicker node would take every item
        if text == "Die." and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        was_new = not vars(self.encoder._thread)
        self.encoder.tokenize(Texts.from_strings([text]))
        return node, os.getpid(), was_new


def test_two_nodes_give_the_bytes_of_threads_though_a_worker_is_killed(
    cluster, source, out, reference, monkeypatch
):
    import ray

    killed = []

    def kill_a_worker():
        raylets = [node.all_processes["raylet"][0].process.pid for node in cluster.list_all_nodes()]
        for child in (c for pid in raylets for c in psutil.Process(pid).children(recursive=True)):
            if not killed and " ".join(child.cmdline()).startswith(("ray::_run", "ray::IDLE")):
                killed.append(child)
                child.kill()

    ray.init(cluster.address, log_to_driver=False)
    monkeypatch.chdir(source.parent)
    build(
        source.name,
        out.name,
        workers=None,
        executor="ray",
        progress=After("Tokenising", 2, kill_a_worker),
    )
    assert killed and contents(out) == reference

    with open_executor("ray") as executor:
        pool = WorkerPool(executor, executor.cores, Budget(executor.memory, False), Silence())
        task, jobs = ReportTable(out.with_name("died")), [Job("Tide rose.")] * 20
        reports = list(pool.map("", 0, task, [*jobs, *jobs, Job("Die.")], Resources()))
    assert len(reports) == 41 and task.marker.exists()
    assert len({node for node, _, _ in reports}) == 2
    assert sum(was_new for _, _, was_new in reports) == len({pid for _, pid, _ in reports}) < 10

    source.write_text(source.read_text() + "{broken\n")
    with pytest.raises(CorpusforgeError, match=r"\A[^\n]*corpus\.jsonl\D+61[^\n]*\Z"):
        build(source, out, workers=None, executor="ray", overwrite=True)
    assert contents(out) == reference and ray.is_initialized()

    ray.shutdown()
    assert build(source.with_name("reference"), out.with_name("by-address"), executor="ray").shards
    assert not ray.is_initialized()


def test_the_driver_reads_no_text_in_any_format(cluster, tmp_path, out, monkeypatch):
    (folder := tmp_path / "in").mkdir()
    texts = made_up_texts(30)
    lines = write_jsonl(folder / "a.jsonl", texts).read_bytes()
    (folder / "b.jsonl").write_bytes(lines.replace(b"tide", b"ebb") + b"{broken\n")
    (folder / "c.jsonl.gz").write_bytes(gzip.compress(lines.replace(b"tide", b"flood"), 0))
    table = pa.table({"text": [text.title() for text in texts]})
    parquet.write_table(table, folder / "d.parquet")
    csv.write_csv(table, folder / "e.csv")
    packed = shutil.make_archive(tmp_path / "packed/f", "gztar", folder, "e.csv")
    zipped = shutil.make_archive(tmp_path / "g", "zip", folder)
    inputs, settings = [folder, Path(packed).parent], {"input.broken_records": "skip"}
    options = {"settings": settings, "validation_input": f"zip://b.jsonl::{zipped}"}
    build(inputs, tmp_path / "here", **options)

    def refuse(*_):
        pytest.fail("the driver reads")

    monkeypatch.setattr(ListedFile, "open", refuse)  # workers have their own, unpatched
    monkeypatch.setattr(InputSlice, "__setstate__", refuse, False)
    monkeypatch.setattr(Part, "problem_in", refuse, False)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Workspace, "move_in", lambda *_: interrupt())
        build(inputs, out, executor="ray", workers=2, **options)
    build(inputs, out, executor="ray", workers=2, **options)
    assert contents(out) == contents(tmp_path / "here")


def test_without_an_address_a_local_cluster_comes_and_goes(source, out, reference, command):
    before = psutil.Process().children(recursive=True)
    code, _, messages = command(*arguments(source, out, "--executor=ray", "--workers=1"))

    assert code == 0, messages
    assert contents(out) == reference
    assert not psutil.wait_procs(set(psutil.Process().children(True)) - set(before), 30)[1]


def test_without_ray_the_command_that_installs_it_is_given(source, out, monkeypatch):
    monkeypatch.delitem(sys.modules, "corpusforge.jobs.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(CorpusforgeError, match="pip install ray"):
        build(source, out, executor="ray")


def test_a_node_of_another_release_does_no_work():
    from corpusforge.jobs.cluster import _run

    with pytest.raises(ChildProcessError, match=r"has corpusforge .*, and the driver 0\.0\.1"):
        _run("0.0.1", b"", None, None)
