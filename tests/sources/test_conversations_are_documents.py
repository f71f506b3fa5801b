import json

import pyarrow as pa
import pytest
from tokenizers import Tokenizer

import corpusforge
from tests.building import made_up_texts, shard_rows
from tests.sources.helpers import read, read_skipping, refusal, write, write_records
from tests.sources.test_turns_and_spans_keep_their_meaning import DIALOGUES, messages

CHAT = messages(("user", "Is the tide in?"), ("assistant", "Yes."))
SAID = "Is the tide in?\nYes."


@pytest.fixture(params=["a.jsonl", "a.parquet"])
def path(request, tmp_path):
    return tmp_path / request.param


@pytest.mark.parametrize(("record", "turns"), DIALOGUES)
def test_each_form_is_one_document_with_a_line_for_each_turn(path, record, turns):
    expected = ["\n".join(text for _, text in turns if text)] * 4
    [(field, value)] = record.items()

    assert read(write_records(path, [record] * 4)) == read(path, text_field=field) == expected
    assert read(write_records(path, [{"a": {"b": value}}] * 4), text_field="a.b") == expected
    assert read([record] * 4) == read(pa.Table.from_pylist([record] * 4)) == expected


def test_a_path_to_what_is_said_does_not_tear_a_conversation(path):
    shared = messages(("human", "a"), ("gpt", "b"), keys=("from", "value"))
    write_records(path, [{"messages": CHAT, "conversations": shared, "all": [{"chat": CHAT}] * 2}])

    assert read(path, text_field="messages.content") == [SAID]
    assert read(path, text_field="conversations.value") == ["a\nb"]
    assert read(path, text_field="all.chat") == read(path, text_field="all.chat.content")
    assert read(path, text_field="all.chat") == [SAID] * 2


def test_a_text_comes_before_a_conversation(path):
    records = [
        {"text": "Own.", "turns": 2, "messages": CHAT},
        {"text": None, "turns": 2, "messages": CHAT},
        {"text": None, "turns": 2, "messages": None},
    ]
    assert read(write_records(path, records)) == ["Own.", SAID, ""]
    assert read(write_records(path, [{"text": CHAT}])) == [SAID]


def test_an_empty_text_does_not_hide_a_conversation(path):
    records = [{"text": "Own.", "messages": None}, {"text": "", "messages": CHAT}]
    assert read(write_records(path, records)) == read(records) == ["Own.", SAID]
    cell = json.dumps(CHAT).replace('"', '""')
    assert read(write(path.with_suffix(".csv"), f'text,messages\n,"{cell}"\n')) == [SAID]


def test_a_prompt_and_its_completion_are_one_document(path):
    for record, text in [
        ({"prompt": CHAT[:1], "completion": CHAT[1:]}, SAID),
        ({"prompt": "The tide is", "completion": " in."}, "The tide is in."),
        ({"prompt": "Write.", "completion": "Not this.", "text": "Own."}, "Own."),
    ]:
        assert read(write_records(path, [record] * 2)) == read([record] * 2) == [text] * 2
    assert "--text-field" in refusal(write_records(path, [{"prompt": "Alone."}]))


@pytest.mark.parametrize("length", [1, 1 << 20])
def test_a_bare_list_of_messages_is_a_conversation(tmp_path, length):
    lines = write_records(tmp_path / "a.jsonl", [CHAT] * 3)
    array = write(tmp_path / "a.json", json.dumps([CHAT] * 3, indent=1))
    assert read(lines, length=length) == read(array, length=length) == [SAID] * 3
    assert read([CHAT] * 3) == [SAID] * 3
    assert read(write(array, json.dumps(CHAT, indent=1)), length=length) == [SAID]
    assert read(array, length=length, text_field="content") == SAID.split("\n")
    records = [message | {"text": "Own."} for message in CHAT]
    assert read(write(array, json.dumps(records)), length=length) == ["Own."] * 2


def test_a_system_prompt_beside_the_turns_comes_first(path):
    records = [{"system": "Be brief.", "messages": CHAT}, {"system": None, "messages": CHAT}]
    assert read(write_records(path, records)) == read(records) == [f"Be brief.\n{SAID}", SAID]


def test_a_cell_holds_a_conversation_as_json(tmp_path):
    cell = json.dumps(CHAT).replace('"', '""')
    assert read(write(tmp_path / "a.csv", f'id,messages\n1,"{cell}"\n')) == [SAID]


def test_what_may_be_no_conversation_is_refused(path):
    for record, advice in [
        ({"text": ["One.", "Two."]}, "a record of its own"),
        ({"conversation": "Hello.", "id": 1}, "--text-field"),
        ({"chat": CHAT}, "--text-field"),
    ]:
        message = refusal(write_records(path, [record]))
        assert advice in message and "--skip-broken" not in message


def test_a_broken_turn_costs_its_conversation_alone(tmp_path):
    records = [{"messages": CHAT}, {"messages": [*CHAT, 7]}, {"text": "Own."}]
    texts, [entry] = read_skipping(write_records(tmp_path / "a.jsonl", records))
    assert texts == [SAID, "Own."] and ":2: a turn must be" in entry


@pytest.mark.parametrize("steps", [["llama"], ["corpus", "llama"]])
def test_causal_rows_hold_the_librarys_ids_of_whole_conversations(tmp_path, steps):
    chats = [made_up_texts(4, 1, seed) for seed in range(20)]
    records = [{"messages": messages(*zip("abab", chat, strict=True))} for chat in chats]
    source, name = write_records(tmp_path / "a.jsonl", records), "openai-community/gpt2"
    for recipe in steps:
        corpusforge.build(recipe, source, tmp_path / recipe, tokenizer=name, validation=0)
        source = tmp_path / recipe

    ids = " ".join(str(token) for row in shard_rows(source) for token in row["input_ids"])
    encode = Tokenizer.from_pretrained(name).encode
    expected = [" ".join(map(str, encode("\n".join(chat)).ids)) for chat in chats]
    assert sorted(filter(None, map(str.strip, ids.split("50256")))) == sorted(expected)


def test_a_folder_of_conversations_in_json_files_is_read(tmp_path):
    write(tmp_path / "one.json", json.dumps({"id": 1, "messages": CHAT}, indent=2))
    write(tmp_path / "package.json", json.dumps({"messages": {"greeting": "Hello"}}))
    write(tmp_path / "two.json", json.dumps([{"conversations": [{"from": "gpt", "value": "a"}]}]))
    write(tmp_path / "words.txt", "Own.")
    assert read(tmp_path) == [SAID, "a", "Own."]
