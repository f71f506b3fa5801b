"""Each of today's objectives, as samples and as Megatron's sequences."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import corpusforge
from tests.building import built, made_up_texts, shard_rows
from tests.export.readers import needs_readers, read
from tests.export.support import export_in_order
from tests.export.test_flat_files import CHAT_START, ids_in, packed


def parquet(folder, output, **options):
    export_in_order(folder, output, "parquet", **options)
    return pq.read_table(output / "train").to_pylist()


def padded(values, width, filler):
    return values + [filler] * (width - len(values))


def documents_of(row):
    """The samples that a stored row of whole documents stands for."""
    ids, bounds = np.array(row["input_ids"]), np.cumsum(row["segment_lengths"])[:-1]
    labels = ids.copy()
    labels[[0, *bounds]] = -100
    if "target_ids" in row:
        labels[:] = -100
        labels[row["target_positions"]] = row["target_ids"]
    rate = {"noise_rate": row["noise_rate"]} if "noise_rate" in row else {}
    pairs = zip(np.split(ids, bounds), np.split(labels, bounds), strict=True)
    return [{"input_ids": ids.tolist(), "labels": own.tolist()} | rate for ids, own in pairs]


def expected_samples(folder):
    rows = shard_rows(folder)
    if "decoder_ids" in rows[0]:
        return [{"input_ids": row["input_ids"], "labels": row["decoder_ids"]} for row in rows]
    return [sample for row in rows for sample in documents_of(row)]


FOLDERS = {
    "t5": lambda: built("t5"),
    "ul2": lambda: built("ul2"),
    "llama": lambda: built("llama", **CHAT_START),
    "fim": lambda: built("fim", **CHAT_START),
    "mntp": lambda: built("mntp"),
    "diffusion": lambda: built("diffusion"),
    "other": lambda: built("llama", documents=20, settings={"model": "my_own"}),
    "long": lambda: built("llama", documents=20, max_length=131072, validation=0),
}


@pytest.mark.parametrize("name", FOLDERS)
def test_parquet_holds_each_sample_padded_to_one_shape(tmp_path, name):
    expected = expected_samples(FOLDERS[name]())
    export_in_order(FOLDERS[name](), tmp_path, "parquet")
    table = pq.read_table(tmp_path / "train")
    assert set(table.column_names) == {*expected[0], "attention_mask"}
    ids, mask, labels = (
        np.stack(table[column].to_numpy()) for column in ("input_ids", "attention_mask", "labels")
    )
    assert ids.shape == (len(expected), 131072 if name == "long" else 128)
    for number, sample in enumerate(expected):
        assert ids[number][mask[number] == 1].tolist() == sample["input_ids"]
        own, padding = np.split(labels[number], [len(sample["labels"])])
        assert own.tolist() == sample["labels"] and (padding == -100).all()
    if name == "diffusion":
        assert table["noise_rate"].to_pylist() == [sample["noise_rate"] for sample in expected]


@needs_readers
def test_mosaicml_reads_each_sample(tmp_path):
    for name, folder in FOLDERS.items():
        export_in_order(folder(), tmp_path / name, "mds")
    answers = read(*(["mds", tmp_path / name / "train"] for name in FOLDERS))
    assert answers == [expected_samples(folder()) for folder in FOLDERS.values()]


def test_unmasked_rows_of_t5_are_the_text_that_its_collators_take(tmp_path):
    samples = parquet(built("t5"), tmp_path, unmasked=True)
    for sample, row in zip(samples, shard_rows(built("t5")), strict=True):
        mask = padded([1] * len(row["original_ids"]), 141, 0)
        assert sample == {"input_ids": padded(row["original_ids"], 141, 0), "attention_mask": mask}


@pytest.mark.parametrize("recipe", ["mntp", "diffusion"])
def test_unmasked_documents_keep_nothing_of_their_noise(tmp_path, recipe):
    samples = parquet(built(recipe), tmp_path, unmasked=True)
    for sample, masked in zip(samples, expected_samples(built(recipe)), strict=True):
        labels = np.array(masked["labels"])
        true = np.where(labels == -100, masked["input_ids"], labels).tolist()
        assert list(sample) == ["input_ids", "attention_mask"]
        assert sample["input_ids"][: len(true)] == true


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [("t5", [], []), ("diffusion", [], []), ("llama", [1], [0]), ("mntp", [], [0])],
)
def test_megatron_gets_documents_for_decoders_and_sentences_for_others(
    tmp_path, name, before, after
):
    folder = FOLDERS[name]()
    counts, _ = export_in_order(folder, tmp_path, "megatron")
    numbers = sorted({number for row in shard_rows(folder) for number in row["segment_documents"]})
    every = ids_in(folder, made_up_texts(100))
    expected = packed([*before, *every[number], *after] for number in numbers)
    assert (tmp_path / "train.bin").read_bytes() == expected
    sequences = int.from_bytes((tmp_path / "train.idx").read_bytes()[18:26], "little")
    assert sequences == counts["train.bin"] * (1 if after else 12)


def test_t5_trains_on_parquet_with_the_loss_of_our_own_batch(tmp_path):
    import torch
    from transformers import T5Config, T5ForConditionalGeneration

    samples = parquet(built("ul2"), tmp_path)[:4]
    config = T5Config(d_model=8, d_kv=4, d_ff=8, num_layers=1, decoder_start_token_id=0)
    model, data = T5ForConditionalGeneration(config).eval(), corpusforge.load(built("ul2"))
    batch = {name: torch.tensor([sample[name] for sample in samples]) for name in samples[0]}
    ours = data.collate([data[number] for number in range(4)])
    assert model(**batch).loss.item() == pytest.approx(model(**ours).loss.item(), rel=1e-4)
