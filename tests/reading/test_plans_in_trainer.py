"""The stock Trainer reads a plan as the Loader does."""

import pytest
from torch.utils.data import DataLoader

from corpusforge import CorpusforgeError, load
from tests.building import built
from tests.reading.plans import plan_of, resumed, stage, state_at
from tests.reading.recording import through_trainer
from tests.reading.support import global_batches, loader, rows_in, with_shards

pytestmark = pytest.mark.filterwarnings("ignore")  # advice on workers and GPUs
KEYS = "input_ids", "position_ids", "attention_mask"
FIRST, SECOND = stage(3000, a=1, b=2), stage(1500, rate=0.4, a=1, c=1)


@pytest.mark.parametrize(
    ("size", "options"),
    [(4, {}), (2, {"gradient_accumulation_steps": 2, "dataloader_num_workers": 2})],
)
def test_trainer_reads_the_loader_s_rows_once(size, options, tmp_path):
    plan = plan_of(FIRST, SECOND)
    held = {"held_out": load(plan, "validation"), "eval_strategy": "steps", "eval_steps": 9}
    seen = through_trainer(load(plan), tmp_path, size, save_steps=99, **held | options)
    assert [row for rows in seen for row in rows] == [r for s in global_batches(plan, 4) for r in s]


def test_trainer_resumes_with_a_new_future_and_never_a_new_past(tmp_path):
    through_trainer(load(plan_of(FIRST, SECOND)), tmp_path, 4, max_steps=5)
    edited, checkpoint = plan_of(FIRST, stage(2000, c=1), names="cba"), tmp_path / "checkpoint-5"
    expected = resumed(state_at(5, plan_of(FIRST, SECOND)), edited)
    assert through_trainer(load(edited), tmp_path / "2", 4, checkpoint) == [*map(rows_in, expected)]
    with pytest.raises(CorpusforgeError, match="the past cannot change"):
        through_trainer(load(plan_of(stage(3000, a=1))), tmp_path / "3", 4, checkpoint)
    with pytest.raises(CorpusforgeError, match="leave max_steps out"):
        through_trainer(load(edited), tmp_path / "4", 4, max_steps=99)


def test_trainer_does_not_resume_at_another_row(tmp_path):
    plan = plan_of(FIRST | {"batch_size": 4})
    through_trainer(load(plan), tmp_path, 4, max_steps=3)
    with pytest.raises(CorpusforgeError, match="another batch size"):
        through_trainer(load(plan), tmp_path / "2", 2, tmp_path / "checkpoint-3")


def test_a_batch_that_would_join_unlike_rows_is_refused_before_the_first_step(tmp_path):
    sources = {
        "pairs": built("bert"),
        "one": built("bert", settings={"rows.kind": "packed_sentences"}),
    }
    plan = {"sources": sources, "stages": [stage(3000, 6, pairs=1), stage(3000, 4, one=1)]}
    with pytest.raises(CorpusforgeError, match="that divides 2"):
        through_trainer(load(plan), tmp_path, 4)
    assert not list(tmp_path.glob("checkpoint-*"))


def test_each_epoch_of_a_mixture_goes_on_through_its_sources(tmp_path):
    sources = {with_shards(10, 20): 1, with_shards(3, 3, 20): lambda step: 1 + step / 9}
    expected = global_batches(sources, 8, epochs=3)
    assert through_trainer(load(sources), tmp_path, 8, save_steps=9) == expected
    assert through_trainer(load(sources), tmp_path, 8, tmp_path / "checkpoint-9") == expected[9:]
    data = load(sources, batch_size=8)
    batches = DataLoader(data, 8, collate_fn=data.collate)
    assert [rows_in(batch) for _ in range(3) for batch in batches] == expected


@pytest.mark.parametrize("size", [1, 16])
def test_stages_cannot_be_shuffled_together(size):
    data = load(plan_of(FIRST, SECOND))
    for _ in range(4):
        assert len(list(DataLoader(data, size, collate_fn=data.collate))) == -(-len(data) // size)
    with pytest.raises(CorpusforgeError, match="must be read in order"):
        list(DataLoader(data, size, sampler=range(len(data))[::-1], collate_fn=data.collate))


def test_records_for_trl_have_the_loader_s_ids_and_documents():
    sources = {"short": built("llama"), "long": built("llama", max_length=256)}
    plan = {"sources": sources, "stages": [stage(2000, short=1), stage(3000, short=1, long=2)]}
    records = iter(load(plan, batch_size=4).to_iterable_dataset())
    for batch in loader(plan, 4, compact=True):
        for ids, positions, mask in zip(*map(batch.get, KEYS), strict=True):
            record = next(records)
            assert record["input_ids"] == ids[mask > 0].tolist()
            assert [n for own in record["seq_lengths"] for n in range(own)] == [
                *positions[mask > 0]
            ]
    assert next(records, None) is None
    with pytest.raises(CorpusforgeError, match="only causal rows"):
        load(plan_of(FIRST)).to_iterable_dataset()
