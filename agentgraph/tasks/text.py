"""Cells as text, and the forms in which two texts count as the same."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from datetime import date, datetime, time
from functools import lru_cache
from itertools import islice
from typing import Any

_EDGES = " .,;:!?\"'`*_“”‘’。"
_TYPOGRAPHY = str.maketrans(
    {
        **dict.fromkeys("‘’‚‛ʼʻʹ′´‹›", "'"),
        **dict.fromkeys("“”„‟″«»", '"'),
        **dict.fromkeys("‐‑‒–—―−", "-"),
        **dict.fromkeys("\xad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"),
    }
)
_SPACING = re.compile(r"[\s_-]+")


def as_text(cell: Any) -> str:
    """What a spreadsheet would show: nothing for a null or NaN, and 12 for 12.0."""
    if isinstance(cell, str):
        # JSON can escape half of a surrogate pair, which nothing downstream could encode.
        return cell if cell.isascii() else cell.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return repr(float(cell)).removesuffix(".0")
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def tidy(cell: Any) -> str:
    """A cell that names something, such as an id or a label, without stray spaces or loose accents."""
    return unicodedata.normalize("NFC", as_text(cell).strip())


def typed(text: str) -> str:
    """With the keyboard's quotes and dashes for a word processor's, and no invisible characters."""
    return text if text.isascii() else text.translate(_TYPOGRAPHY)


def fold(text: str) -> str:
    """Equal for texts that differ only in case, width, spacing or the punctuation around them."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    core = plain.strip(_EDGES)
    if core[:1].isdigit() and plain.partition(core)[0].endswith("."):
        return f".{core}"  # .5 is not 5
    return core or plain


@lru_cache(maxsize=4096, typed=True)
def column_key(name: object) -> str:
    """Equal for `Task ID`, `task_id` and `taskId`."""
    return _SPACING.sub("", fold(as_text(name)))


def quote(cell: Any) -> str:
    """A value for an error message."""
    text = as_text(cell)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def find_column(columns: Collection[str], names: Iterable[str]) -> str | None:
    """The first of `names` among the columns, in any case or spacing. An exact spelling comes first."""
    for name in names:
        if name in columns:
            return name
        key = column_key(name)
        for column in columns:
            if column_key(column) == key:
                return column
    return None


def list_columns(columns: Collection[str]) -> str:
    return f"Its columns are: {', '.join(map(quote, islice(columns, 20)))}{', ...' * (len(columns) > 20)}."
