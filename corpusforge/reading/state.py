"""A loader's saved state: its place, its settings, and the periods that it has begun."""

import copy
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from corpusforge.errors import CorpusforgeError
from corpusforge.reading.periods import (
    Period,
    constant,
    joined,
    lay_out,
    stored_periods,
    with_past_shares,
)
from corpusforge.reading.sampler import PlanSampler, Position
from corpusforge.reading.streams import StreamPlace

State = Mapping[str, Any]
_KEYS = {"step", "cursors", "data", "rate", "seed", "shuffle", "drop_last", "bucketing"}


def saved_state(sampler: PlanSampler, place: Position) -> dict[str, Any]:
    """Return a run's state, as plain JSON."""
    begun = [period for period in sampler.periods if period.first < max(place.step, 1)]
    into_run = place.step % sampler.run_length  # XLNet's cursors move only at the end of a run
    ended = sampler.skip(place, place.step + sampler.run_length - into_run) if into_run else place
    return _settings(sampler) | {
        "step": place.step,
        "drawn": ended.cursors.tolist(),
        "cursors": place.cursors.tolist(),
        "data": [part.fingerprint for part in sampler.plan.parts],
        "rate": _rates(sampler),
        "periods": [period.as_json() for period in begun],
        "period_stop": None if begun[-1].stop == math.inf else begun[-1].stop,
        "earlier": {name: list(own) for name, own in sampler.earlier.items()},
    }


def resumed(sampler: PlanSampler, state: State) -> tuple[PlanSampler, Position]:
    """Return a copy of a sampler that has the past of a saved run, and that run's position."""
    state, sampler = _upgraded(state), copy.copy(sampler)
    numbers = _part_numbers(sampler, state)
    _require_settings(sampler, state, numbers)
    past, step = stored_periods(state, numbers, sampler.periods[-1].weights), int(state["step"])
    sampler.begin_after({name: StreamPlace(*own) for name, own in state["earlier"].items()})
    sampler.plan = plan = with_past_shares(sampler.plan, past)
    by_epoch = sampler.may_go_by_epoch and past[-1].by_epoch
    planned = lay_out(plan, sampler.batch_size, by_epoch, sampler.kinds, sampler.machines)
    # A chunk that has begun is finished as it was drawn, so any change comes after it.
    sampler.set_periods(past)
    chunk = sampler.chunk_of(step)
    sampler.set_periods(joined(plan, past, step if chunk.start == step else chunk.stop, planned))
    cursors = sampler.start.cursors.copy()
    cursors[list(numbers.values())] = [state["cursors"][old] for old in numbers]
    sampler.resume_at(place := Position(step, cursors))
    return sampler, place


def places_after(state: State) -> dict[str, StreamPlace]:
    """Return where a saved run, and any before it, left each part, by its fingerprint."""
    state = _upgraded(state)
    places = {name: StreamPlace(*own) for name, own in state["earlier"].items()}
    fresh = StreamPlace(state["seed"] if state["shuffle"] else None, state["machines"])
    last = state["periods"][-1]
    drops_to = last["batch_size"] if last["by_epoch"] and state["drop_last"] else 1
    drawn = state.get("drawn", state["cursors"])
    for name, cursor in zip(map(str, state["data"]), drawn, strict=True):
        if cursor:
            places[name] = places.get(name, fresh)._replace(cursor=cursor, drops_to=drops_to)
    return places


def _settings(sampler: PlanSampler) -> dict[str, Any]:
    return {
        "seed": sampler.seed,
        "shuffle": sampler.shuffle,
        "drop_last": sampler.drops_last,
        "bucketing": sampler.is_bucketed,
        "machines": sampler.machines,
    }


def _rates(sampler: PlanSampler) -> list[float | str | None]:
    rate = sampler.rate
    return [constant(part.data.rate if rate is None else rate) for part in sampler.plan.parts]


def _upgraded(state: State) -> State:
    """Return a state in today's form. Those from before plans had one set of weights."""
    needed = _KEYS | (set() if "periods" in state else {"weights", "batch_size"})
    if missing := needed - state.keys():
        raise CorpusforgeError(f"this is not a loader's state: it has no {min(missing)!r}")
    if "periods" in state:
        return state
    period = Period(0, 0, math.inf, state["batch_size"], {}, {}, by_epoch=not state["weights"])
    weights = list(enumerate(state["weights"] or [1] * len(state["data"])))
    periods = [period.as_json() | {"weights": weights}]
    return {"machines": 1, "periods": periods, "period_stop": None, "earlier": {}, **state}


def _part_numbers(sampler: PlanSampler, state: State) -> dict[int, int]:
    """Return the number that each of a state's parts now has. One that is unread may be gone."""
    parts, free, numbers = sampler.plan.parts, defaultdict[int, list[int]](list), {}
    for number, part in enumerate(parts):
        free[part.fingerprint].append(number)
    for old, fingerprint in enumerate(state["data"]):
        if free[fingerprint]:
            numbers[old] = free[fingerprint].pop(0)
    needed = {part for period in state["periods"] for part, _ in period["weights"]}
    is_same = state["data"] == [part.fingerprint for part in parts]
    if needed - numbers.keys() or not (is_same or sampler.plan.trains):
        names = ", ".join(part.name for part in parts[:10]) + (" and more" if parts[10:] else "")
        raise CorpusforgeError(
            f"the state was saved with other data than {names}: keep every source that the run "
            "has read, as it was built"
        )
    return numbers


def _require_settings(sampler: PlanSampler, state: State, numbers: Mapping[int, int]) -> None:
    settings = [(name, state[name], value) for name, value in _settings(sampler).items()]
    rates = _rates(sampler)
    settings += [("rate", state["rate"][old], rates[new]) for old, new in numbers.items()]
    for name, saved, value in settings:
        if saved != value:
            raise CorpusforgeError(
                f"the state was saved with {name}={saved}, not {value}: resume with the same "
                "settings"
            )
