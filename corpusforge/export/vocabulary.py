"""What the ids of an export mean, which all of its folders must agree on."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from corpusforge.errors import CorpusforgeError
from corpusforge.reading.folders import Folder
from corpusforge.text.comparing import difference
from corpusforge.text.frames import Frame
from corpusforge.text.tokenizer import Tokenizer

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.json)")
_ENDS_OF_CLASSES = ("<|endoftext|>", "</s>")  # which transformers knows without a config


@dataclass(frozen=True)
class ExportedIds:
    """The vocabulary and frame of an export, and the name of its tokenizer."""

    folder: Folder  # the one with the most tokens; the others may lack some added ones
    output: Path
    given_name: str | None = None

    @property
    def size(self) -> int:
        return self.folder.manifest.vocabulary_size

    @property
    def frame(self) -> Frame:
        return self.folder.manifest.frame

    @property
    def is_gpt2s(self) -> bool:
        return (self.size, self.frame.closing) == (50257, (50256,))

    @cached_property
    def name(self) -> str:
        """What `AutoTokenizer` loads it by: unless given, its name on the Hub if that fits."""
        ours = self.folder.tokenizer
        if self.given_name:
            return self.given_name
        if _HUB_NAME.fullmatch(ours.name) and not Path(ours.name).exists():
            with suppress(CorpusforgeError):
                hub = Tokenizer.load(ours.name)
                ends = [hub.config["eos_token"]] if "eos_token" in hub.config else _ENDS_OF_CLASSES
                ends_alike = any(ours.tokens[end] in ends for end in self.frame.closing)
                if ends_alike and hub.ids == ours.ids and not difference(ours, hub, "ids"):
                    return ours.name
        return str(self.output.resolve())

    def require_name_fits(self) -> None:
        """Refuse a given name of another tokenizer. It may be one that loads only elsewhere."""
        name, ours = self.name, self.folder.tokenizer
        if not name.isprintable() or "|" in name:
            raise CorpusforgeError(f"nanotron cannot read the --tokenizer-name {name!r}")
        try:
            named = Tokenizer.load(name)
        except CorpusforgeError:
            return
        why = difference(ours, named, "vocabulary")
        if lacking := ours.ids.keys() - named.ids.keys():
            why = why or f"it lacks {min(lacking)!r}"
        closing = [ours.tokens[end] for end in self.frame.closing]
        if closing and named.config.get("eos_token") not in (None, *closing):
            why = why or f"its eos_token is not {closing[-1]!r}"
        if why:
            raise CorpusforgeError(
                f"--tokenizer-name {name} is not the tokenizer of {self.folder.name} ({why}): "
                "name the folder of the export that has the most tokens"
            )
