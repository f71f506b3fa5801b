"""The metrics, all from libraries. Shares run from 0 to 1."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Results = dict[str, Any]  # metrics are floats, or None where undefined; counts are ints
ENTITY_TAG = re.compile(r"[BIESLU]-.+")


class Outcome(NamedTuple):
    results: Results
    predictions: list[dict[str, Any]]  # one for each example, in the order of the file

    def __repr__(self) -> str:
        """Show the results, and not the predictions, which would fill a notebook."""
        return f"Outcome(results={self.results}, predictions=<{len(self.predictions):,} of them>)"


def hit_metrics(hits: Sequence[bool]) -> Results:
    return {"accuracy": sum(hits) / len(hits), "correct": int(sum(hits))}


def class_metrics(truth: Sequence[int], guesses: Sequence[int], classes: int) -> Results:
    """Return accuracy, F1 and Matthews' correlation.

    F1 is that of the second of two classes, or else the mean over the classes.
    """
    from sklearn.metrics import f1_score, matthews_corrcoef

    average = "binary" if classes == 2 else "macro"
    with warnings.catch_warnings(action="ignore"):  # of a file with one class
        return hit_metrics([a == b for a, b in zip(truth, guesses, strict=True)]) | {
            "f1": float(f1_score(truth, guesses, average=average, zero_division=0)),
            "matthews": float(matthews_corrcoef(truth, guesses)),
            "majority_accuracy": max(Counter(truth).values()) / len(truth),
        }


def score_metrics(truth: Sequence[float], guesses: Sequence[float]) -> Results:
    from scipy.stats import pearsonr, spearmanr

    varies = np.ptp(truth) > 0 and np.ptp(guesses) > 0
    return {
        "pearson": float(pearsonr(truth, guesses).statistic) if varies else None,
        "spearman": float(spearmanr(truth, guesses).statistic) if varies else None,
        "mse": float(np.mean(np.subtract(truth, guesses) ** 2)),
    }


def choice_metrics(truth: Sequence[int], scores: Sequence[Sequence[float]]) -> Results:
    hits = [int(np.argmax(row)) == answer for row, answer in zip(scores, truth, strict=True)]
    return hit_metrics(hits) | {"random_accuracy": float(np.mean([1 / len(s) for s in scores]))}


def tag_metrics(truth: list[list[str]], guesses: list[list[str]], has_entities: bool) -> Results:
    """Return the tags' accuracy, and the entities' precision, recall and F1 as `conlleval` does."""
    from seqeval.metrics import accuracy_score
    from seqeval.metrics.sequence_labeling import precision_recall_fscore_support

    results: Results = {}
    if has_entities:
        precision, recall, f1, entities = precision_recall_fscore_support(
            _as_iobes(truth), _as_iobes(guesses), average="micro", zero_division=0
        )
        results = {"f1": float(f1), "precision": float(precision), "recall": float(recall)}
        results["entities"] = int(entities)
    tags = Counter(tag for sentence in truth for tag in sentence)
    return results | {
        "accuracy": float(accuracy_score(truth, guesses)),
        "majority_accuracy": max(tags.values()) / tags.total(),
    }


def _as_iobes(sentences: list[list[str]]) -> list[list[str]]:
    """Return the tags with BILOU's L and U written as E and S."""
    letters = {"L": "E", "U": "S"}
    return [[letters.get(tag[0], tag[0]) + tag[1:] for tag in tags] for tags in sentences]


def answer_metrics(truth: Sequence[Sequence[str]], guesses: Sequence[str]) -> Results:
    """Return SQuAD's exact match and F1, of each guess against the nearest of its answers.

    A question without an answer has the empty one.
    """
    from torchmetrics.functional.text import squad

    found = squad(
        [{"id": str(n), "prediction_text": guess} for n, guess in enumerate(guesses)],
        [{"id": str(n), "answers": {"text": list(right) or [""]}} for n, right in enumerate(truth)],
    )
    return {name: float(percent) / 100 for name, percent in found.items()}
