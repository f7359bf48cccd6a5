"""Mathematics as it is written in LaTeX, Unicode or plain text, brought to one notation."""

import re
import unicodedata
from fractions import Fraction

_SYMBOLS = str.maketrans(
    {
        **dict.fromkeys("‐‑‒–—−﹣", "-"),
        **dict.fromkeys("×·⋅∗", "*"),
        **{"÷": "/", "⁄": "/", "π": "\\pi ", "∞": "\\infty ", "≤": "\\le ", "≥": "\\ge ", "±": "\\pm "},
        **{"∪": "\\cup ", "≠": "\\ne ", "°": "", "。": ". "},
    }
)
_POWER = re.compile("[⁺⁻]?[⁰¹²³⁴-⁹]+")
_VULGAR = re.compile("(?<=[0-9])(?=[¼-¾⅐-⅞])")
_ROOT = re.compile(r"(?:√ ?|(?<![\\a-z])sqrt(?=\())(?:\(([^()]{1,99})\)|(\d+(?:\.\d+)?|[a-z]))")
_DIGIT = re.compile(r"(?![0-9])\d")
_SPOKEN = {
    " squared": "^2",
    " cubed": "^3",
    " factorial": "!",
    " to the power of ": "^",
    "square root of ": "\\sqrt ",
}
_SPEECH = re.compile(r"(?<=\d) (?:squared|cubed|factorial|to the power of )|square root of (?=\d)")
_PI = re.compile(r"(?<![\\A-Za-z])pi\b")
_STYLE = re.compile(
    r"\\(?:boxed|fbox|mbox|text(?:bf|it|rm|tt)?|math(?:rm|bf|it|sf)|boldsymbol|bm|underline) ?"
    r"\{((?:[^{}]|\{[^{}]*\})*)\}"
)
_SPACE = re.compile(r"(?<!\\)\\[ :;]|\\q?quad\b|(?<=\d)~")
_LAYOUT = re.compile(
    r"(?<!\\)\\[()\[\]!,]|\\(?=[$%])|\\(?:left|right|displaystyle|boxed(?= \w))(?![a-z])"
    r"|\^ ?\{?\\circ\}?|\\degree\b"
)
_FRACTION = re.compile(r"(\d? ?)\\[cdt]?frac ?(?:\{ ?(-?\d+) ?\}|(\d)) ?(?:\{ ?(\d+) ?\}|(\d))")
_RECURRING = re.compile(
    r"""(?<![\d.])(?P<whole>\d{1,30})\.
    (?: (?P<fixed>\d{0,30}?)(?:\\(?:overline|bar)\ ?(?:\{(\d{1,30})\}|(\d))|((?:\d\u0305){1,30}))
      | (\d)\6{0,30}\ (?:repeating|recurring)\b
      | \((\d{1,30})\) )""",
    re.VERBOSE,
)
_NUMBER = re.compile(
    r"""
    (?<![\w.])(?P<sign>-|\A-\ |(?<=[(=$])-\ |(?<=[(=$]\ )-\ |(?i:negative|minus)\ |)
    (?P<currency>[$€£¥]?)(?P<inner>-?)
    (?: (?:(?P<whole>\d{1,30})\ )?(?P<top>\d{1,30})\ ?/\ ?(?P<bottom>\d{1,30})(?![\d]|[.,]\d)
      | (?P<plain>[1-9]\d{0,2}(?:[,\ ]\d{3}){1,30}(?!\d)(?:\.\d{1,99})?
          |\d{1,99}(?:\.\d{1,99}|,\d\d?(?![\d,]))?|\.\d{1,99})
        (?:(?:[eE]|\ ?(?:[x*]|\\times|\\cdot)\ ?10\^[{(]?)(?P<power>[-+]?\d{1,2})[})]?)?(?!\d) )
    (?P<scale>(?:\ (?:hundred|thousand|million|billion|trillion)|\ ?bn|[kKmMbB])\b)?
    (?P<percent>\ ?(?:%|per\ ?cent\b))?""",
    re.VERBOSE | re.ASCII,
)
_POWERS = {"hundred": 2, "thousand": 3, "k": 3, "million": 6, "billion": 9, "bn": 9, "trillion": 12}
_MONEY_POWERS = {"k": 3, "m": 6, "b": 9}  # without a currency, 300K is in kelvins and 5m in metres


def from_unicode(text: str) -> str:
    """`2√5` as `2\\sqrt{5}`, `10⁵` as `10^{5}`, and every dash as a minus."""
    if not text.isascii():
        text = _POWER.sub(r"^{\g<0>}", _VULGAR.sub(" ", text))
        text = unicodedata.normalize("NFKC", text).translate(_SYMBOLS)
        text = _DIGIT.sub(lambda digit: str(int(digit[0])), text)
    if "sqrt(" in text or "√" in text:
        text = _ROOT.sub(r"\\sqrt{\1\2}", text)
    return _PI.sub(r"\\pi", text) if "pi" in text else text


def unstyled(text: str) -> str:
    """Without the LaTeX that only sets type, such as `\\text{}`, thin spaces and `\\left`."""
    if "\\" in text:
        text = _STYLE.sub(r"\1", _STYLE.sub(r"\1", text))
        text = " ".join(_LAYOUT.sub("", _SPACE.sub(" ", text)).split())
    return text.replace("{,}", ",")


def plain(text: str) -> str:
    """As it would be typed, so far as it can be: `3\\frac13` is `3 1/3`."""
    text = _SPEECH.sub(lambda words: _SPOKEN[words[0]], unstyled(from_unicode(text)))
    text = _RECURRING.sub(_exact, text)
    return _FRACTION.sub(_slashed, text) if "frac" in text else text


def numbers(text: str) -> list[re.Match[str]]:
    """The numerals in `plain` text."""
    return list(_NUMBER.finditer(text))


def value_of(number: re.Match[str]) -> Fraction | None:
    """A percentage keeps its face value: 35% is 35."""
    if digits := number["plain"]:
        decimal_comma = "," in digits[-3:]
        value = Fraction("".join(digits.replace(",", "." if decimal_comma else "").split()))
        value *= Fraction(10) ** int(number["power"] or 0)
    elif int(number["bottom"]):
        value = int(number["whole"] or 0) + Fraction(int(number["top"]), int(number["bottom"]))
    else:
        return None
    scale = (number["scale"] or "").strip()
    power = _POWERS.get(scale) or bool(number["currency"]) * _MONEY_POWERS.get(scale.lower(), 0)
    return value * Fraction(10) ** power * (-1 if number["sign"] or number["inner"] else 1)


def braced(text: str) -> str:
    """What the brace that opens the text encloses, or nothing if it never closes."""
    depth = 0
    for brace in re.finditer(r"\\.|[{}]", text):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if not depth:
            return text[1 : brace.start()]
    return ""


def _exact(decimal: re.Match[str]) -> str:
    """0.1666… is 1/10 + 6/90."""
    fixed, period = decimal["fixed"] or "", next(filter(None, decimal.groups()[2:])).replace("\u0305", "")
    scaled = int(decimal["whole"] + fixed) + Fraction(int(period), 10 ** len(period) - 1)
    return str(scaled / 10 ** len(fixed))


def _slashed(fraction: re.Match[str]) -> str:
    whole = f"{fraction[1][0]} " if fraction[1].strip() else fraction[1]
    return f"{whole}{fraction[2] or fraction[3]}/{fraction[4] or fraction[5]}"
