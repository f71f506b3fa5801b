"""The tokenizer that a run saves: the data's own, with what the model needs or had besides."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tokenizers

from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.specs import Objective
from corpusforge.reading.folders import Folder, widest_folder
from corpusforge.report.terminal import say
from corpusforge.store.tokenizers import files_for_model
from corpusforge.text.comparing import TokenList, difference
from corpusforge.text.revising import with_added_tokens, with_specials
from corpusforge.text.tokenizer_config import TOKENIZER
from corpusforge.text.tokenizer_objects import config_of
from corpusforge.trainers.models.released import load_tokenizer

_NEW_PAD, _PROBE = "[PAD]", "The tide rose in 1999.\n\n图 🦜"


class RunTokenizer:
    """The files to save, and the ids that the model's config and generation settings need."""

    def __init__(self, folders: Sequence[Folder], objective: Objective, start: str | None) -> None:
        self._model_tokenizer: Any = load_tokenizer(start) if start else None
        self._folder = widest_folder(folders)
        self._tokenizer, frame = self._folder.tokenizer, self._folder.manifest.frame
        if any(folder.manifest.frame != frame for folder in folders):
            say(f"The folders' frames differ. Prompts get {self._tokenizer.spell_frame(frame)}.")
        longest = max(folder.manifest.recipe.max_length for folder in folders)
        self._settings = self._of_model(start) if start else self._of_new_model(objective)
        self._settings["model_max_length"] = max(self._settings.get("model_max_length", 0), longest)
        self.size = (
            self._folder.manifest.vocabulary_size if start else self._tokenizer.vocabulary.size
        )
        self.stop_ids = list(dict.fromkeys(end for folder in folders for end in _ends(folder)))
        self.token_ids = {
            "pad_token_id": self._tokenizer.ids.get(self._settings.get("pad_token", "")),
            # With no start token, a document begins where another has ended.
            "bos_token_id": next(iter(frame.opening or frame.closing), None),
            "eos_token_id": next(iter(frame.closing), None),
        }

    def save(self, run: Path) -> None:
        """Write the files beside the model's. Its own class stays if that gives the same ids."""
        theirs, template = self._model_tokenizer, None
        is_fast = hasattr(theirs, "backend_tokenizer")
        if is_fast and (run / "modules.json").exists():  # its pooling counts on its own template
            template = json.loads(theirs.backend_tokenizer.to_str())["post_processor"]
        own_class = [{"tokenizer_class": type(theirs).__name__}] if is_fast else []
        for chosen in *own_class, {}:
            settings = self._settings | chosen
            files = files_for_model(self._tokenizer, self._folder.manifest, settings, template)
            for name, content in files.items():
                (run / name).write_bytes(content)
            if not chosen or _loads_as_written(run):
                return

    def _of_new_model(self, objective: Objective) -> dict[str, Any]:
        """Return a new model's padding settings.

        If no special token pads, a decoder uses its end token, and any other model gets a new one.
        """
        manifest, tokens = self._folder.manifest, self._tokenizer.tokens
        pad, is_causal = manifest.special_ids.get("pad"), objective == "causal"
        # Release 0.1.0 kept any padding token out of the text, and its runs have room for no other.
        is_kept_out = manifest.corpusforge == "0.1.0" and not is_causal
        # XLNet classifies its last token.
        settings = {"padding_side": "left" if objective == "permuted" else "right"}
        if pad is not None and (
            is_kept_out or "pad" not in self._tokenizer.vocabulary.ordinary_roles
        ):
            settings["pad_token"] = tokens[pad]
        elif not is_causal:
            self._tokenizer = with_specials(self._tokenizer, [_NEW_PAD])
            settings["pad_token"] = _NEW_PAD
        elif manifest.frame.closing:
            settings["pad_token"] = tokens[manifest.frame.closing[0]]
        return settings

    def _of_model(self, name: str) -> dict[str, Any]:
        """Take over a model's added tokens and return its settings, or refuse its vocabulary."""
        theirs = self._model_tokenizer
        tokens = TokenList(theirs.get_vocab(), theirs.get_added_vocab())
        if why := difference(self._tokenizer, tokens, "vocabulary"):
            raise CorpusforgeError(
                f"{self._folder.name} and {name} have different vocabularies ({why}): build the "
                f"data with --tokenizer {name}"
            )
        added = [
            token.__getstate__() | {"id": index}
            for index, token in theirs.added_tokens_decoder.items()
            if index not in self._tokenizer.tokens
        ]
        self._tokenizer = with_added_tokens(self._tokenizer, added)
        return config_of(theirs)


def _loads_as_written(run: Path) -> bool:
    """Whether `AutoTokenizer` follows the file, though its class makes a pipeline of its own."""

    def behaviour(library: Any) -> list[Any]:
        spec = json.loads(library.to_str())
        steps = json.dumps([spec["normalizer"], spec["pre_tokenizer"]])
        ids = library.encode(_PROBE).ids, library.encode(_PROBE, _PROBE).ids
        return [re.sub(r'"trim_offsets": \w+', "", steps), ids, library.get_vocab()]

    loaded = load_tokenizer(str(run)).backend_tokenizer
    return behaviour(loaded) == behaviour(tokenizers.Tokenizer.from_file(str(run / TOKENIZER)))


def _ends(folder: Folder) -> list[int]:
    """Return the ids that end a text in these rows: the frame's, and any that ends a middle."""
    rows = [spec.rows for spec in folder.manifest.recipe.specs.values()]
    markers = [name for own in rows if own.infilling for name in own.special_tokens[3:]]
    return [*folder.manifest.frame.closing, *(folder.tokenizer.ids[name] for name in markers)]
