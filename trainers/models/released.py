"""A model to continue, fine-tune or score: a folder, or a name on the Hugging Face Hub."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from corpusforge.batches.models import traits_of
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.randomness import derive_key
from corpusforge.objectives.specs import TAKEN_BY, Objective
from corpusforge.report.terminal import say
from corpusforge.storage.hub import download
from corpusforge.storage.location import on_disk
from corpusforge.store.files import checksum
from corpusforge.store.side_files import WORDS
from corpusforge.trainers.models.elmo_model import ElmoConfig

# The families that have an entry in `BUILDERS`, by what they learn from. Others go through `stock`.
_OWN = {
    "masked": ("bert", "roberta", "albert", "ernie", "modernbert", "electra"),
    "causal": ("gpt", "llama"),
    "seq2seq": ("t5", "bart"),
    "permuted": ("xlnet",),
    "words": ("elmo",),
}
_FAMILIES = {
    **dict.fromkeys(("gpt2", "openai-gpt"), "gpt"),
    **dict.fromkeys(("xlm-roberta", "camembert"), "roberta"),
    ElmoConfig.model_type: "elmo",
}
_COMPANIONS = ("*config*.json", "modules.json", "*.metadata", "LICENSE*", "NOTICE*")
_REPLACED = re.compile(r"((tokenizer|generation|adapter|quant\w*)_)?config\.json")


def load_weights(kind: Any, name: str, config: Any, **options: Any) -> tuple[Any, str]:
    """Return the model in full precision, and the names of the modules that its file lacks."""
    try:
        model, report = kind.from_pretrained(
            name, config=config, dtype=torch.float32, output_loading_info=True, **options
        )
    except Exception as error:  # of the Hub, the file system or the format
        raise CorpusforgeError(f"cannot load the weights of {name}: {one_line(error)}") from None
    keys = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
    return model, ", ".join(sorted({key.rpartition(".")[0] for key in keys}))


def first_position_of(model: Any) -> int:
    """Return the position of a row's first token, which in RoBERTa follows the padding id."""
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    pad = getattr(table, "padding_idx", None)
    return 0 if pad is None else int(pad) + 1


def require_room(name: str, config: Any, first_position: int, length: int, ids: int) -> None:
    """Refuse a model that lacks the positions for rows of this length, or so many token ids."""
    positions = (getattr(config, "max_position_embeddings", None) or 0) - first_position
    if 0 < positions < length:  # without a table of them, there is no limit
        raise CorpusforgeError(
            f"{name} has {positions:,} positions, and the rows have up to {length:,} tokens: build "
            f"the data with --max-length {positions}"
        )
    if config.vocab_size < ids:
        raise CorpusforgeError(
            f"{name} has {config.vocab_size:,} token ids, and the data has {ids:,}: build the data "
            "with the model's own tokenizer"
        )


def weights_checksum(name: str) -> int | None:
    """Return a checksum of a folder's weights, which may be trained anew under the same name."""
    files = sorted(Path(name).glob("*.safetensors"))
    return derive_key(*map(checksum, map(on_disk, files))) if files else None


def load_tokenizer(name: str) -> Any:
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        # Without its files, a tokenizer is made of the special tokens alone.
        if len(tokenizer) > len(tokenizer.all_special_ids):
            return tokenizer
        problem = "it has no vocabulary"
    except Exception as error:  # the library raises nothing narrower
        problem = one_line(error)
    raise CorpusforgeError(
        f"cannot load the tokenizer of {name} ({problem}): name a text model with a tokenizer.json"
    )


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def family_of(name: str | None, config: Any, built_for: str, objective: Objective) -> str:
    """Return the entry of `BUILDERS` for the model to continue, or else for the data's."""
    kind = config.model_type if name else built_for
    family, own = _FAMILIES.get(kind, kind), _OWN[objective]
    if not name and family not in own:
        raise CorpusforgeError(
            f"the data was built for {built_for}, and train has no new {objective} model of that "
            f"kind: give --from a model, or build with --set model={own[0]}"
        )
    found = traits_of(config).objective if name else None
    if found and TAKEN_BY.get(found, found) != objective:
        raise CorpusforgeError(
            f"the data was built for {built_for}, and {name} is a {found} model: give --from a "
            f"{objective} one, such as {own[0]}"
        )
    if family in own and (family != "electra" or built_for == "electra"):
        return str(family)
    if objective in ("permuted", "words"):
        raise CorpusforgeError(f"only {own[0]} learns from these rows: give --from such a model")
    return "stock"


def companion_files(name: str) -> dict[str, Path]:
    """Return by path the other files that make a model what it is, such as its pooling."""

    def find(*patterns: str) -> dict[str, Path]:
        try:
            folder = Path(name) if Path(name).is_dir() else download(name, "config.json", *patterns)
        except OSError:
            say(f"The Hub cannot be reached, so only the cached files of {name} are kept.")
            folder = download(name, "config.json")
        files = (file for pattern in patterns for file in folder.glob(pattern) if file.is_file())
        return {file.relative_to(folder).as_posix(): file for file in files}

    found = {k: v for k, v in find(*_COMPANIONS).items() if not _REPLACED.fullmatch(k)}
    if "modules.json" in found:  # a sentence-transformer's steps after the model itself
        steps = [module["path"] for module in json.loads(found["modules.json"].read_bytes())]
        found |= find(*(f"{step}/*" for step in steps if re.fullmatch(r"\w[\w.-]*", step)))
    return found


def require_same_words(name: str, data: Path) -> None:
    """Refuse an ELMo whose list of words is not the data's."""

    def words(folder: Path) -> list[bytes]:
        return [line.rpartition(b"\t")[0] for line in (folder / WORDS).read_bytes().split(b"\n")]

    if not Path(name, WORDS).is_file() or words(Path(name)) != words(data):
        raise CorpusforgeError(
            f"{data} and {name} have different vocabularies ({WORDS}): continue on the data that "
            "the model was trained on, or train a new one"
        )
