"""Text that has no cut gets the library's ids, within its room or not at all."""

import random
import sys
import tracemalloc

import psutil
import pytest

import corpusforge
from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.memory import machine_memory
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.long_pre_tokens import KERNEL_COST
from corpusforge.text.records import Records
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer
from tests.building import write_jsonl
from tests.text.families import trained
from tests.text.support import assert_library_ids, reference

UNITS = ["".join(random.Random(0).choices("aeht", k=999)), "the", " ", "1", ".", "图书馆"]


def encode(name, string, room):
    encoder = Encoder(Tokenizer(name, trained(name).to_str()), Text())
    return lambda: encoder.encode_records(Records(Texts.from_strings([string])), room=room)


@pytest.mark.parametrize("name", ["gpt-2", "llama 2", "albert"])
def test_long_words_have_the_librarys_ids(name):
    strings = [unit * (5000 // len(unit)) for unit in UNITS]

    documents = Encoder(Tokenizer(name, trained(name).to_str()), Text()).encode(
        Texts.from_strings(strings)
    )

    assert_library_ids(documents, strings, reference(trained(name)))


def test_a_long_word_stays_within_the_cost_that_is_reckoned():
    size = 1 << 20
    encode("gpt-2", "the" * 999, 10**9)()
    work = encode("gpt-2", "the" * (size // 3), KERNEL_COST * size)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < KERNEL_COST * size + (80 << 20)  # the empty table is reserved, not touched


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("gpt-2", "the"),
        ("gpt-2", " "),
        ("llama 2", "the"),
        ("look behind", "a b"),
        ("albert", "图"),
    ],
)
def test_a_piece_beyond_its_room_is_refused(name, unit):
    with pytest.raises(
        CorpusforgeError, match=r"^tokenizer .* no place to cut .* 1 MB to spare.*$"
    ):
        encode(name, unit * 30_000, 10**6)()


@pytest.mark.parametrize(("name", "unit"), [("spaces at the end", " "), ("look behind", "1")])
def test_a_run_that_may_take_a_regex_quadratic_time_is_refused(name, unit):
    with pytest.raises(CorpusforgeError, match="run of more than 20,000"):
        encode(name, unit * 300_000 + "a", 10**10)()

    assert len(encode(name, (unit * 100 + "a") * 300, 10**10)().ids)


def test_a_run_that_a_regex_reads_twice_is_not_refused():
    string = "a\n" + " " * 30_000 + "a"
    assert_library_ids(encode("llama 3", string, 10**10)(), [string], reference(trained("llama 3")))


def test_what_a_normaliser_adds_is_counted():
    encode("albert", "图" * 6000, 3 * 10**6)()
    with pytest.raises(CorpusforgeError, match="no place to cut"):
        encode("albert", "㍿" * 6000, 3 * 10**6)()


def test_the_refusals_advice_works(tmp_path):
    trained("gpt-2").save(str(tokenizer := tmp_path / "tokenizer.json"))
    source = write_jsonl(tmp_path / "genome.jsonl", ["ACGT" * 200_000])
    options = {"output": tmp_path / "out", "tokenizer": tokenizer, "workers": 1, "validation": 0}

    with pytest.raises(CorpusforgeError, match=r"800,000 bytes that start 'ACGT.*about 96 MB"):
        corpusforge.build("gpt2", source, memory="560MB", **options)

    assert corpusforge.build("gpt2", source, memory="1GB", **options).shards


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_a_cap_on_the_address_space_is_part_of_the_default_budget():
    process = psutil.Process()
    limits = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**9, limits[1]))
    try:
        assert machine_memory() < 1.1 * 10**9
    finally:
        process.rlimit(psutil.RLIMIT_AS, limits)
