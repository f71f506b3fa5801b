"""Other machines and object storage give the bytes of a local build."""

import pytest

from tests.building import write_jsonl
from tests.dedup.support import build, removals, unlike_texts
from tests.engine.support import contents
from tests.engine.test_ray import cluster, ray_environment  # noqa: F401
from tests.s3 import bucket  # noqa: F401


@pytest.fixture
def job(tmp_path, out):
    """Inputs and options that need every kind of job. They are built into `out`."""
    texts = unlike_texts(30, 80)
    build(write_jsonl(tmp_path / "a.jsonl", [*texts, texts[0]]), tmp_path / "old", dedup="exact")
    inputs = [tmp_path / "old", write_jsonl(tmp_path / "b.jsonl", [f"New! {texts[1]}"])]
    options = {"dedup": "near", "decontaminate": texts[2:3], "validation_input": texts[3:5]}
    options["settings"] = {"window_tokens": 1 << 16}
    build(inputs, out, **options)
    assert removals(out) == {"exact": {3: 32, 4: 33, 30: 0}, "near": {31: 1}, "benchmark": {2: 0}}
    return inputs, options


def test_ray(job, out, tmp_path, request):
    pytest.importorskip("ray")
    request.getfixturevalue("cluster")
    build(job[0], tmp_path / "ray", executor="ray", workers=2, **job[1])

    assert contents(tmp_path / "ray") == contents(out)


def test_object_storage(job, out, bucket):  # noqa: F811
    build(job[0], f"{bucket.url}/out", **job[1])

    files = {path: data for path, data in contents(out).items() if data is not False}
    assert {path: bucket.get(f"out/{path}") for path in files} == files
    assert removals(f"{bucket.url}/out") == removals(out)
