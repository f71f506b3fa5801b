"""Numbers in sentences."""

from decimal import Decimal


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    """Return a share to two digits, however small it is: 0.00000031 is 0.000031%."""
    return f"{Decimal(f'{share:.2g}'):%}"
