"""The reader's own files, which pages speak of, made up."""

import csv

from tests.building import made_up_texts, write_jsonl


def write_files_for(page, folder):
    write_jsonl(folder / "corpus.jsonl", made_up_texts(100))
    if page in _FURTHER:
        _FURTHER[page](folder)


def _write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def _write_labelled(folder):
    for seed, name in enumerate(["train.csv", "dev.csv"]):
        labels = ["harbour", "market"] * 4
        texts = made_up_texts(len(labels), sentences=1, seed=seed)
        _write_csv(folder / name, ["text", "label"], zip(texts, labels, strict=True))


def _finetuning(folder):
    words = {"good": ["fine", "bright", "lovely", "warm"], "bad": ["dull", "cold", "poor", "grim"]}
    for name, nouns in ("train.csv", "film book play song tale show"), ("dev.csv", "novel opera"):
        rows = [
            (f"A {word} {noun}.", label)
            for noun in nouns.split()
            for label in words
            for word in words[label]
        ]
        _write_csv(folder / name, ["text", "label"], rows)


def _walkthrough(folder):
    _write_csv(folder / "articles.csv", ["id", "body"], enumerate(made_up_texts(100)))
    (folder / "terms.txt").write_text("Lake Tarn\nold stone bridge\n")
    _write_labelled(folder)


def _duplicates(folder):
    texts = made_up_texts(40, seed=1)
    records = [{"text": text, "url": f"example.org/{n}"} for n, text in enumerate(texts * 2)]
    write_jsonl(folder / "web.jsonl", records)
    write_jsonl(folder / "benchmark.jsonl", [{"question": texts[0]}])
    write_jsonl(folder / "january.jsonl", [{"body": text} for text in made_up_texts(9, seed=2)])


def _choosing(folder):
    _duplicates(folder)
    texts = enumerate(made_up_texts(100, seed=3))
    records = [{"text": text, "score": n % 6, "url": f"example.org/{n}"} for n, text in texts]
    write_jsonl(folder / "scored.jsonl", records)
    (folder / "takedowns.txt").write_text("example.org/7\nexample.org/8\n")


def _chinese(folder):
    texts = [f"图书馆{day}号关门。研究人员正在讨论量子退火。" * 4 for day in range(1, 41)]
    write_jsonl(folder / "chinese.jsonl", texts)


def _entities(folder):
    ends = " They rowed to Lake Tarn at noon."
    write_jsonl(folder / "corpus.jsonl", [text + ends for text in made_up_texts(100)])


def _inputs(folder):
    (folder / "export").mkdir()
    _write_csv(folder / "export/articles.csv", ["id", "body"], enumerate(made_up_texts(100)))
    (folder / "export/README.md").write_text("Articles about the harbour.\n")


_FURTHER = {
    "README.md": _duplicates,
    "docs/chinese.md": _chinese,
    "docs/choosing.md": _choosing,
    "docs/duplicates.md": _duplicates,
    "docs/entities.md": _entities,
    "docs/inputs.md": _inputs,
    "docs/units.md": _entities,
    "docs/finetuning.md": _finetuning,
    "docs/walkthrough.md": _walkthrough,
}
