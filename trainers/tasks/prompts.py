"""Zero- and few-shot scoring: solved examples, then the query, with blank lines between."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.randomness import derive_key
from corpusforge.sources.records.broken import Place
from corpusforge.trainers.tasks.choice import judge_choices
from corpusforge.trainers.tasks.choice_files import Question
from corpusforge.trainers.tasks.classify import holds_scores, judge_classes
from corpusforge.trainers.tasks.files import Reading, TaskFile, is_number, read_records
from corpusforge.trainers.tasks.labelled_files import Labelled
from corpusforge.trainers.tasks.likelihood import CausalScorer, Likelihood
from corpusforge.trainers.tasks.metrics import Outcome, hit_metrics
from corpusforge.trainers.tasks.task import Setup, label_names

Scoring = Literal["mean", "sum", "calibrated"]
_FIELDS = ("{text}", "{text_pair}")
_FIELD = re.compile(r"\{\w*\}")
_NEUTRAL = "Answer:"


@dataclass(frozen=True)
class Prompting:
    """Says how to ask a causal model. "calibrated" subtracts the score after a bare "Answer:"."""

    shots: int = 0
    template: str | None = None  # what precedes the answer, with {text} and {text_pair}
    scoring: Scoring = "mean"
    seed: int = 0


class Problem(NamedTuple):
    """An example of any task, as texts to fill the template and options to follow it."""

    place: Place
    texts: tuple[str, ...]
    options: Sequence[str]
    answer: int


def read_passages(file: TaskFile, reading: Reading) -> list[Problem]:
    """Read LAMBADA's passages, one on each line or in each record. The last word is asked."""
    if file.format == "text":
        texts = [(place, line) for place, line in file.lines() if line.strip()]
    else:
        name = (*reading.text_fields, "text")[0].casefold()
        records = read_records(file, lambda names: name in names)
        texts = [(record.place, record.text(name)) for record in records]
    problems = []
    for place, text in texts:
        context, _, word = text.rstrip().rpartition(" ")
        if not context.strip():
            raise CorpusforgeError(f"{place}: a passage needs a space before its last word")
        problems.append(Problem(place, (context,), [word], 0))
    return problems


class Prompter:
    """Scores tasks by prompting a language model.

    Each method takes the examples to score, and the `pool` that solved ones are drawn from.
    """

    def __init__(self, model: CausalScorer, prompting: Prompting) -> None:
        self._model, self._prompting = model, prompting

    def lambada(self, passages: list[Problem], pool: list[Problem]) -> Outcome:
        """Score each passage's last word, which is right if each of its tokens is the likeliest."""
        found = self._likelihoods(passages, self.prompts(passages, pool, _FIELDS[0]))
        results = hit_metrics([word.is_greedy for word in found])
        results["perplexity"] = math.exp(-np.mean([word.log_probability for word in found]))
        predictions = [
            {
                "label": passage.options[0],
                "prediction": self._model.tokenizer.decode(word.greedy).strip(),
                "correct": word.is_greedy,
                "log_probability": word.log_probability,
            }
            for passage, word in zip(passages, found, strict=True)
        ]
        return Outcome(results, predictions)

    def choice(self, questions: list[Question], pool: list[Question]) -> Outcome:
        problems, solved = (
            [Problem(q.place, (q.context,), q.options, q.answer) for q in some]
            for some in (questions, pool)
        )
        return judge_choices(questions, self._scores(problems, solved, _FIELDS[0]))

    def classify(
        self, examples: list[Labelled], pool: list[Labelled], names: dict[str, str]
    ) -> Outcome:
        file = pool[0].place.file
        if holds_scores(pool):
            raise CorpusforgeError(
                f"{file} holds scores, and a prompt chooses among classes: run corpusforge finetune"
            )
        labels = label_names((example.label for example in pool), names, file)
        if not self._prompting.shots and all(map(is_number, labels)):
            raise CorpusforgeError(
                f"the labels of {file} are numbers, which tell a language model nothing: give each "
                f"a word, as in --label {labels[0]}=negative, or give --shots"
            )
        setup = Setup("classify", self._model.max_length, labels, names)
        problems, solved = (
            [Problem(e.place, e.texts, labels, setup.index_of(e.label, e.place)) for e in some]
            for some in (examples, pool)
        )
        usual = "\n".join([*_FIELDS[: len(examples[0].texts)], _NEUTRAL])
        guesses = [int(np.argmax(row)) for row in self._scores(problems, solved, usual)]
        return judge_classes(examples, labels, [problem.answer for problem in problems], guesses)

    def prompts(self, problems: list[Problem], pool: list[Problem], usual: str) -> list[str]:
        """Return each problem's prompt, with its own draw of other, solved examples."""
        template, shots = (self._prompting.template or usual).rstrip(" "), self._prompting.shots
        for problem in problems[0], pool[0]:
            if set(_FIELD.findall(template)) != set(fields := _FIELDS[: len(problem.texts)]):
                raise CorpusforgeError(
                    f"for {problem.place.file}, --template must hold {' and '.join(fields)} and no "
                    "other field: the answer follows its end"
                )

        def asked(problem: Problem) -> str:
            return _FIELD.sub(
                lambda field: problem.texts[_FIELDS.index(field[0])].strip(), template
            )

        prompts = []
        for number, problem in enumerate(problems):
            rng = np.random.default_rng(derive_key(self._prompting.seed, "shots", number))
            drawn = (pool[index] for index in rng.permutation(len(pool) if shots else 0))
            solved = list(islice((other for other in drawn if other.texts != problem.texts), shots))
            if len(solved) < shots:
                raise CorpusforgeError(
                    f"{pool[0].place.file} has only {len(solved)} examples to show: lower --shots"
                )
            shown = [asked(s) + _spaced(asked(s), s.options[s.answer]) for s in solved]
            prompts.append("\n\n".join([*shown, asked(problem)]))
        return prompts

    def _scores(
        self, problems: list[Problem], pool: list[Problem], usual: str
    ) -> list[list[float]]:
        prompts, scoring = self.prompts(problems, pool, usual), self._prompting.scoring
        neutral = [_NEUTRAL] * len(problems) if scoring == "calibrated" else []
        found = self._likelihoods(problems * 2 if neutral else problems, prompts + neutral)
        scores = np.array([option.log_probability for option in found])
        if neutral:
            scores = np.subtract(*scores.reshape(2, -1))
        elif scoring == "mean":
            scores /= [option.tokens for option in found]
        in_order = iter(scores.tolist())
        return [list(islice(in_order, len(problem.options))) for problem in problems]

    def _likelihoods(self, problems: list[Problem], prompts: list[str]) -> list[Likelihood]:
        return self._model.continuations(
            [
                (problem.place, prompt, _spaced(prompt, option))
                for problem, prompt in zip(problems, prompts, strict=True)
                for option in problem.options
            ]
        )


def _spaced(prompt: str, option: str) -> str:
    """Return the option with the space that comes before it, unless it starts a line."""
    return option if prompt.endswith("\n") else f" {option}"
