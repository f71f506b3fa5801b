import pytest

from tests.shared import shared_file, shared_records
from tests.sources.helpers import read, read_records, read_turns, refusal, write, write_records


@pytest.fixture(params=["a.jsonl", "a.parquet"])
def path(request, tmp_path):
    return tmp_path / request.param


def messages(*turns, keys=("role", "content")):
    return [dict(zip(keys, turn, strict=True)) for turn in turns]


PARTS = [{"type": "text", "text": "a"}, {"type": "image"}, {"type": "text", "text": "b"}]
DIALOGUES = [
    ({"turns": ["a", "b", "c"]}, [(0, "a"), (1, "b"), (0, "c")]),
    ({"turns": []}, []),
    ({"messages": messages(("system", "a"), ("user", "b"))}, [(2, "a"), (0, "b")]),
    ({"messages": messages(("assistant", None), ("tool", "a"))}, [(1, ""), (2, "a")]),
    ({"messages": messages(("developer", "a"), ("function", "b"))}, [(2, "a"), (2, "b")]),
    ({"messages": [{"role": "assistant", "function_call": {"name": "f"}}]}, [(1, '{"name": "f"}')]),
    (
        {"messages": [{"role": "assistant", "content": "a", "tool_calls": [{"id": "f"}]}]},
        [(1, 'a\n[{"id": "f"}]')],
    ),
    ({"conversation": [{"role": "bot", "content": "b", "reasoning_content": "a"}]}, [(1, "a\nb")]),
    ({"messages": messages(("tool", {"tide": 2}))}, [(2, '{"tide": 2}')]),
    ({"messages": messages(("assistant", 4))}, [(1, "4")]),
    ({"messages": messages(("user", "a"), keys=("role", "text"))}, [(0, "a")]),
    ({"messages": messages(("model", [{"text": "a"}]), keys=("role", "parts"))}, [(1, "a")]),
    ({"messages": messages(("User", PARTS))}, [(0, "a\nb")]),
    ({"messages": messages(("Jo", "a"), ("user", "b"))}, [(1, "a"), (0, "b")]),
    (
        {"messages": messages(("Jo", "a"), ("Al", "b"), ("Bo", "c"), ("Jo", "d"))},
        [(0, "a"), (1, "b"), (2, "c"), (0, "d")],
    ),
    (
        {"conversations": messages(("gpt", "a"), ("human", "b"), keys=("from", "value"))},
        [(1, "a"), (0, "b")],
    ),
]


@pytest.mark.parametrize(("record", "turns"), DIALOGUES)
def test_each_form_of_dialogue_gives_turns_and_roles(path, record, turns):
    assert read_turns(write_records(path, [record] * 4), records="dialogue") == [turns] * 4
    renamed = write_records(path, [{"chat": value} for value in record.values()])
    assert read_turns(renamed, records="dialogue", text_field="chat") == [turns]


def test_forms_of_dialogue_may_share_a_file(tmp_path):
    records, turns = zip(*DIALOGUES, strict=True)
    path = write_records(tmp_path / "a.jsonl", records)
    for length in (1, 1 << 20):
        assert read_turns(path, records="dialogue", length=length) == list(turns)


@pytest.mark.parametrize("count", [2, "2"])
def test_a_count_of_turns_may_stand_beside_them(path, count):
    write_records(path, [{"turns": count, "messages": messages(("user", "a"), ("bot", "b"))}])
    assert read_turns(path, records="dialogue") == [[(0, "a"), (1, "b")]]
    assert read(path) == ["a\nb"]


def test_real_dialogues_keep_their_turns():
    dialogues = read_turns(shared_file("dialogues/zh"), records="dialogue")
    expected = [record["turns"] for record in shared_records("dialogues/zh")]
    assert [[text for _, text in turns] for turns in dialogues] == expected


def test_what_is_no_dialogue_is_refused(path):
    for record, cause in [
        ({"text": "a"}, "--text-field"),
        ({"turns": "a"}, "must be a list"),
        ({"messages": [{"role": "user", "body": "a"}]}, "role and content"),
    ]:
        assert cause in refusal(write_records(path, [record]), records="dialogue")


def test_graded_pairs_hold_their_grade_twice(path):
    records = [{"query": f"q{index}", "title": "t", "grade": index % 3} for index in range(7)]
    expected = [[(index % 3, f"q{index}"), (index % 3, "t")] for index in range(7)]
    assert read_turns(write_records(path, records), records="graded_pair") == expected
    records[4]["grade"] = 3
    assert " 5: grade must be" in refusal(write_records(path, records), records="graded_pair")


def test_csv_holds_pairs_and_dialogues_too(tmp_path):
    path = write(tmp_path / "a.csv", "Query,Title,Grade\na,b,2\n")
    assert read_turns(path, records="graded_pair") == [[(2, "a"), (2, "b")]]
    write(path, 'query,title,grade\n"a\nb",c,0\n\nd,e,\n')
    assert "line 5: grade" in refusal(path, records="graded_pair")
    write(path, 'id,turns\n1,"[""a"", ""b""]"\n')
    assert read_turns(path, records="dialogue") == [[(0, "a"), (1, "b")]]


def test_text_files_are_refused_where_fields_are_needed(tmp_path):
    assert "plain text" in refusal(write(tmp_path / "a.txt", "a"), records="dialogue")


def spanned(*inputs):
    return [
        run.texts.data[start:stop].tobytes().decode()
        for run in read_records(*inputs, span_fields=["entities"])
        for start, stop in zip(*run.spans["entities"], strict=True)
    ]


@pytest.mark.parametrize("form", [list, lambda span: {"start": span[0], "end": span[1], "x": "y"}])
def test_spans_count_code_points(path, form):
    records = [
        {"text": "🙂 Lake Tarn", "entities": [form((2, 11)), form((0, 1))]},
        {"text": "", "entities": []},
        {"text": "在北京", "entities": [form((1, 3))]},
        {"text": "none", "entities": []},
    ]
    expected = ["Lake Tarn", "🙂", "北京"]
    assert spanned(write_records(path, records)) == expected
    records[3]["entities"] = None
    assert spanned(write_records(path, records)) == expected


def test_spans_may_have_labels_and_come_from_several_files(tmp_path):
    write(tmp_path / "a.jsonl", '{"text": "\\ud83d Tarn", "entities": [[2, 6, "LOC"]]}')
    write(tmp_path / "b.csv", 'text,entities\né Oslo,"[[2, 6]]"\nnone,\n')
    assert spanned(tmp_path) == ["Tarn", "Oslo"]


@pytest.mark.parametrize(
    ("span", "cause"),
    [([0, 3], "outside"), ([-1, 1], "outside"), ([2, 1], "reversed"), ([1], "must be")],
)
def test_an_impossible_span_is_named(path, span, cause):
    records = [{"text": "🙂a", "entities": spans} for spans in [[[0, 2]]] * 4 + [[span]]]
    message = refusal(write_records(path, records), span_fields=["entities"])
    assert " 5: " in message
    assert cause in message


def test_the_texts_own_field_cannot_hold_spans(path):
    assert "holds the text" in refusal(write_records(path, [{"text": "a"}]), span_fields=["text"])
