"""Batches follow the model that is named at reading, or are refused."""

import copy
import pickle
from itertools import pairwise

import numpy as np
import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from corpusforge import CorpusforgeError, Loader, load
from corpusforge.batches.families import FAMILIES
from tests.building import BPE, WORDPIECE, built
from tests.trainers.support import dataset

pytestmark = pytest.mark.filterwarnings("ignore")
SHAPE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 1}
WHERE_KNOWN = {
    **dict.fromkeys(["intermediate_size", "hidden_dim", "ffn_dim", "word_embed_proj_dim"], 16),
    **dict.fromkeys(["num_key_value_heads", "num_experts", "num_local_experts"], 2),
    **dict.fromkeys(["sliding_window", "local_attention", "rotary_dim", "attention_window"], 4),
    **{"head_dim": 8, "moe_intermediate_size": 8, "num_experts_per_tok": 1, "max_window_layers": 1},
    **{"use_sliding_window": True, "bos_token_id": None, "eos_token_id": None},
}


def config_of(family, **keys):
    known = transformers.AutoConfig.for_model(family).to_dict()
    keys = SHAPE | {k: v for k, v in WHERE_KNOWN.items() if k in known} | keys
    if family in ("gemma3_text", "olmo3"):
        keys["layer_types"] = ["sliding_attention", "full_attention"]
    return transformers.AutoConfig.for_model(
        family, **{"vocab_size": 200, "initializer_range": 0.5} | keys
    )


def model_of(family, auto="AutoModel", attention=None, **keys):
    torch.manual_seed(0)
    config = config_of(family, **keys)
    return getattr(transformers, auto).from_config(config, attn_implementation=attention).eval()


def short_rows(objective):
    if objective == "causal":
        return dataset("gpt2", settings={"rows.kind": "packed_sentences"})
    return dataset("bert", settings={"rows.short_rate": 1.0})


@torch.no_grad()
def states(model, batch):
    return model(**{k: v for k, v in batch.items() if "label" not in k})[0].flatten(0, 1)


def is_as_alone(model, data, batch):
    together = states(model, batch)
    for index, start in zip(batch.indices, batch.starts, strict=True):
        row = data[index]
        inputs = {"input_ids": row["input_ids"]}
        if getattr(model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = np.repeat(row["segment_types"], row["segment_lengths"])
        alone = states(model, {k: torch.tensor(v.astype(int))[None] for k, v in inputs.items()})
        if not torch.allclose(together[start : start + len(alone)], alone, atol=1e-3):
            return False
    return True


def flash_stand_in(module, query, key, value, mask, cu_seq_lens_q, scaling=None, **options):
    """Like flash attention, it knows the sequences only by their bounds."""
    window = options.get("sliding_window") or 10**6
    parts = []
    for start, stop in pairwise(cu_seq_lens_q.tolist()):
        near = (torch.arange(stop - start)[:, None] - torch.arange(stop - start)).abs() < window
        own = (tensor[:, :, start:stop] for tensor in (query, key, value))
        parts.append(torch.nn.functional.scaled_dot_product_attention(*own, near, scale=scaling))
    return torch.cat(parts, 2).transpose(1, 2).contiguous(), None


STOCK = [name for name in FAMILIES if name != "gpt" and "elmo" not in name and name != "xlnet"]
STOCK = [name for name in STOCK if FAMILIES[name].objective != "seq2seq"]


@pytest.mark.parametrize("family", STOCK)
def test_each_row_gives_the_outputs_that_it_gives_alone_or_the_batching_is_refused(family):
    traits, model = FAMILIES[family], model_of(family)
    data = load(short_rows(traits.objective))
    allowed = {"padded": True, "packed": traits.takes_block_masks, "flat": traits.finds_sequences}
    for batching, is_allowed in allowed.items():
        if is_allowed:
            batch = next(iter(Loader(data, 6, model=model, batching=batching, workers=0)))
            assert is_as_alone(model, data, batch), batching
        else:
            with pytest.raises(CorpusforgeError, match="use batching="):
                Loader(data, 6, model=model, batching=batching)


@pytest.mark.parametrize("family", ["albert", "distilbert", "modernbert", "eurobert", "nomic_bert"])
def test_flat_batches_leak_in_these_unless_attention_is_told_the_bounds(family):
    data, model = load(short_rows("masked")), model_of(family)
    flash = copy.deepcopy(model)
    flash.config._attn_implementation = "flash_attention_2"
    batch = next(iter(Loader(data, 6, model=flash, batching="flat")))
    assert not is_as_alone(model, data, batch)
    transformers.AttentionInterface.register("bounded", flash_stand_in)
    flash.config._attn_implementation = "bounded"
    batch_states = states(flash, batch)
    for index, start in zip(batch.indices, batch.starts, strict=True):
        alone = states(model, load(data.folder, model=model).collate([dict(data[index])]))
        torch.testing.assert_close(batch_states[start:][: len(alone)], alone, atol=1e-3, rtol=0)


def test_a_model_its_config_its_folder_and_a_wrapper_give_the_same_batches(tmp_path):
    model = model_of("roberta", type_vocab_size=1)
    model.save_pretrained(tmp_path)
    ways = model, model.config, tmp_path, str(tmp_path), torch.nn.Sequential(model)
    first, *others = (
        load(short_rows("masked"), model=way, batching="packed").batch(range(6)) for way in ways
    )
    assert first["position_ids"].min() == 2 and "token_type_ids" not in first
    for other in others:
        torch.testing.assert_close(other, first)


@pytest.mark.parametrize(
    ("recipe", "tokenizer", "family", "first"),
    [("spanbert", BPE, "roberta", 2), ("roberta", WORDPIECE, "bert", 0)],
)
def test_another_family_s_tokenizer_leaves_positions_to_the_model(recipe, tokenizer, family, first):
    folder = built(recipe, tokenizer=tokenizer, max_length=32)
    with pytest.raises(CorpusforgeError, match="first position is unknown: give model="):
        load(folder, batching="packed")
    assert load(folder, model=family, batching="flat").batch([0])["position_ids"][0, 0] == first


def test_trainer_s_model_decides_for_training_and_validation_rows():
    data, held_out = (
        load(short_rows("masked"), s, batching="flat") for s in ("train", "validation")
    )
    data.callback.on_init_end(None, None, None, model=model_of("roberta", type_vocab_size=1))
    for batch in data.collate([data[0]]), data.collate([held_out[0]]):
        assert batch["position_ids"][0, 0] == 2 and "token_type_ids" not in batch


@pytest.mark.parametrize(
    ("objective", "model", "batching", "message"),
    [
        ("masked", "albert", "flat", "see each other in albert"),
        ("masked", "llama", "padded", "llama is a causal model"),
        ("masked", "t5", "padded", "t5 is a seq2seq model"),
        ("masked", "convbert", "packed", "convbert is not known"),
        ("causal", "bert", "padded", "bert is a masked model"),
        ("causal", "mamba", "flat", "mamba is not known"),
        ("causal", "mistral", "packed", "window that mistral may have"),
        ("causal", torch.nn.Identity(), "padded", "not a Identity"),
    ],
)
def test_what_a_model_would_misread_is_refused(objective, model, batching, message):
    with pytest.raises(CorpusforgeError, match=message):
        load(short_rows(objective), model=model, batching=batching)


@pytest.mark.parametrize("family", ["llama", "qwen3", "mamba"])
def test_a_recipe_s_family_gives_the_batches_that_naming_it_does(family):
    folder = dataset("gpt2", settings={"model": family})
    batching = "padded" if family == "mamba" else "flat"
    named = load(dataset("gpt2"), model=family, batching=batching).batch([0, 1])
    torch.testing.assert_close(load(folder, batching=batching).batch([0, 1]), named)


def test_more_token_types_than_the_model_has_are_refused():
    data = load(dataset("bert", settings={"rows.kind": "reordering"}), model=config_of("bert"))
    with pytest.raises(CorpusforgeError, match="type_vocab_size=3"):
        data.batch(range(len(data)))


def test_electra_s_labels_go_to_its_generator_only():
    folder, discriminator = dataset("electra"), model_of("electra", "AutoModelForPreTraining")
    with pytest.raises(CorpusforgeError, match="yes-or-no"):
        Loader(folder, 4, model=discriminator)
    batch = pickle.loads(pickle.dumps(copy.deepcopy(next(iter(Loader(folder, 4)))))).to("cpu")
    with pytest.raises(CorpusforgeError, match="yes-or-no"):
        discriminator(**batch)
    loss = model_of("electra", "AutoModelForMaskedLM")(**batch).loss
    assert type(loss) is torch.Tensor and loss.float() > 0


class MaskTypes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if "scaled_dot_product" in func.__name__:
            self.seen.add(kwargs["attn_mask"].dtype)
        return func(*args, **kwargs or {})


def test_masks_reach_attention_in_the_dtype_of_the_weights():
    model = model_of("modernbert", attention="sdpa").bfloat16()
    data = load(dataset("modernbert"))
    data.callback.on_train_begin(None, None, None, model=model)
    with MaskTypes() as kernel:
        states(model, next(iter(Loader(dataset("modernbert"), 2, model=model))))
        states(model, data.collate([data[0]]))
    assert kernel.seen == {torch.bfloat16}


def test_a_compiled_model_takes_guarded_labels():
    model = model_of("electra", "AutoModelForMaskedLM", num_hidden_layers=1)
    batch = next(iter(Loader(dataset("electra"), 2)))
    with torch.no_grad():
        loss = torch.compile(model, backend="aot_eager")(**batch).loss
    torch.testing.assert_close(loss, model(**batch).loss)
