"""The CPU time of choosing documents from a tokenised corpus, beside that of tokenising them.

python -m benchmarks.choosing CORPUS TOKENIZER [DOCUMENTS]

CORPUS is JSON Lines. Its text is cut into documents of about 400 bytes, each with a score and a
URL, and is repeated as often as that takes. Each build is a new process with one worker.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

_CHARACTERS = 400


def _texts(corpus: Path) -> Iterator[str]:
    with corpus.open(encoding="utf-8") as lines:
        for text in (json.loads(line)["text"] for line in lines):
            yield from (text[n : n + _CHARACTERS] for n in range(0, len(text), _CHARACTERS))


def _build(*arguments: object) -> tuple[float, int]:
    """Return a build's CPU seconds and its peak memory in MB."""
    command = [sys.executable, "-m", "corpusforge", "build", "corpus", "--workers=1"]
    process = subprocess.Popen([*command, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("a build failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def main(corpus: str, tokenizer: str, documents: str = "10000000") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, texts = Path(name), islice(cycle(_texts(Path(corpus))), int(documents))
        with (source := folder / "scored.jsonl").open("w", encoding="utf-8") as file:
            for n, text in enumerate(texts):
                record = {"text": f"{n} {text}", "score": n * 7919 % 500 / 100, "url": f"a.org/{n}"}
                file.write(json.dumps(record) + "\n")
        (folder / "list").write_text(
            "".join(f"a.org/{n}\n" for n in range(0, int(documents), 9973))
        )
        raw, built = [source, f"--tokenizer={tokenizer}"], folder / "tokenise"
        runs = {
            "tokenise": [*raw, "--keep-field=score", "--keep-field=url"],
            "tokenise, no fields": raw,
            "--where": [built, "--where=score >= 3"],
            "--sample": [built, "--sample=0.1"],
            "--exclude": [built, f"--exclude=url={folder / 'list'}"],
        }
        results = {name: _build(*words, "-o", folder / name) for name, words in runs.items()}
    for name, (seconds, memory) in results.items():
        print(f"{name:20} {seconds:7.1f} s {seconds / results['tokenise'][0]:6.2f}× {memory:6} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
