"""Dollars as text."""

from math import floor, inf, log10


def dollars(usd: float) -> str:
    """To the cent, or to two significant digits, so that no cost looks like none."""
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.{1 - floor(log10(usd))}f}"


def relative(ratio: float) -> tuple[str, str]:
    """One cost against another, and the word that joins the two: ("86% less", "than")."""
    if abs(ratio - 1) < 0.005:
        return "the same", "as"
    if ratio < 1:
        return f"{min(1 - ratio, 0.99 if ratio else 1):.0%} less", "than"
    if ratio < 2:
        return f"{ratio - 1:.0%} more", "than"
    return (f"{ratio:.1f} times as much", "as") if ratio < inf else ("more", "than")
