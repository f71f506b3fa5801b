"""A plan's stages laid out over steps, and joined to the past of a run that resumes."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array, Int64s
from corpusforge.reading.plan import SLACK, Plan, Weights
from corpusforge.reading.training_progress import Schedule

BY_STEP = "by step"  # what a saved state has in place of a function


class Period(NamedTuple):
    """Holds all that decides the batches of some steps, besides the places of its parts.

    It is a whole stage, unless the plan was edited while that stage ran.
    """

    stage: int
    first: int
    stop: float  # infinite, for a plan without an end
    batch_size: int
    weights: Weights  # by part, in the order in which they are mixed
    limits: dict[int, int]  # the cursors that capped parts may reach, counted from the run's start
    by_epoch: bool = False  # read each part once in each epoch, whatever the weights
    temperature: float | None = None
    rate: float | None = None

    def as_json(self) -> dict[str, Any]:
        """Return what a saved state needs to know of this period. It ends where the next begins."""
        fields = {name: value for name, value in self._asdict().items() if name != "stop"}
        return fields | {
            "weights": [[part, constant(weight)] for part, weight in self.weights.items()],
            "limits": list(map(list, self.limits.items())),
        }


def constant(schedule: Schedule | None) -> float | str | None:
    """Return a schedule as a saved state holds it."""
    if callable(schedule):
        return BY_STEP
    return None if schedule is None else float(schedule)


def lay_out(
    plan: Plan, batch_size: int | None, by_epoch: bool, kinds: Int64s, machines: int
) -> list[Period]:
    """Return a period for each stage, of as many whole batches as its tokens and caps fill.

    Parts can share a batch if they have the same number in `kinds`.
    """
    periods: list[Period] = []
    caps = np.array([(plan.sources[p.source].max_epochs or np.inf) * p.size for p in plan.parts])
    caps, limits = np.floor(caps * SLACK / machines) * machines, np.zeros(len(caps))
    for number, (tokens, by_source, temperature, rate, own_size) in enumerate(plan.stages):
        if not (size := int(own_size or batch_size or 0)):
            lacks = f", since stage {number + 1} of the plan has none" if tokens else ""
            raise CorpusforgeError(f"give batch_size{lacks}")
        weights = {
            n: by_source[p.source] for n, p in enumerate(plan.parts) if p.source in by_source
        }
        first = int(periods[-1].stop) if periods else 0
        period = Period(number, first, math.inf, size, weights, {}, by_epoch, temperature, rate)
        if by_epoch:
            period = period._replace(weights=dict.fromkeys(weights, 1), temperature=None)
        elif tokens:
            parts, per_token = list(weights), _items_per_token(plan, weights)
            batches = max(int(tokens * per_token.sum() / size * SLACK), 1)
            quotas = _quotas(per_token / per_token.sum() * batches, kinds[parts], size, machines)
            quotas = np.minimum(quotas, caps[parts] - limits[parts])
            limits[parts] += quotas
            rooms = np.where(np.isinf(caps[parts]), np.inf, quotas)
            batches = int(min(batches, np.floor(np.bincount(kinds[parts], rooms) / size).sum()))
            if not batches:
                raise CorpusforgeError(
                    f"max_epochs leaves stage {number + 1} less than one batch of {size:,} rows: "
                    "lower batch_size, or raise a max_epochs"
                )
            period = period._replace(
                stop=first + batches * plan.parts[0].run_length,
                limits={part: int(limits[part]) for part in parts if caps[part] < np.inf},
            )
        periods.append(period)
    return periods


def _quotas(batches: Array, kinds: Int64s, batch_size: int, machines: int) -> Array:
    """Return the most items that each part needs to give, if it is due so many batches.

    Each kind's batches are rounded up, and then each part's items, to as many for every machine.
    """
    of_kind = np.bincount(kinds, batches)[kinds]
    items = batches / of_kind * np.ceil(of_kind / SLACK) * batch_size
    return np.asarray(np.ceil(items / machines / SLACK) * machines)


def _items_per_token(plan: Plan, weights: Mapping[int, Any]) -> Array:
    """Return the items that each part gives for one token of a mixture by these weights."""
    total = math.fsum({plan.parts[part].source: w for part, w in weights.items()}.values())
    return np.array([w / total * plan.parts[part].items_per_token for part, w in weights.items()])


def stored_periods(
    state: Mapping[str, Any], numbers: Mapping[int, int], now: Weights
) -> list[Period]:
    """Return the periods that a saved run has begun.

    `numbers` renumbers its parts. Its functions of the step are taken to be those among `now`.
    """
    periods: list[Period] = []
    for fields in reversed(state["periods"]):
        weights = {numbers[part]: weight for part, weight in fields["weights"]}
        for part, weight in weights.items():
            if weight == BY_STEP:
                weights[part] = now[part] if callable(now.get(part)) else _lost_function
        own = {"weights": weights, "limits": {numbers[part]: n for part, n in fields["limits"]}}
        stop = periods[-1].first if periods else state["period_stop"] or math.inf
        periods.append(Period(stop=stop, **fields | own))
    return periods[::-1]


def _lost_function(step: int) -> float:
    raise CorpusforgeError(
        f"the weights at step {step:,} were functions of the step, which a state cannot hold: "
        "give the same functions again"
    )


def with_past_shares(plan: Plan, past: Sequence[Period]) -> Plan:
    """Return the plan with the shares that a temperature gave to the stages that have begun.

    Those would otherwise shift with an added source, or under a cap with a changed budget.
    """
    stages = list(plan.stages)
    for period in past:
        stage = stages[min(period.stage, len(stages) - 1)]
        is_same = period.stage < len(stages) and stage.temperature == period.temperature
        if plan.has_end and is_same and stage.temperature is not None and not period.by_epoch:
            weights = {plan.parts[part].source: w for part, w in period.weights.items()}
            if not _are_alike(weights, stage.weights):
                stages[period.stage] = stage._replace(weights=weights)
                logging.getLogger("corpusforge").warning(
                    f"stage {period.stage + 1} keeps the shares that it began with, which the "
                    "edited plan alone would not give"
                )
    return plan if stages == plan.stages else Plan(plan.sources, stages)


def joined(plan: Plan, past: Sequence[Period], cut: int, planned: Sequence[Period]) -> list[Period]:
    """Return the past until the step `cut`, and then what is planned. Refuse another past."""
    *earlier, last = past
    is_over, last = last.stop == cut, last._replace(stop=cut)
    past = [*earlier, last]
    for period in past:
        for other in planned:
            if other.first < max(period.stop, 1) and period.first < other.stop:
                _require_same(plan, period, other, is_running=period is last)
    if planned[-1].stop < cut:
        raise CorpusforgeError(
            f"the plan ends at step {planned[-1].stop:,}, and the state is at step {cut:,}: give "
            f"its last stage at least {_tokens_until(plan, planned[-1], cut)} tokens"
        )
    later = [own._replace(first=max(own.first, cut)) for own in planned if own.stop > cut]
    if not later:
        return list(past)
    goes_on = later[0]._replace(first=last.first)
    if last.first == cut or (goes_on.as_json() == last.as_json() and not is_over):
        return [*earlier, goes_on, *later[1:]]
    return [*past, *later]


def _require_same(plan: Plan, past: Period, planned: Period, is_running: bool) -> None:
    if past.batch_size != planned.batch_size:
        change = f"batch_size={past.batch_size}, not {planned.batch_size}"
    elif past.rate != planned.rate:
        change = f"rate={past.rate}, not {planned.rate}"
    elif plan.has_end and not _are_alike(past.weights, planned.weights):
        change = "other weights"
    else:
        return
    if planned.stage != past.stage:
        change += f" (the plan now has stage {planned.stage + 1} there)"
    advice = "resume with the same settings"
    if plan.has_end:
        advice = f"the past cannot change, so keep stage {past.stage + 1} as it was"
    if plan.has_end and is_running and not any(map(callable, past.weights.values())):
        start = past._replace(first=planned.first) if planned.stage == past.stage else past
        tokens = _tokens_until(plan, start, int(past.stop))
        advice += f", with at least {tokens} tokens, and make the change in a stage after it"
    step = max(past.first, planned.first)
    raise CorpusforgeError(f"at step {step:,}, the state was saved with {change}: {advice}")


def _tokens_until(plan: Plan, period: Period, step: int) -> int:
    """Return the fewest tokens with which a stage that begins as this period reaches a step."""
    items = (step - period.first) // plan.parts[0].run_length * period.batch_size
    return math.ceil(items / math.fsum(_items_per_token(plan, period.weights)))


def _are_alike(old: Mapping[int, Any], new: Mapping[int, Any]) -> bool:
    """Return whether weights give the same shares. Of functions, only the parts are known."""
    if any(map(callable, old.values())):
        return old.keys() == new.keys()
    scale = sum(old.values()) / sum(new.values())
    return all(math.isclose(old.get(n, 0), new.get(n, 0) * scale) for n in old.keys() | new.keys())
