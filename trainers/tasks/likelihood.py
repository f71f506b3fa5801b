"""How likely a causal model finds a continuation, or a whole text."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array
from corpusforge.sources.records.broken import Place
from corpusforge.trainers.tasks.forms import Row
from corpusforge.trainers.tasks.inference import batches_by_length, finite, on_device
from corpusforge.trainers.tasks.metrics import Outcome
from corpusforge.trainers.tasks.saved_model import SavedModel


class Continuation(NamedTuple):
    """A prompt and what follows it, as one row of ids."""

    ids: Array
    scored: int  # how many of the last tokens


class Likelihood(NamedTuple):
    """What a model makes of a continuation."""

    log_probability: float
    tokens: int
    greedy: list[int]  # the likeliest token at each scored place
    is_greedy: bool


class CausalScorer:
    """Scores continuations and whole texts with a causal model, in full precision."""

    def __init__(self, saved: SavedModel, max_length: int | None, device: Any) -> None:
        self.saved, self.max_length = saved, saved.max_length(max_length)
        self.tokenizer: Any = saved.tokenizer
        self._form, self._device = saved.form, device
        template = self._form.templates[1]
        self._prefix = template.ids[: template.slots[0]]  # such as a start token

    def continuations(self, texts: Sequence[tuple[Place, str, str]]) -> list[Likelihood]:
        """Score each (place, prompt, continuation), with the last two tokenised as one text."""
        requests = []
        wholes = self._form.split([prompt + rest for _, prompt, rest in texts])
        for (place, prompt, rest), tokens in zip(texts, wholes, strict=True):
            scored = int(np.sum(tokens.spans[:, 1] > len(prompt)))
            ids = np.concatenate([self._prefix, tokens.ids])
            if not 0 < scored < len(ids):
                raise CorpusforgeError(
                    f'{place}: "{rest.strip()}" or the text before it has no tokens: correct it'
                )
            if len(ids) - 1 > self.max_length:
                raise self._too_long(place, len(ids) - 1)
            requests.append(Continuation(ids, scored))
        return self._score(requests)

    def perplexity(self, texts: Sequence[str], advance: int | None) -> Outcome:
        """Score each token of these documents once, in windows that move on by `advance`.

        Each document follows the tokenizer's start token, or else its end-of-text token.
        """
        advance = min(advance or -(-self.max_length // 2), self.max_length)
        start, lead = self.tokenizer.eos_token_id, self._prefix
        lead = lead if len(lead) or start is None else np.array([start], np.int32)
        requests, documents, tokens = [], [], 0
        for number, document in enumerate(self._form.split(texts)):
            ids, done = np.concatenate([lead, document.ids]), max(len(lead), 1)
            tokens, stop = tokens + len(document.ids), self.max_length + 1
            while done < len(ids):
                stop = min(stop, len(ids))
                requests.append(
                    Continuation(ids[max(stop - self.max_length - 1, 0) : stop], stop - done)
                )
                documents.append(number)
                done, stop = stop, stop + advance
        if not requests:
            raise CorpusforgeError("the data has no tokens to score: give --data some text")
        losses = [-found.log_probability for found in self._score(requests)]
        sums = np.bincount(documents, losses, len(texts))
        counts = np.bincount(documents, [request.scored for request in requests], len(texts))
        results = {
            "perplexity": math.exp(sums.sum() / counts.sum()),
            "bits_per_byte": float(sums.sum() / math.log(2) / sum(len(t.encode()) for t in texts)),
            "examples": len(texts),
            "tokens": int(counts.sum()),
            "unscored_tokens": tokens - int(counts.sum()),
        }
        pairs = zip(counts.tolist(), sums.tolist(), strict=True)
        return Outcome(results, [{"tokens": int(n), "log_probability": -loss} for n, loss in pairs])

    def _too_long(self, place: Place, length: int) -> CorpusforgeError:
        positions = self.saved.positions
        longer = f", or give --max-length {positions}" if length <= positions else ""
        return CorpusforgeError(
            f"{place}: the prompt has {length:,} tokens, and the context of {self.saved.name} "
            f"is {self.max_length:,}: use fewer --shots or a shorter text{longer}"
        )

    @torch.no_grad()
    def _score(self, requests: Sequence[Continuation]) -> list[Likelihood]:
        """Return each continuation's likelihood.

        Those that differ only in the last token share a row.
        """
        model = self.saved.load("CausalLM").to(self._device)
        model.config.use_cache = False
        sharing: dict[tuple[bytes, int], list[int]] = {}
        for index, (ids, scored) in enumerate(requests):
            sharing.setdefault((ids[:-1].tobytes(), scored), []).append(index)
        groups, found = list(sharing.values()), {}
        rows = [requests[group[0]] for group in groups]
        for batch in batches_by_length([len(row.ids) - 1 for row in rows], model.device):
            tables = self._log_probabilities(model, [rows[index] for index in batch])
            for index, table in zip(batch, tables, strict=True):
                greedy = table.argmax(-1).tolist()
                for member in groups[index]:
                    wanted = requests[member].ids[-len(table) :].tolist()
                    total = float(finite(table[range(len(table)), wanted]).sum(dtype=np.float64))
                    found[member] = Likelihood(total, len(wanted), greedy, greedy == wanted)
        return [found[index] for index in range(len(requests))]

    def _log_probabilities(self, model: Any, rows: list[Continuation]) -> Sequence[torch.Tensor]:
        """Return the log-probabilities (scored, V) of each row. The head sees only those places."""
        # No token sees the padding that follows it, so there is no attention mask.
        padded = self._form.batch([Row(ids[:-1], np.zeros(len(ids) - 1), 0) for ids, _ in rows])
        ids = on_device(padded, model)["input_ids"]
        stops = [number * ids.shape[1] + len(row.ids) - 1 for number, row in enumerate(rows)]
        places = torch.cat(
            [torch.arange(stop - row.scored, stop) for stop, row in zip(stops, rows, strict=True)]
        ).to(model.device)
        with model.get_output_embeddings().register_forward_pre_hook(
            lambda _, states: states[0].flatten(0, 1)[None, places]
        ):
            logits = model(input_ids=ids).logits[0]
        tables: Sequence[torch.Tensor] = logits.log_softmax(-1).split([row.scored for row in rows])
        return tables
