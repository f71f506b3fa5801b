import os
import random
import signal

import pytest

import corpusforge
from corpusforge.dedup import find
from corpusforge.engine import identities
from corpusforge.engine.verify import verify
from corpusforge.report.summary import summarise
from tests.building import BPE, UNIGRAM, WORDPIECE, shard_bytes, write_jsonl
from tests.dedup.support import build, in_rows, removals, unlike_texts, words
from tests.engine import support
from tests.engine.support import After, contents, exit_code, flip_a_bit, fork, interrupt


def jaccard(one, other):
    a, b = ({tuple(own[n : n + 5]) for n in range(len(own) - 4)} for own in (one, other))
    return len(a & b) / len(a | b)


@pytest.fixture
def mixed(tmp_path):
    """Documents 100 to 119 copy 0 to 19, and 120 to 139 nearly copy 20 to 39."""
    texts = unlike_texts(100, 80)
    near = [f"{text.upper()} Read more" for text in texts[20:40]]
    halves = {"a.jsonl": texts, "b.jsonl": [*texts[:20], *near, "", ""]}
    return [write_jsonl(tmp_path / name, records) for name, records in halves.items()]


@pytest.mark.parametrize("dedup", [None, "exact", "near"])
def test_the_first_stays_and_the_rest_are_counted(mixed, out, dedup):
    manifest = build(mixed, out, dedup=dedup)

    expected = {"exact": {100 + n: n for n in range(20)}} if dedup else {}
    expected |= {"near": {120 + n: 20 + n for n in range(20)}} if dedup == "near" else {}
    assert removals(out) == expected
    assert in_rows(out) == set(range(140)).difference(*expected.values())
    first, second = manifest.corpus.input_counts
    assert (first.removed, second.documents) == ({}, 42)
    assert {reason: n for reason, (n, _) in second.removed.items()} == dict.fromkeys(expected, 20)
    kept = manifest.corpus.total("tokens") - sum(tokens for _, tokens in second.removed.values())
    assert manifest.counts["train"]["main"].text_tokens == kept + len(in_rows(out))  # and the ends
    assert bool(manifest.corpus.verdicts) == bool(dedup)
    assert ("14% of the documents (20) repeat" in str(summarise(manifest))) == (not dedup)
    assert verify(out) == []


def test_with_nothing_to_remove_the_folder_is_as_without_dedup(tmp_path, out):
    source = write_jsonl(tmp_path / "a.jsonl", unlike_texts(80))
    build(source, tmp_path / "plain", validation=0.2)

    assert not build(source, out, validation=0.2, dedup="near").corpus.verdicts
    assert shard_bytes(out) == shard_bytes(tmp_path / "plain")


@pytest.mark.parametrize(("bands", "rows"), [(16, 6), (5, 3)])
def test_pairs_over_the_threshold_are_found_as_the_band_formula_says(
    tmp_path, out, monkeypatch, bands, rows
):
    monkeypatch.setattr(support.raw, "SLICE_BYTES", 200_000)
    shared, pairs = [30, 48, 53, 54, 55, 57, 61], 400
    texts = []
    for seed in range(len(shared) * pairs):
        one, common = words(64, seed), shared[seed // pairs]
        texts += [one, one[:common] + words(64 - common, f"other {seed}")]
    source = write_jsonl(tmp_path / "a.jsonl", list(map(" ".join, texts)))
    build(source, out, dedup="near", bands=f"{bands}x{rows}", settings={"window_tokens": 1 << 20})

    found = removals(out)["near"]
    assert all(match == document - 1 for document, match in found.items())
    for step in range(len(shared)):
        similarity = jaccard(*texts[2 * pairs * step :][:2])
        due = (similarity >= 0.7) * (1 - (1 - similarity**rows) ** bands)
        share = sum(document // (2 * pairs) == step for document in found) / pairs
        assert share == pytest.approx(due, abs=0.01 * due + 3.5 * (due * (1 - due) / pairs) ** 0.5)


def test_a_chain_of_small_edits_removes_no_unlike_text(tmp_path, out):
    chain = [words(1000, 0)[start : start + 200] for start in range(0, 800, 4)]
    build(write_jsonl(tmp_path / "a.jsonl", [*map(" ".join, chain * 2)]), out, dedup="near")

    found = removals(out)
    gone, kept = found["near"] | found["exact"], in_rows(out)
    assert set(gone.values()) <= kept and 10 < len(kept) < 50 and max(kept) < len(chain)
    assert min(jaccard(chain[a % len(chain)], chain[b]) for a, b in gone.items()) >= 0.7


@pytest.mark.parametrize(("shared", "own", "count"), [(7, 1, 900), (120, 28, 300), (2000, 560, 40)])
def test_pages_of_one_template_stay_and_their_near_copies_go(out, shared, own, count):
    head = words(shared, "template")
    pages = [[*head, f"page{n}", *words(own - 1, n)] for n in range(count)]
    assert 0.6 <= jaccard(*pages[:2]) < 0.68
    copies = [[*page, "more"] for page in pages[:5]] if own > 1 else pages[:5]
    texts = [*map(" ".join, pages), *(" ".join(own).upper() for own in copies)]
    build(iter(texts), out, dedup="near")

    assert removals(out) == {"near": {count + n: n for n in range(5)}}


def test_operators_and_digits_tell_short_texts_apart(out):
    texts = [f"What is 12 {sign} 7?" for sign in ("+", "-", "×", "/", "*", "%", "<", "<=", "!=")]
    texts += ["1.25 + 2", "12.5 + 2", "-12.5 + 2", "(1 + 2) * 3", "1 + 2 * 3", "i++", "i--"]
    texts += ["a != b", "a = b", "if (!ready)", "if (ready)", "10² + 1", "102 + 1"]
    texts += [
        "½ cup",
        "¼ cup",
        "mạ",
        "mơ",
        "🙂",
        "🙁",
        "Port 80 的城市在哪里啊",
        "Port 80 的城市在哪里呢",
    ]
    build([*texts, "what is 12+7"], out, dedup="near")

    assert removals(out) == {"near": {len(texts): 0}}


def test_thai_texts_that_share_words_but_not_their_order_stay(out):
    rng = random.Random(0)
    lexicon = ["".join(rng.choices("กขคงจชดตทนบปพมยรลวสหอา", k=7)) for _ in range(4)]
    texts = ["".join(rng.choices(lexicon, k=60)) for _ in range(30)]
    build([*texts, texts[3] + "นะ"], out, dedup="near")

    assert removals(out) == {"near": {30: 3}}


@pytest.mark.parametrize("tokenizer", [BPE, "google-bert/bert-base-chinese"])
def test_chinese_and_code(tmp_path, out, tokenizer):
    rng, characters = random.Random(0), "图书馆今天关门我们明年再来看山水花鸟人大小多少学生工作城市"
    chinese = [
        "，".join("".join(rng.choices(characters, k=30)) for _ in range(9)) for _ in range(9)
    ]
    line = "    {} = {}({}[0], {})\n".format
    code = ["".join(line(*words(4, f"{n} {m}")) for m in range(60)) for n in range(9)]
    edited = [text[:99] + "新" + text[99:] for text in chinese]
    edited += ["# Licensed\n" + text.replace("    ", "\t").replace(" = ", "=") for text in code]
    source = write_jsonl(tmp_path / "a.jsonl", chinese + code + edited)
    build(source, out, "roberta", tokenizer=tokenizer, dedup="near")

    assert removals(out) == {"near": {18 + n: n for n in range(18)}}


@pytest.mark.parametrize("tokenizer", [WORDPIECE, UNIGRAM])
def test_no_group_has_a_document_on_both_sides(mixed, out, tokenizer):
    build(mixed, out, "roberta", tokenizer=tokenizer, dedup="near", validation=0.4)

    train, validation = in_rows(out), in_rows(out, "validation")
    assert len(validation) > 20 and not train & validation
    assert train | validation == set(range(100))


def test_the_bytes_depend_on_no_cut_worker_stop_or_damage(mixed, tmp_path, monkeypatch, written):
    options = {"dedup": "near", "validation": 0.2, "decontaminate": tmp_path / "test.txt"}
    options["decontaminate"].write_text(unlike_texts(1, first=50)[0])
    monkeypatch.setattr(find, "_KEYS_PER_JOB", (500, 500))
    manifest = build(mixed, whole := tmp_path / "whole", **options)
    expected, jobs = contents(whole), len(written)

    stages = "Hashing documents", "Merging keys", "Sketching documents", "Comparing documents"
    for stage in *stages, "Removing documents":
        with pytest.raises(KeyboardInterrupt):
            build(mixed, tmp_path / "stopped", progress=After(stage, 1, interrupt), **options)
    build(mixed, tmp_path / "stopped", **options)
    assert contents(tmp_path / "stopped") == expected and len(written) == 2 * jobs

    kill = After("Merging keys", 2, lambda: os.kill(os.getpid(), signal.SIGKILL))
    child = fork(lambda: build(mixed, tmp_path / "killed", progress=kill, **options))
    assert exit_code(child) == -signal.SIGKILL
    build(mixed, tmp_path / "killed", **options)
    assert contents(tmp_path / "killed") == expected

    for file in manifest.corpus.verdicts[0], manifest.corpus.parts[-1], manifest.shards[0]:
        flip_a_bit(whole / file.path)
        assert len(verify(whole)) == 1
        build(mixed, whole, **options)
        assert contents(whole) == expected

    monkeypatch.undo()
    build(mixed, tmp_path / "uncut", workers=3, **options)
    assert shard_bytes(tmp_path / "uncut") == shard_bytes(whole)
    assert removals(tmp_path / "uncut") == removals(whole)


def test_copies_are_counted_without_dedup(tmp_path, out):
    texts = unlike_texts(3000, 3)
    assert build(write_jsonl(tmp_path / "a.jsonl", texts + texts[:1000]), out).corpus.copies == 1000


def test_the_share_of_copies_in_a_large_corpus_is_estimated(tmp_path, out, monkeypatch):
    monkeypatch.setattr(identities, "COUNTED_EXACTLY", 1000)
    monkeypatch.setattr(identities, "_DOCUMENTS_PER_FILE", 500)
    texts = unlike_texts(3000, 3)
    manifest = build(write_jsonl(tmp_path / "a.jsonl", texts + texts[:1000]), out)

    assert len(manifest.identities) > 1
    assert manifest.corpus.copies == pytest.approx(1000, rel=0.15)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dedup": "fuzzy"}, "exact or near"),
        ({"bands": "9x9"}, "without --dedup near"),
        ({"dedup": "near", "bands": "0x8"}, "like 14x8"),
        ({"dedup": "near"}, "built with no --dedup: replace it"),
    ],
)
def test_mistakes(mixed, out, options, words):
    build(mixed, out)
    with pytest.raises(corpusforge.CorpusforgeError, match=words):
        build(mixed, out, **options)
