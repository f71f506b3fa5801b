"""What each family of `transformers` needs of its batches. The tests hold it to its entry."""

from dataclasses import dataclass, replace
from typing import Any

from corpusforge.objectives.specs import Objective

ANY_NUMBER = 256  # of token types, which are stored in a byte


@dataclass(frozen=True)
class ModelTraits:
    """Says what a model needs of its batches. By default it is unknown, and gets padded rows."""

    family: str = ""
    objective: Objective | None = None
    takes_block_masks: bool = False
    finds_sequences: bool = False  # in a flat batch, which has no mask
    counts_from_pad: bool = False  # its first position is the padding id + 1
    token_types: int = 0
    isolates_documents: bool = False  # by default
    pair_label: str = "next_sentence_label"
    reach: int | None = None  # how far local attention sees; 0 if only a config can tell
    has_global_layers: bool = False  # beside the local ones
    # Only a config or the model itself tells these.
    has_config: bool = False
    pad: int | None = None
    attention: str | None = None
    dtype: Any = None
    architecture: str = ""

    @property
    def reads_bounds(self) -> bool:
        """Whether the model's attention takes the bounds of sequences from `cu_seq_lens_q`."""
        return any(kind in str(self.attention) for kind in ("flash", "varlen"))


_MASKED = ModelTraits(objective="masked")
_BLOCKS = replace(_MASKED, takes_block_masks=True)
_BERT = replace(_BLOCKS, finds_sequences=True, token_types=ANY_NUMBER)
_CAUSAL = ModelTraits(objective="causal", takes_block_masks=True, finds_sequences=True)
_TABLE = {
    "bert electra ernie": _BERT,
    "roberta xlm-roberta xlm-roberta-xl camembert": replace(
        _BERT, counts_from_pad=True, token_types=0
    ),
    "albert": replace(_BERT, finds_sequences=False, pair_label="sentence_order_label"),
    "megatron-bert nomic_bert": replace(_BERT, finds_sequences=False),
    "distilbert eurobert": _BLOCKS,
    "modernbert": replace(_BLOCKS, isolates_documents=True, reach=64, has_global_layers=True),
    "mpnet": replace(_BLOCKS, counts_from_pad=True, pad=1),
    "longformer": replace(_MASKED, counts_from_pad=True),
    "deberta deberta-v2": _MASKED,
    "gpt gpt2 gpt_neox gptj gpt_bigcode opt llama gemma phi olmo olmo2 granite cohere": _CAUSAL,
    "mistral mixtral qwen2 qwen3 qwen3_moe gemma2 gemma3_text phi3 olmo3 starcoder2": replace(
        _CAUSAL, reach=0
    ),
    "smollm3": replace(_CAUSAL, takes_block_masks=False),
    "openai-gpt": ModelTraits(objective="causal"),
    "t5 mt5 umt5 longt5 bart mbart": ModelTraits(objective="seq2seq"),
    "xlnet": ModelTraits(objective="permuted", token_types=ANY_NUMBER),
    "elmo corpusforge-elmo": ModelTraits(objective="words"),
}
FAMILIES = {name: replace(t, family=name) for names, t in _TABLE.items() for name in names.split()}


def family_traits(family: str) -> ModelTraits:
    return FAMILIES.get(family) or ModelTraits(family)
