"""Finds the places where a reply commits to an answer. Every pattern is bounded, so time is linear."""

import re
from collections.abc import Iterator
from fractions import Fraction

WINDOW = 600  # characters read after a cue

_CUE = r"""
    (?=[abcfiop#\\(])(?:
      \b(?:NOUN|(?:correct|best|right|closest|final)\ (?:option|choice|label|match))
      (?: (?:\ (?:to|for)(?:\ \w{1,12}){1,3}?)?
          (?:\ (?:is|remains|(?:would|will|must|should)\ be)\b|[*_"'\ ]{0,4}[:=：]|\ [-–—]\ |[*]{0,2}(?=\n)) )
    | \bI(?:\ would|\ will|['’]d|['’]ll)?\ (?:choose|pick|select|go\ with)\b
    | \\boxed(?=\{) | \#\#\#\#(?=\ ?-?\$?[\d,./]{1,30}[ \t]{0,9}$) | ^\(X\)
    )"""
ANSWER, PROBABILITY = (
    re.compile(_CUE.replace("NOUN", noun), re.IGNORECASE | re.VERBOSE | re.MULTILINE)
    for noun in ("answer", "answer|probability")
)
# Words before a cue that make it someone else's answer, a supposition or a denial.
_NOT_OWN = re.compile(
    r"(?:\b(?:if|whether|unless|suppose|says|said|claims?|claimed|argues?|thinks|believes|doubt|disagree"
    r"|(?:not|\w{1,9}n['’]t) (?:think|believe|agree|mean))(?: that)? the(?: correct| right| final)?"
    r"|\b(?:their|his|her|whose|wrong|incorrect|previous|earlier)|(?<!question)['’]s(?: final)?) $",
    re.IGNORECASE,
)
_LEAD = re.compile(
    r"(?:[\s:*_`>#…]|\.{2,}|\(X\)(?= \S)|(?:therefore|thus|clearly|indeed|still|actually)\b,?(?= \S))*",
    re.IGNORECASE,
)
_NEXT_QUESTION = re.compile(r"\n(?:Question|Q|Problem):")
_WRAPPER = re.compile(r"\\(?:boxed|text|textbf|mathrm|mathbf)\{([^{}]*)\}")
_MARKUP = re.compile(r"\*\*|`|\\[()\[\]!,]|\\(?=[$%])|</s>|<\|\w{1,20}\|>")
_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"\s*(?:[,}]|$)')
_SENTENCE_END = re.compile(  # an initial or a title ends no sentence, unless a plain opening word follows
    r"(?<=[.!?])(?:(?<![^\d\s] [A-Z]\.)(?<!^[A-Z]\.)(?<!\.[A-Z]\.)(?<!\b(?:St|Dr|Mr|Ms|Mt)\.)\s+(?=[A-Z(])"
    r"|\s+(?=(?:It|Its|Th(?:e|is|at|ey|ere)|He|She|We|However|Option)\b))"
)
_NUMBER = re.compile(
    r"""
    (?<![\w.])(?P<sign>[-−]?)(?P<currency>[$€£¥]?)(?P<inner>-?)
    (?: (?:(?P<whole>\d{1,30})\ )?(?P<top>\d{1,30})\ ?/\ ?(?P<bottom>\d{1,30})(?![\d]|[.,]\d)
      | (?P<plain>[1-9]\d{0,2}(?:[,\ \xa0\u202f]\d{3}){1,30}(?!\d)(?:\.\d{1,99})?
          |\d{1,99}(?:\.\d{1,99}|,\d\d?(?![\d,]))?|\.\d{1,99})
        (?:(?:[eE]|\ ?(?:[x×*]|\\times|\\cdot)\ ?10\^\{?)(?P<power>[-+]?\d{1,2})\}?)?(?!\d) )
    (?:\ (?P<scale>thousand|million|billion|trillion)\b)?(?P<percent>\ ?(?:%|per\ ?cent\b))?""",
    re.VERBOSE | re.ASCII,
)
_FRACTION = re.compile(r"(\d?)\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_SCALES = {None: 1, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}


def visible(reply: str) -> str:
    """The reply without a reasoning model's thoughts, which commit to nothing."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


def own_turn(reply: str, cues: re.Pattern[str]) -> str:
    """Without the next question, which a model that only continues text may invent and answer."""
    cue = cues.search(reply)
    run_on = cue and _NEXT_QUESTION.search(reply, cue.end())
    return reply[: run_on.start()] if run_on else reply


def claims(reply: str, cues: re.Pattern[str]) -> Iterator[str]:
    """The line after each cue such as "the answer is", last first, since a reply may change its mind."""
    for cue in reversed(list(cues.finditer(reply))):
        if _NOT_OWN.search(reply, max(0, cue.start() - 40), cue.start()):
            continue
        if cue[0] == "\\boxed":
            yield _braced(reply[cue.end() : cue.end() + WINDOW])
        else:
            yield first_line(reply[cue.end() : cue.end() + WINDOW])


def first_line(text: str) -> str:
    """The first line that says something, without Markdown, LaTeX or JSON around it."""
    line = _LEAD.sub("", text[:WINDOW], count=1).partition("\n")[0]
    if string := _JSON_STRING.match(line):
        line = string[1]
    return _plain(line)


def _plain(line: str) -> str:
    line = line.replace("{,}", ",")
    if "\\" in line:
        line = _WRAPPER.sub(r"\1", _WRAPPER.sub(r"\1", _FRACTION.sub(_slashed, line)))
    return _MARKUP.sub("", line).strip()


def last_line(reply: str) -> str:
    return first_line(reply.rpartition("\n")[2])


def first_sentence(line: str) -> str:
    return _SENTENCE_END.split(line, maxsplit=1)[0]


def last_sentence(reply: str) -> str:
    return _plain(_SENTENCE_END.split(reply[-WINDOW:].rpartition("\n")[2])[-1])


def concludes(sentence: str, number: re.Match[str], signs: re.Pattern[str]) -> bool:
    """Whether the number stands alone with its unit, or in a finished sentence with one of the `signs`."""
    before = sentence.partition(number[0])[0].strip("([$ ")
    alone = not before and len(sentence.split()) <= 3 + number[0].count(" ")
    return alone or bool(sentence.endswith((".", "!")) and signs.search(sentence))


def numbers(line: str) -> list[re.Match[str]]:
    return list(_NUMBER.finditer(line))


def value_of(number: re.Match[str]) -> Fraction | None:
    """A percentage keeps its face value: 35% is 35."""
    if plain := number["plain"]:
        decimal_comma = "," in plain[-3:]
        value = Fraction("".join(plain.replace(",", "." if decimal_comma else "").split()))
        value *= Fraction(10) ** int(number["power"] or 0)
    elif int(number["bottom"]):
        value = int(number["whole"] or 0) + Fraction(int(number["top"]), int(number["bottom"]))
    else:
        return None
    return value * _SCALES[number["scale"]] * (-1 if number["sign"] or number["inner"] else 1)


def _braced(text: str) -> str:
    depth = 0
    for end, character in enumerate(text):
        depth += (character == "{") - (character == "}")
        if not depth:
            return first_line(text[1:end])
    return ""


def _slashed(fraction: re.Match[str]) -> str:
    """3\\frac{1}{3} as 3 1/3."""
    return f"{fraction[1]} {fraction[2]}/{fraction[3]}".lstrip()
