"""Numbers as people write them in tables: decimal commas, thousands marks, percentages and currency."""

import re
import unicodedata
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from agentgraph.errors import InputError
from agentgraph.tasks.text import quote

Mark = Literal[".", ","]
MAX_LENGTH = 400

_WRITTEN = re.compile(
    r"(?P<sign>[-+]?) ?[$€£¥]? ?(?P<inner>-?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)"
    r"(?P<power>[eE][-+]?\d{1,3})? ?(?P<unit>[%$€£¥]?)(?P<trailing>-?)",
    re.ASCII,
)
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3}|(?:[,' ]\d{3})+))(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
}
_NON_DIGIT = re.compile(r"\D")


def parse(text: str, mark: Mark = ".", percent: int = 100) -> Decimal | None:
    """The value of a whole cell with this decimal mark, or None. A percentage is divided by `percent`."""
    if len(text) > MAX_LENGTH:
        return None
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-").replace("’", "'")
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    if not (written := _WRITTEN.fullmatch(text)) or not (parts := _DIGITS[mark].fullmatch(written["digits"])):
        return None
    sign = "-" if "-" in written["sign"] + written["inner"] + written["trailing"] else ""
    value = Decimal(f"{sign}{_NON_DIGIT.sub('', parts[1])}.{parts[2] or 0}{written['power'] or ''}")
    return value / percent if written["unit"] == "%" else value


def is_number(text: str) -> bool:
    return parse(text, ".") is not None or parse(text, ",") is not None


def spell(value: Fraction) -> str:
    """The one spelling of a value: a decimal if it ends, otherwise a fraction in lowest terms."""
    places = value.denominator.bit_length()
    scaled = abs(value) * 10**places
    if scaled.denominator != 1:
        return str(value)
    digits = str(scaled).rjust(places + 1, "0")
    return f"{'-' * (value < 0)}{digits[:-places]}.{digits[-places:]}".rstrip("0").removesuffix(".")


@dataclass
class MarkEvidence:
    """Works out a column's decimal mark from its cells, since `1,234` alone could be either."""

    _proofs: dict[Mark, str] = field(default_factory=dict)
    _doubt: str = ""

    def add(self, text: str, where: str, doubtful: str) -> None:
        """`doubtful` holds the marks that this kind of file uses for both decimals and thousands."""
        if "," not in text and "." not in text:
            return
        point, comma = parse(text, "."), parse(text, ",")
        if (point is None) != (comma is None):
            self._proofs.setdefault("." if comma is None else ",", f"{where} has {quote(text)}")
        elif point != comma and not self._doubt and any(mark in text for mark in doubtful):
            readings = " or ".join(spell(Fraction(value or 0)) for value in (point, comma))
            self._doubt = f"{where}: {quote(text)} could be {readings}"

    def mark(self, fix: str) -> Mark:
        if len(self._proofs) > 1:
            raise InputError(f"{' but '.join(self._proofs.values())}. Use one decimal mark throughout.")
        if self._doubt and not self._proofs:
            raise InputError(f"{self._doubt}. {fix}")
        return next(iter(self._proofs), ".")
