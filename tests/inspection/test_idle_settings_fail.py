"""A setting that changes nothing in the rows fails the check, which says why."""

import pytest

import corpusforge
from tests.building import BPE, WORDPIECE, made_up_texts, shard_rows, write_jsonl
from tests.inspection.damage import findings, off

CHINESE = "图书馆今天关门。港口的潮水在清晨上涨。"


def build(tmp_path, recipe, texts, tokenizer=WORDPIECE, **settings):
    source, folder = write_jsonl(tmp_path / "in.jsonl", texts), tmp_path / "out"
    options = {"tokenizer": tokenizer, "max_length": 64, "validation": 0, "settings": settings}
    return folder, corpusforge.build(recipe, source, folder, workers=1, **options)


@pytest.mark.parametrize(
    ("text", "tokenizer", "segmenter", "advice"),
    [
        (CHINESE, "google-bert/bert-base-chinese", None, "text.segmenter=rjieba"),
        ("図書館は今日お休みです。港の潮が満ちました。", BPE, None, "segmenter"),
        ("図書館は今日お休みです。港の潮が満ちました。", BPE, "rjieba", "segmenter"),
        ("ห้องสมุดปิดวันนี้ น้ำขึ้นในตอนเช้า ", BPE, None, "segmenter"),
        (CHINESE, "google-bert/bert-base-chinese", "rjieba", None),
        ("도서관은 오늘 문을 닫습니다. ", BPE, None, None),
    ],
)
def test_whole_words_need_a_segmenter_in_a_script_without_spaces(
    text, tokenizer, segmenter, advice, tmp_path
):
    texts = [f"{number} {text * 4}" for number in range(20)]
    folder, _ = build(tmp_path, "bert-wwm", texts, tokenizer, **{"text.segmenter": segmenter})
    assert off(folder) == ({"word boundaries"} if advice else set())
    assert not advice or advice in findings(folder)["word boundaries"].found


def test_entity_masks_need_entities(tmp_path):
    (tmp_path / "terms").write_text("Zzyzx Road")
    settings = {
        "select.unit": "entity",
        "text.phrases": None,
        "text.entities": f"terms:{tmp_path}/terms",
    }
    folder, _ = build(tmp_path, "ernie", made_up_texts(20), **settings)
    assert off(folder) == {"entities"}


def test_runs_that_go_with_a_row_of_unknown_tokens_are_counted_as_that(tmp_path):
    folder, manifest = build(tmp_path, "xlnet", [*made_up_texts(30), "🦜 " * 130])
    assert list(manifest.counts["train"]["main"].left_out_tokens) == [
        "runs with a row of only unknown tokens"
    ]
    assert len(shard_rows(folder)) % 8 == 0


def test_the_advice_for_a_text_on_each_line_works(tmp_path):
    (source := tmp_path / "in.txt").write_text("\n".join(made_up_texts(6)))

    def build_by(documents):
        settings = {"input.documents": documents}
        return corpusforge.build(
            "bert", source, tmp_path / documents, max_length=64, settings=settings
        )

    for documents in "file", "block":
        with pytest.raises(corpusforge.CorpusforgeError, match="--documents line") as refusal:
            build_by(documents)
        assert f"--documents {documents}" not in str(refusal.value)
    assert build_by("line").corpus.total("documents") == 6
