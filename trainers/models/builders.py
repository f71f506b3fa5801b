"""The function that makes each family's `Pretraining` from a `Blueprint`.

A family that needs only its sizes and its config is written here. The others have a module.
"""

from collections.abc import Callable

import transformers
from torch import Tensor, nn
from torch.nn import functional

from corpusforge.report.terminal import say
from corpusforge.trainers.models import albert, electra, elmo, stock, xlnet
from corpusforge.trainers.models.blueprint import USUAL, Blueprint, Pretraining, Size
from corpusforge.trainers.models.language_model import LanguageModel

_MODERNBERT_SIZES = {
    "tiny": Size(2, 128, 2, 192),
    "small": Size(6, 256, 4, 384),
    "base": Size(22, 768, 12, 1152),
    "large": Size(28, 1024, 16, 2624),
}
_LLAMA_SIZES = {
    "tiny": Size(2, 128, 2, 352),
    "small": Size(4, 256, 4, 704),
    "base": Size(12, 768, 12, 2048),
}
_T5_SIZES = {**USUAL, "small": Size(6, 512, 8)}  # the layers of each stack
_BART_SIZES = {**USUAL, "base": Size(6, 768, 12), "large": Size(12, 1024, 16)}  # the same
_GPT1_SIZES = {name: USUAL[name] for name in ("tiny", "small", "base")}
_GPT2_SIZES = {
    **_GPT1_SIZES,
    "medium": Size(24, 1024, 16),
    "large": Size(36, 1280, 20),
    "xl": Size(48, 1600, 25),
}
_GPT3_SIZES = {
    **_GPT2_SIZES,
    "large": Size(24, 1536, 16),
    "xl": Size(24, 2048, 16),
    "2.7b": Size(32, 2560, 32),
    "6.7b": Size(32, 4096, 32),
    "13b": Size(40, 5120, 40),
    "175b": Size(96, 12288, 96),
}
_GPT_VERSIONS = {1: (_GPT1_SIZES, 512), 2: (_GPT2_SIZES, 1024), 3: (_GPT3_SIZES, 2048)}


class Bert(LanguageModel):
    def transform(self, states: Tensor) -> Tensor:
        transformed: Tensor = self.model.cls.predictions.transform(states)
        return transformed

    def pair_head(self) -> nn.Module | None:
        return getattr(self.model.cls, "seq_relationship", None)


class Roberta(LanguageModel):
    def transform(self, states: Tensor) -> Tensor:
        head = self.model.lm_head
        transformed: Tensor = head.layer_norm(functional.gelu(head.dense(states)))
        return transformed


class ModernBert(LanguageModel):
    def transform(self, states: Tensor) -> Tensor:
        transformed: Tensor = self.model.head(states)
        return transformed


def _bert(blueprint: Blueprint) -> Bert:
    """Build BERT, which is SpanBERT too if the rows ask for the boundary head."""
    config = blueprint.configure(transformers.BertConfig, **blueprint.shape())
    kind = transformers.BertForPreTraining if blueprint.classes else transformers.BertForMaskedLM
    return Bert(blueprint.instantiate(kind, config), blueprint)


def _ernie(blueprint: Blueprint) -> Bert:
    """Build ERNIE, which has BERT's layers, and in version 2.0 an embedding for each task."""
    config = blueprint.configure(transformers.ErnieConfig, **blueprint.shape())
    config.use_task_id |= bool(blueprint.recipe.tasks)
    kind = transformers.ErnieForPreTraining if blueprint.classes else transformers.ErnieForMaskedLM
    return Bert(blueprint.instantiate(kind, config), blueprint)


def _roberta(blueprint: Blueprint) -> Roberta:
    """Build RoBERTa or XLM-R, whose positions start after the id of the padding token."""
    fields = blueprint.shape() | {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
    fields["max_position_embeddings"] += (blueprint.token_ids["pad_token_id"] or 0) + 1
    config = blueprint.configure(transformers.RobertaConfig, **fields)
    kind = transformers.AutoModelForMaskedLM if blueprint.start else transformers.RobertaForMaskedLM
    return Roberta(blueprint.instantiate(kind, config), blueprint)


def _modernbert(blueprint: Blueprint) -> ModernBert:
    """Build ModernBERT, which has rotary positions, and a local window in two layers of three."""
    fields = blueprint.shape(_MODERNBERT_SIZES, positions=8192)
    fields["cls_token_id"] = blueprint.token_ids["bos_token_id"]
    fields["sep_token_id"] = blueprint.token_ids["eos_token_id"]
    config = blueprint.configure(transformers.ModernBertConfig, **fields)
    return ModernBert(blueprint.instantiate(transformers.ModernBertForMaskedLM, config), blueprint)


def _llama(blueprint: Blueprint) -> LanguageModel:
    """Build Llama. It gets no padding id, as we pad with the end token, which must be learnt."""
    fields = blueprint.shape(_LLAMA_SIZES, positions=2048)
    config = blueprint.configure(transformers.LlamaConfig, **fields, pad_token_id=None)
    return LanguageModel(blueprint.instantiate(transformers.LlamaForCausalLM, config), blueprint)


def _gpt(blueprint: Blueprint) -> LanguageModel:
    """Build GPT-1, with its norms after each block, or GPT-2's layers in its sizes or GPT-3's."""
    version = blueprint.train.gpt_version
    if blueprint.start:
        version = 2 if blueprint.start_config.model_type == "gpt2" else 1
    sizes, positions = _GPT_VERSIONS[version]
    size = blueprint.pick(sizes)
    config = blueprint.configure(
        transformers.OpenAIGPTConfig if version == 1 else transformers.GPT2Config,
        n_layer=size.layers,
        n_embd=size.width,
        n_head=size.heads,
        n_positions=max(blueprint.max_length, positions),
    )
    if version == 1:
        model = blueprint.instantiate(transformers.OpenAIGPTLMHeadModel, config)
        return stock.Padded(model, blueprint)
    return LanguageModel(blueprint.instantiate(transformers.GPT2LMHeadModel, config), blueprint)


def _t5(blueprint: Blueprint) -> stock.Seq2Seq:
    """Build T5 as first released, with ReLU and one table for the inputs and the output."""
    size = blueprint.pick(_T5_SIZES)
    config = blueprint.configure(
        transformers.T5Config,
        num_layers=size.layers,
        d_model=size.width,
        num_heads=size.heads,
        d_ff=size.inner,
        decoder_start_token_id=blueprint.token_ids["pad_token_id"],
    )
    model = blueprint.instantiate(transformers.T5ForConditionalGeneration, config)
    return stock.Seq2Seq(model, blueprint)


def _bart(blueprint: Blueprint) -> stock.Seq2Seq:
    """Build BART, whose decoder starts with the token that ends a text."""
    size, end = blueprint.pick(_BART_SIZES), blueprint.token_ids["eos_token_id"]
    stack = {"layers": size.layers, "attention_heads": size.heads, "ffn_dim": size.inner}
    config = blueprint.configure(
        transformers.BartConfig,
        **{f"{side}_{key}": stack[key] for side in ("encoder", "decoder") for key in stack},
        d_model=size.width,
        max_position_embeddings=max(blueprint.max_length, 1024),
        decoder_start_token_id=end,
        forced_eos_token_id=end,
    )
    model = blueprint.instantiate(transformers.BartForConditionalGeneration, config)
    if not any(spec.corruption and spec.corruption.text_infilling for spec in blueprint.specs):
        model.generation_config.forced_bos_token_id = None  # these targets open with no <s>
        if blueprint.start:
            say(f"These rows are not BART's own: `build bart --for {blueprint.start}` makes those.")
    return stock.Seq2Seq(model, blueprint)


BUILDERS: dict[str, Callable[[Blueprint], Pretraining]] = {
    "albert": albert.build,
    "bart": _bart,
    "bert": _bert,
    "electra": electra.build,
    "elmo": elmo.build,
    "ernie": _ernie,
    "gpt": _gpt,
    "llama": _llama,
    "modernbert": _modernbert,
    "roberta": _roberta,
    "stock": stock.build,
    "t5": _t5,
    "xlnet": xlnet.build,
}
