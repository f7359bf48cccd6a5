"""A workbook's cells as their formats show them, which is also what saving the sheet as CSV writes."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

_LITERAL = re.compile(r'"[^"]*"|\\.|[_*].|\[[^\]]*\]')


class Shown(str):
    """A number as its format writes it. Its decimal mark is a point, whatever the other cells use."""


def as_shown(cell: Any) -> Any:
    """Formats that change what a cell says are applied. Those that only round or group digits are not."""
    value = cell.value
    if value is None or isinstance(value, str | bool) or (code := _code(cell.number_format)) == "general":
        return value
    if isinstance(value, time | timedelta):
        return _clock(value, code)
    if isinstance(value, date | datetime):
        return value
    if "%" in code:
        return Shown(f"{(Decimal(f'{value:.15g}') * 100).normalize():f}%")
    if fraction := re.search(r"[?#0]/([?#0]+)$", code):
        nearest = Fraction(value).limit_denominator(10 ** len(fraction[1]) - 1)
        return Shown(nearest) if abs(nearest - value) < 1e-12 else value
    if re.fullmatch(r"0[0 -]*0", code) and value == int(value) and value >= 0:
        digits = iter(str(int(value)).zfill(code.count("0")))
        padded = "".join(next(digits) if mark == "0" else mark for mark in code)
        return Shown(padded + "".join(digits))
    return value


@lru_cache(maxsize=256)
def _code(number_format: str | None) -> str:
    """The format of positive numbers, without its colours and literal text, where a % scales nothing."""
    return _LITERAL.sub("", (number_format or "general").replace("\\-", "-")).partition(";")[0].lower()


def _clock(value: time | timedelta, code: str) -> str:
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    minutes, seconds = divmod(round(value.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    half = ""
    if "am/pm" in code:
        hours, half = hours % 12 or 12, " PM" if hours >= 12 else " AM"
    parts = [f"{hours:02}" if "hh" in code else str(hours)] if hours or not code.startswith("m") else []
    return ":".join([*parts, f"{minutes:02}", *[f"{seconds:02}"] * bool(seconds or "s" in code)]) + half
