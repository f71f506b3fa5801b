"""How fast each source finds and marks its units, apart from tokenising and from loading.

    python -m benchmarks.units ENGLISH.jsonl CHINESE.jsonl

Slow sources get less of the text. The speeds are per CPU second.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.peers import write_terms
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.records import Records
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.units.annotator import Annotator

SPACY = "spacy:en_core_web_sm"
MOST_TERMS = 10**6


def documents(corpus: Path, megabytes: float) -> list[str]:
    with corpus.open("rb") as lines:
        return [json.loads(line)["text"] for line in lines.readlines(int(megabytes * 1e6))]


def write_runs(corpus: Path, path: Path) -> Path:
    """A million three-word runs of the text, which cover most of it."""
    words = " ".join(documents(corpus, 25)).split()
    runs = dict.fromkeys(" ".join(words[i : i + 3]) for i in range(0, len(words), 3))
    path.write_text("\n".join(list(runs)[:MOST_TERMS]), "utf-8")
    return path


def measure(options: Text, strings: list[str]) -> tuple[float, float]:
    """The seconds to load, and the MB a second."""
    encoder = Encoder(Tokenizer.load("google-bert/bert-base-multilingual-cased"), options)
    started = time.process_time()
    (annotator := Annotator(options)).load(encoder.tokenizer)
    annotate = annotator.for_tokenizer(encoder.tokenizer)
    loading = time.process_time() - started
    seconds = []

    def timed(*arguments: Any) -> None:
        started = time.process_time()
        annotate(*arguments)
        seconds.append(time.process_time() - started)

    for texts in map(Texts.from_strings, (strings[:1], strings)):  # the first loads kernels
        encoder.encode_records(Records(texts), timed)
    return loading, texts.offsets[-1] / 1e6 / seconds[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("english", type=Path)
    parser.add_argument("chinese", type=Path)
    options = parser.parse_args()
    english, chinese = options.english, options.chinese
    with tempfile.TemporaryDirectory() as scratch:
        common = write_terms(english, Path(scratch, "common.txt"))
        runs = write_runs(english, Path(scratch, "runs.txt"))
        measure(Text(entities=f"terms:{common}"), ["Compile the kernels."])
        common.write_text(common.read_text("utf-8") + "\n", "utf-8")  # so that it loads anew
        cases = {
            "rjieba's words": (Text(segmenter="rjieba"), chinese, 6),
            "jieba's words": (Text(segmenter="jieba"), chinese, 6),
            "jieba's names": (Text(entities="jieba"), chinese, 6),
            "100,000 terms": (Text(entities=f"terms:{common}"), english, 25),
            "a million terms": (Text(entities=f"terms:{runs}"), english, 25),
            "spaCy's entities": (Text(entities=SPACY), english, 0.3),
            "spaCy's entities and phrases": (Text(entities=SPACY, phrases=SPACY), english, 0.2),
        }
        print("| Source | Loads in | MB/s |\n|---|--:|--:|")
        for name, (text, corpus, megabytes) in cases.items():
            loading, speed = measure(text, documents(corpus, megabytes))
            print(f"| {name} | {loading:.1f} s | {speed:.3g} |", flush=True)


if __name__ == "__main__":
    main()
