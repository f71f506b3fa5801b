"""Turn raw text into pretraining examples: `build` writes a dataset and `load` reads it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from corpusforge.errors import CorpusforgeError as CorpusforgeError
from corpusforge.version import __version__ as __version__

if TYPE_CHECKING:
    from corpusforge.api.build import build as build
    from corpusforge.api.inspect import inspect as inspect
    from corpusforge.batches.attention import use_varlen_attention as use_varlen_attention
    from corpusforge.batches.tensors import weighted_loss as weighted_loss
    from corpusforge.collating.collator import Collator as Collator
    from corpusforge.reading.loader import Loader as Loader
    from corpusforge.reading.loading import load as load
    from corpusforge.reading.tracing import removed as removed
    from corpusforge.reading.tracing import trace as trace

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
__all__ = ["CorpusforgeError", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'corpusforge' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
