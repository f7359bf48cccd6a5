"""Dollars as text."""

from math import floor, log10


def dollars(usd: float) -> str:
    """To the cent, or to two significant digits, so that no cost looks like none."""
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.{1 - floor(log10(usd))}f}"
