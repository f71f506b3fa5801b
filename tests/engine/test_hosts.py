"""What a build assumes of the system and the launcher that it runs under."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.building import ROOT

ORPHAN = """
import os, time
os.getppid = lambda parent=os.getppid(): parent  # as on Windows
from corpusforge.jobs.executors import _become_worker
_become_worker(print)
print(os.getpid(), flush=True)
time.sleep(60)
"""


def test_a_worker_dies_with_the_build_though_its_parent_id_never_changes():
    starter = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {ORPHAN!r}])"
    with subprocess.Popen([sys.executable, "-c", starter], cwd=ROOT, stdout=subprocess.PIPE) as run:
        worker = psutil.Process(int(run.stdout.readline()))
        time.sleep(1.2)
        assert worker.status() != psutil.STATUS_ZOMBIE
        run.kill()
        try:
            assert run.communicate(timeout=30)[0] == b""  # the pipe closes when the worker is gone
        finally:
            with suppress(psutil.NoSuchProcess):
                worker.kill()


@pytest.mark.parametrize(("setting", "uploads"), [(None, False), ("1", True)])
def test_under_uv_run_ray_uploads_the_current_folder_only_if_asked(setting, uploads, monkeypatch):
    """No cluster starts: Ray's own code only decides what it would send."""
    ray = pytest.importorskip("ray")
    from corpusforge.jobs import cluster

    def decide(*_, **__):
        decided.append(ray._private.worker._maybe_modify_runtime_env({}, False))

    decided, hook = [], "ray._private.runtime_env.uv_runtime_env_hook"
    monkeypatch.setattr(f"{hook}._get_uv_run_cmdline", lambda: ["uv", "run", "corpusforge"])
    monkeypatch.setattr(f"{hook}.hook", lambda environment: {"working_dir": "."})
    monkeypatch.setattr(ray, "init", decide)
    monkeypatch.setattr(cluster, "RayExecutor", dict)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", setting or "")
    if setting is None:
        monkeypatch.delenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV")
    with cluster.connect():
        assert ("working_dir" in decided[0]) == uploads
