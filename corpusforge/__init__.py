"""Turn raw text into pretraining examples: `build` writes a dataset and `load` reads it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from corpusforge.errors import CorpusforgeError
from corpusforge.version import __version__

if TYPE_CHECKING:
    from corpusforge.api.build import build
    from corpusforge.api.inspect import inspect
    from corpusforge.batches.attention import use_varlen_attention
    from corpusforge.batches.tensors import weighted_loss
    from corpusforge.collating.collator import Collator
    from corpusforge.reading.loader import Loader
    from corpusforge.reading.loading import load
    from corpusforge.reading.tracing import removed, trace

__all__ = [
    "Collator",
    "CorpusforgeError",
    "Loader",
    "__version__",
    "build",
    "inspect",
    "load",
    "removed",
    "trace",
    "use_varlen_attention",
    "weighted_loss",
]

# Imported on first use, so that `--help` does not wait for numba and pyarrow.
_HOMES = {
    "Collator": "corpusforge.collating.collator",
    "Loader": "corpusforge.reading.loader",
    "build": "corpusforge.api.build",
    "inspect": "corpusforge.api.inspect",
    "load": "corpusforge.reading.loading",
    "removed": "corpusforge.reading.tracing",
    "trace": "corpusforge.reading.tracing",
    "weighted_loss": "corpusforge.batches.tensors",
    "use_varlen_attention": "corpusforge.batches.attention",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'corpusforge' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
