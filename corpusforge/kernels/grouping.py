"""Cutting a sequence into groups of about one size."""

from collections.abc import Callable, Iterable, Iterator
from math import inf
from typing import TypeVar

Item = TypeVar("Item")


def group_by_size(
    items: Iterable[Item], size: Callable[[Item], float], enough: float, most: float = inf
) -> Iterator[list[Item]]:
    """Yield runs of neighbours. A run ends once it has `enough`, or before it would exceed `most`.

    With `enough` 4 and `most` 6, the sizes 1 2 2 3 9 1 become [1 2 2] [3] [9] [1].
    """
    group: list[Item] = []
    total: float = 0
    for item in items:
        if group and total + size(item) > most:
            yield group
            group, total = [], 0
        group.append(item)
        total += size(item)
        if total >= enough:
            yield group
            group, total = [], 0
    if group:
        yield group
