"""What the comparisons share. Each measurement is the CPU time of a new process, on one core."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import TypeVar

HERE = Path(__file__).parent
TOKENIZERS_1 = HERE.parent / "build" / "tokenizers-1"  # it cannot be installed beside 0.23
ONE_THREAD = {"RAYON_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1"}

Key = TypeVar("Key", bound=Hashable)
Result = dict[str, float]  # seconds, MB a second as "speed", and for a build its start-up


def ours(recipe: str, corpus: Path, settings: Mapping[str, object] | None = None) -> Result:
    return _run(corpus, "timed_build.py", recipe, corpus, json.dumps(settings or {}))


def theirs(tool: str, corpus: Path, tokenizer: Path) -> Result:
    if tool in ("datasets", "datatrove"):
        return _run(corpus, "routes.py", tool, corpus, tokenizer)
    if tool == "tokenizers_1" and not TOKENIZERS_1.exists():
        install = ["install", "-q", "--no-deps", "--target", TOKENIZERS_1, "tokenizers>=1,<2"]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    first = [TOKENIZERS_1] if tool == "tokenizers_1" else []
    return _run(corpus, "bare_tokenizer.py", tool, corpus, tokenizer, *first)


def gigatoken_files(corpus: Path, tokenizer: Path) -> Result:
    return _run(corpus, "file_route.py", corpus, tokenizer)


def take_turns(runs: Mapping[Key, Callable[[], Result]], rounds: int) -> dict[Key, list[Result]]:
    """A tool that fails on a tokenizer has no results."""
    results = defaultdict(list)
    for _ in range(rounds):
        for key, run in runs.items():
            try:
                result = run()
                results[key].append(result)
                print(key, result, file=sys.stderr)
            except subprocess.CalledProcessError as error:
                print(key, "failed:", *(error.stderr or "").splitlines()[-1:], file=sys.stderr)
    return dict(results)


def _run(corpus: Path, script: str, *arguments: object) -> Result:
    command = [sys.executable, HERE / script, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | ONE_THREAD
    )
    result: Result = json.loads(done.stdout.splitlines()[-1])
    return result | {"speed": corpus.stat().st_size / 1e6 / result["seconds"]}
