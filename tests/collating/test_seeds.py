"""The collator's masks under `set_seed`, and under a `Trainer` that resumes and evaluates."""

import numpy as np
import pytest

from corpusforge import Collator
from tests.collating.test_collator import TINY, tokenizer_of, torch, transformers

ROWS = [{"input_ids": [101, *range(200, 260), 102]}] * 9  # so that only the masks differ


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(ROWS * 3)


class SizedStream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(ROWS)

    def __len__(self):
        return len(ROWS)


def trainer_of(folder, collate, rows=ROWS, **arguments):
    """With the labels that its model is given, by whether it is training."""
    config = transformers.BertConfig(vocab_size=len(tokenizer_of()), **TINY)
    model, seen = transformers.BertForMaskedLM(config), {True: [], False: []}
    model.register_forward_pre_hook(
        lambda model, _, given: seen[model.training].append(str(given["labels"].tolist())),
        with_kwargs=True,
    )
    arguments = transformers.TrainingArguments(
        folder, per_device_train_batch_size=2, use_cpu=True, report_to=[], **arguments
    )
    options = {"eval_dataset": ROWS[:2], "callbacks": [collate.callback]}
    return transformers.Trainer(model, arguments, collate, rows, **options), seen


@pytest.mark.parametrize("tensors", ["pt", "np"])
@pytest.mark.parametrize("workers", [0, 2])
def test_without_a_seed_masks_follow_set_seed(workers, tensors):
    collate = Collator(tokenizer_of(), return_tensors=tensors)

    def masks(seed):
        transformers.set_seed(seed)
        loader = torch.utils.data.DataLoader(ROWS[:4], collate_fn=collate, num_workers=workers)
        return [np.asarray(batch["labels"]).tobytes() for _ in range(2) for batch in loader]

    first = masks(1)
    assert len({*first, *masks(2)}) == 16
    assert first == masks(1)


@pytest.mark.parametrize(
    ("rows", "seed", "arguments"),
    [
        (ROWS, None, {}),
        (ROWS, 5, {"gradient_accumulation_steps": 2, "dataloader_num_workers": 2}),
        (ROWS, None, {"dataloader_num_workers": 2, "dataloader_persistent_workers": True}),
        (Stream(), None, {}),
        (SizedStream(), None, {"gradient_accumulation_steps": 2}),
    ],
)
def test_a_resumed_run_has_the_masks_of_the_unbroken_one(rows, seed, arguments, tmp_path):
    collate, arguments = Collator(tokenizer_of(), seed=seed), {"max_steps": 11, **arguments}
    evaluating = {"eval_strategy": "steps", "eval_steps": 3}
    trainer, unbroken = trainer_of(tmp_path, collate, rows, save_steps=7, **evaluating, **arguments)
    trainer.train()
    trainer.predict(ROWS[:2])
    assert len(set(unbroken[True])) == len(unbroken[True]) >= 11
    assert len(set(unbroken[False])) == 1 < len(unbroken[False])

    collate = Collator(tokenizer_of(), seed=seed)
    trainer, resumed = trainer_of(tmp_path, collate, rows, save_strategy="no", **arguments)
    trainer.train(str(tmp_path / "checkpoint-7"))
    assert len(resumed[True]) >= 4
    assert resumed[True] == unbroken[True][-len(resumed[True]) :]


def test_a_trainers_seed_moves_its_training_masks_alone(tmp_path):
    collate, runs = Collator(tokenizer_of()), []
    for seed in 1, 2:
        trainer, seen = trainer_of(tmp_path, collate, max_steps=1, seed=seed, save_strategy="no")
        trainer.evaluate()
        trainer.train()
        runs.append(seen)
    assert runs[0][True] != runs[1][True] and runs[0][False] == runs[1][False]
    assert not torch.equal(collate(ROWS)["labels"], collate(ROWS)["labels"])


def test_trainer_keeps_the_columns_that_are_for_the_collator(tmp_path):
    rows = [{**ROWS[0], "special_tokens_mask": [1] * 60 + [0, 1]}] * 2
    trainer, seen = trainer_of(tmp_path, Collator(tokenizer_of()))
    trainer.evaluate(rows)
    assert seen[False] == [str([[-100] * 60 + [259, -100]] * 2)]
