"""`corpusforge.load`: a folder or a plan as a map-style dataset with its own collator."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from corpusforge.batches.batcher import BatchOptions
from corpusforge.batches.models import traits_of
from corpusforge.errors import CorpusforgeError
from corpusforge.reading.checks import require_choice, require_counts
from corpusforge.reading.dataset import Dataset, open_split
from corpusforge.reading.plan import Sources, open_plan
from corpusforge.reading.plan_dataset import PlanDataset
from corpusforge.reading.plan_file import is_plan
from corpusforge.reading.training_progress import Schedule
from corpusforge.storage.cache import CACHE_BYTES


def load(
    folder: Sources,
    split: str = "train",
    *,
    model: Any = None,
    task: str | None = None,
    rate: Schedule | None = None,
    batching: Literal["padded", "packed", "flat"] = "padded",
    isolate_documents: bool | None = None,
    local_attention: int | None = None,
    plugins: Sequence[type] = (),
    cache: str | os.PathLike[str] | None = None,
    cache_bytes: int = CACHE_BYTES,
    batch_size: int | None = None,
    seed: int = 0,
) -> Dataset | PlanDataset:
    """Open one split of a built folder or its URL, of a plan, or of a list or mapping of folders.

    - `model` is a model, its config, folder or Hub name, or a family such as "llama". It decides
      position ids, token types, the window of local attention, the name of a pair's label and the
      dtype of masks. Without it, `Trainer`'s model or else the recipe's decides.
    - `task` chooses one task of a recipe that has several.
    - `rate` replaces the recipe's masking rate and cap. It is a number or a function of the step.
    - `batching` lays the rows out. "packed" adds `position_ids` and a block mask (B, 1, T, T),
      0 where a token may look and -inf elsewhere. "flat" has no mask, and adds `position_ids`,
      `cu_seq_lens_q`, `cu_seq_lens_k`, `max_length_q` and `max_length_k`.
    - `isolate_documents` keeps the documents of a row from attending to each other.
    - `local_attention` is ModernBERT's window, where no config gives it. The default is 128.
    - `plugins` lists the class of a plug-in corruption, which epochs after the first need.
    - `cache` and `cache_bytes` say where shards from a URL are kept. The cache must hold eight
      shards of each source, and for `Trainer`'s shuffle the whole split.
    - `batch_size` and `seed` give the order of a plan's rows.

    A missing or damaged file, or a newer format, raises `CorpusforgeError`.
    """
    require_choice("batching", batching, ("padded", "packed", "flat"))
    require_counts(2, local_attention=local_attention)
    traits = None if model is None else traits_of(model)
    options: dict[str, Any] = {
        "task": task,
        "options": BatchOptions(batching, isolate_documents, local_attention, model=traits),
        "plugins": plugins,
        "cache": cache,
        "cache_bytes": cache_bytes,
    }
    if not isinstance(folder, str | os.PathLike) or is_plan(folder):
        return PlanDataset(open_plan(folder, split, **options), batch_size, seed, rate, model)
    if batch_size or seed:
        raise CorpusforgeError("a folder's rows have no order: leave out batch_size and seed")
    data = open_split(folder, split, rate=rate, **options)
    data.require_vocabulary(model)
    data.progress.now()  # to make its shared memory before any worker starts
    return data
