"""All that a row builder or corruption of your own needs. docs/plugins.md has an example."""

from corpusforge.kernels.arrays import Lists
from corpusforge.kernels.randomness import permutation, uniforms
from corpusforge.objectives.builder import CorpusView, Fit, RowBuilder
from corpusforge.objectives.corruption import Corruption, Draw
from corpusforge.objectives.corruptions.replace import Replace
from corpusforge.objectives.corruptions.sentinels import Sentinels
from corpusforge.objectives.corruptions.targets import draw_targets
from corpusforge.objectives.draft import NONE, Draft
from corpusforge.objectives.specs import Classes, CorruptionSpec, Fates, RowSpec
from corpusforge.objectives.tokens import TokenTable
from corpusforge.objectives.window import Context, Window

__all__ = [
    "NONE",
    "Classes",
    "Context",
    "CorpusView",
    "Corruption",
    "CorruptionSpec",
    "Draft",
    "Draw",
    "Fates",
    "Fit",
    "Lists",
    "Replace",
    "RowBuilder",
    "RowSpec",
    "Sentinels",
    "TokenTable",
    "Window",
    "draw_targets",
    "permutation",
    "uniforms",
]
