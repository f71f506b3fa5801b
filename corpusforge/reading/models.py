"""The stock models that would misread a dataset's batches, some of them without a word."""

import logging
from typing import Any

from corpusforge.errors import CorpusforgeError
from corpusforge.reading.collation import Collator

# Without flash attention, only some models take restarted positions for the bounds of sequences.
FIND_SEQUENCES = ("bert", "electra", "ernie", "gpt2", "gpt_neox", "llama", "roberta", "xlm-roberta")
MIX_SEQUENCES = ("albert", "deberta-v2", "distilbert", "megatron-bert", "modernbert", "mpnet")
_POOL_EACH_LINE = ("BertForPreTraining", "AlbertForPreTraining", "ErnieForPreTraining")

_log = logging.getLogger(__name__)


def require_suited(model: Any, collator: Collator) -> None:
    if problem := _problem_of_labels(model, collator) or _problem_of_attention(model, collator):
        raise CorpusforgeError(problem)


def _problem_of_labels(model: Any, collator: Collator) -> str | None:
    name = type(model).__name__
    if name == "ElectraForPreTraining":
        return (
            f"{name} would take the masked tokens' ids for its yes-or-no labels: use "
            "`corpusforge train`, or a model that holds the generator too"
        )
    if name in _POOL_EACH_LINE and collator.has_classes and collator.layout.batching != "padded":
        return f'{name} classifies one row of each line: give load() batching="padded"'
    return None


def _problem_of_attention(model: Any, collator: Collator) -> str | None:
    config, batching = getattr(model, "config", None), collator.layout.batching
    family = getattr(config, "model_type", None)
    has_flash = "flash" in str(getattr(config, "_attn_implementation", None))
    has_block_masks = batching == "packed" or (batching == "padded" and collator.isolates)
    if family == "openai-gpt" and (has_block_masks or batching == "flat"):
        return "GPT-1 cannot keep sequences apart: give load() no batching or isolate_documents"
    if batching == "flat" and not has_flash and family not in FIND_SEQUENCES:
        if family in MIX_SEQUENCES:
            fix = "packed" if family in ("albert", "modernbert") else "padded"
            return (
                f"without flash attention, the rows of a flat batch see each other in {family}: "
                f'give load() batching="{fix}"'
            )
        _log.warning(
            f"{type(model).__name__} is not known to keep the rows of a flat batch apart without "
            'flash attention: check that it does, or give load() batching="padded"'
        )
    if has_block_masks and has_flash:
        return 'flash attention cannot read block masks: give load() batching="flat"'
    ours = collator.layout.local_attention
    if has_block_masks and (theirs := getattr(config, "local_attention", ours)) != ours:
        return (
            f"the batches' masks have a window of {ours}, and the model's is {theirs}: give "
            f"load() local_attention={theirs}"
        )
    return None
