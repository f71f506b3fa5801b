"""Each export, as the reader that it is meant for sees it."""

import datasets
import numpy as np
import pytest
import transformers
from tokenizers import Tokenizer

import corpusforge
from tests.building import WORDPIECE, built, made_up_texts, shard_rows, write_jsonl
from tests.export.readers import needs_readers, read
from tests.export.support import export_in_order
from tests.reading.recording import arguments
from tests.reading.support import many_shards
from tests.reading.test_packing import tiny


def parquet(folder, cache):
    return datasets.load_dataset(str(folder), cache_dir=str(cache))


def labels_of(row):
    labels = np.full(len(row["input_ids"]), -100)
    labels[row["target_positions"]] = row["target_ids"]
    return labels.tolist()


def pair_sample(row):
    return {
        "input_ids": row["input_ids"],
        "labels": labels_of(row),
        "token_type_ids": np.repeat(row["segment_types"], row["segment_lengths"]).tolist(),
        "next_sentence_label": row["label"],
    }


@pytest.fixture(autouse=True)
def many_files(monkeypatch):
    monkeypatch.setattr("corpusforge.export.samples.CHUNK_TOKENS", 5000)
    monkeypatch.setattr("corpusforge.export.parquet.CHUNK_TOKENS", 3000)
    monkeypatch.setattr("corpusforge.export.parquet._GROUPS_PER_FILE", 3)


def test_parquet_holds_the_stored_examples_padded(tmp_path):
    export_in_order(many_shards(), tmp_path / "out", "parquet")
    splits = parquet(tmp_path / "out", tmp_path / "cache")
    assert list(splits) == ["train", "validation"]
    for split, table in splits.items():
        for sample, row in zip(table, shard_rows(many_shards(), split), strict=True):
            expected = pair_sample(row) | {"attention_mask": [1] * len(row["input_ids"])}
            for name in expected.keys() - {"next_sentence_label"}:
                expected[name] += [-100 * (name == "labels")] * (128 - len(expected[name]))
            assert sample == expected


@pytest.mark.parametrize(
    ("recipe", "family", "auto"),
    [
        ("bert-wwm", "bert", transformers.AutoModelForPreTraining),
        ("gpt2", "gpt2", transformers.AutoModelForCausalLM),
    ],
)
def test_parquet_trains_in_trainer_with_no_collator(tmp_path, recipe, family, auto):
    folder = built(recipe, max_length=32)
    export_in_order(folder, tmp_path / "out", "parquet")
    model = tiny(family, corpusforge.load(folder), auto=auto)
    train = parquet(tmp_path / "out", tmp_path / "cache")["train"]
    settings = arguments(tmp_path / "run", max_steps=1, save_strategy="no")
    assert 0 < transformers.Trainer(model, settings, train_dataset=train).train().training_loss < 99


def test_each_task_gets_a_dataset_with_its_own_labels(tmp_path):
    counts, _ = export_in_order(built("ernie2"), tmp_path / "out", "parquet")
    for task, name in ("knowledge", "labels"), ("distance", "sentence_labels"):
        train = parquet(tmp_path / "out" / task, tmp_path / "cache")["train"]
        assert name in train.column_names
        assert (
            len(train)
            == counts[f"{task}/train"]
            == len(corpusforge.load(built("ernie2"), task=task))
        )


def test_electra_s_labels_are_named_for_its_generator(tmp_path):
    export_in_order(built("electra"), tmp_path / "out", "parquet")
    names = parquet(tmp_path / "out", tmp_path / "cache")["train"].column_names
    assert "generator_labels" in names and "labels" not in names


def test_span_edges_are_places_in_their_sample(tmp_path):
    export_in_order(built("spanbert"), tmp_path / "out", "parquet")
    samples = parquet(tmp_path / "out", tmp_path / "cache")["train"][:8]
    batch = corpusforge.load(built("spanbert")).batch(range(8))
    for name in "span_left", "span_right", "span_offsets":
        assert (np.array(samples[name])[:, : batch[name].shape[1]] == batch[name]).all()


def test_megatron_s_documents_start_and_end_as_in_the_rows(tmp_path):
    settings = {"text.special_tokens.start": "[CLS]"}
    folder = built("gpt2", tokenizer=WORDPIECE, validation=0, settings=settings)
    export_in_order(folder, tmp_path / "out", "megatron")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    expected = [index for text in made_up_texts(100) for index in tokenizer.encode(text).ids]
    assert np.fromfile(tmp_path / "out/train.bin", "<u2").tolist() == expected


def test_the_shards_themselves_open_in_datasets(tmp_path):
    assert parquet(many_shards(), tmp_path)["train"].to_list() == shard_rows(many_shards())


@needs_readers
def test_mosaicml_reads_the_examples_and_modernbert_s_documents(tmp_path):
    folder = built("modernbert", max_length=1024, validation=0)
    export_in_order(many_shards(), tmp_path / "pairs", "mds")
    export_in_order(folder, tmp_path / "documents", "mds", unmasked=True)
    pairs, documents = read(
        ["mds", tmp_path / "pairs/train"], ["mds", tmp_path / "documents/train"]
    )
    assert pairs == list(map(pair_sample, shard_rows(many_shards())))

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    texts = {number: [] for number in range(100)}
    numbers = [number for row in shard_rows(folder) for number in row["segment_documents"]]
    for number, sample in zip(numbers, documents, strict=True):
        assert list(sample) == ["input_ids"]
        texts[number].append(sample["input_ids"])
    for pieces, text in zip(texts.values(), made_up_texts(100), strict=True):
        cls, *ids, sep = tokenizer.encode(text).ids
        assert {(piece[0], piece[-1]) for piece in pieces} == {(cls, sep)}
        insides = [piece[1:-1] for piece in pieces]  # a row's end cuts a document in two
        assert ids in ([*np.concatenate(insides)], [*np.concatenate(insides[::-1])])


@needs_readers
def test_megatron_reads_whole_documents(tmp_path):
    texts = ["Tide rose", "The old boats left", "", "Gulls"]
    source = write_jsonl(tmp_path / "in.jsonl", texts)
    corpusforge.build("gpt2", source, tmp_path / "gpt", validation=0, workers=1)
    large = built("gpt2", tokenizer="FacebookAI/xlm-roberta-base", documents=20, validation=0)
    for name, folder in ("causal", tmp_path / "gpt"), ("large", large), ("pairs", many_shards()):
        export_in_order(folder, tmp_path / name, "megatron")
    paths = ["causal/train", "large/train", "pairs/train", "pairs/validation"]
    causal, wide, train, validation = read(*(["megatron", tmp_path / path] for path in paths))

    def ids(folder, text):
        return tokenizers[folder].encode(text, add_special_tokens=False).ids

    names = ("causal", "large", "pairs")
    tokenizers = {n: Tokenizer.from_file(str(tmp_path / n / "tokenizer.json")) for n in names}
    assert causal == [[[*ids("causal", text), 50256]] for text in texts if text]
    assert wide == [[[*ids("large", text), 2]] for text in made_up_texts(20)]
    assert max(wide[0][0]) > 2**16
    sentences = [
        [ids("pairs", f"{sentence}.") for sentence in text.split(".")[:-1]]
        for text in made_up_texts(200)
    ]
    rows = shard_rows(many_shards(), "validation")
    held_out = {number for row in rows for number in row["segment_documents"]}
    assert validation == [sentences[number] for number in sorted(held_out)]
    assert train == [text for number, text in enumerate(sentences) if number not in held_out]
