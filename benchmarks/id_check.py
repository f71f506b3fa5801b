"""The share of a build's CPU time, start-up included, that checking its ids takes.

python -m benchmarks.id_check CORPUS TOKENIZER
"""

import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import corpusforge
from corpusforge.engine.inputs import raw


def main(corpus: str, tokenizer: str) -> None:
    spent: list[float] = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.thread_time()
            result = function(*arguments)
            spent.append(time.thread_time() - start)
            return result

        return call

    raw.take_probes, raw.find_difference = timed(raw.take_probes), timed(raw.find_difference)
    with tempfile.TemporaryDirectory() as folder:
        settings = {"text.max_unknown": 1}
        corpusforge.build("gpt2", corpus, folder, tokenizer=tokenizer, settings=settings, workers=1)
    print(f"{sum(spent) / time.process_time():.1%} of {time.process_time():.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
