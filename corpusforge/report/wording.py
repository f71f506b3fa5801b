"""Numbers in sentences."""

from decimal import Decimal


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def percent(share: float) -> str:
    """To two digits, however small: 0.00000031 -> 0.000031%"""
    return f"{Decimal(f'{share:.2g}'):%}"
