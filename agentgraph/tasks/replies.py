"""Finds the places where a reply commits to an answer. Every pattern is bounded, so time is linear."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from agentgraph.tasks import notation

WINDOW = 600  # characters read after a cue

_CUE = r"""
    (?=[abcfiop#\\(<])(?:
      \b(?:NOUN|final_?answer|(?:correct|best|right|closest|final)[\ _](?:answer|option|choice|label|match))
      (?: (?:\ (?:to|for)(?:\ \w{1,12}){1,3}?)?
          (?:\ (?:is|remains|(?:would|will|must|should)\ be)\b|[*_"'\ ]{0,4}[:=：]|\ [-–—]\ |[*]{0,2}(?=\n)) )
    | \bI(?:\ would|\ will|['’]d|['’]ll)?\ (?:choose|pick|select|go\ with)\b
    | \\(?:boxed|fbox)(?:\ ?(?=\{)|\ (?=\d)) | \#\#\#\#(?=\ ?-?\$?[\d,./]{1,30}[ \t]{0,9}$) | ^\(X\)
    | <(?:(?:final[\ _-]?)?(?:NOUN)|\|begin_of_box\|)>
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
# Tried only where none of those commits: other languages, and other names for a field or a tag.
_LESSER_CUE = re.compile(
    r"""(?=[racjođ答正回정답故<"'о\[])(?:
      \b(?:respuesta|réponse|antwort|risposta|resposta|antwoord|odpowiedź|cevap|jawaban(?:nya)?|ответ|đáp\ án)
      (?:\ (?:correct[ae]|final[e]?|corretta|correta))?
      (?:\ (?:es|est|ist|lautet|è|é|is|to|adalah|là)\b|[*\ ]{0,3}[:—])
    | (?:答案|答え|正解|回答|정답|답)(?:应该|應該)?(?:[是为為选選は은]|[*\ ]{0,3}[:：]) | 故[选選]
    | ["'](?:result|solution|prediction|label|choice|option|output|\w{1,20}answer)["']\ ?:
    | <(?:result|solution|prediction|label|choice|output)>
    | \[answer\] )""",
    re.IGNORECASE | re.VERBOSE,
)
_THOUGHTS = r"(?:\w{1,9}:)?(?:think(?:ing)?|thoughts?|reason(?:ing)?|reflection|scratch_?pad|analysis)"
_THOUGHT_MARK = re.compile(
    rf"""(?=[<\[◁])(?:
      (?P<opens> <{_THOUGHTS}> | \[THINK\] | ◁think▷ | <\|channel>thought | <\|channel\|>analysis
        | <\|(?:begin_of_thought|start_thinking)\|> )
    | </{_THOUGHTS}> | \[/THINK\] | ◁/think▷ | <channel\|> | <\|channel\|>final(?:<\|message\|>)?
    | <\|(?:end_of_thought|end_thinking)\|> )""",
    re.IGNORECASE | re.VERBOSE,
)
_LEAD = re.compile(
    r"(?:[*_]{1,3}(?=[\s:]))?"  # the end of the cue's own emphasis
    r"(?:\s|(?:[:：…]|\.{2,})(?:[*_]{1,3}(?=\s))?(?=\s+\S|[\w(])|(?<=\n)(?:[->*]|#{1,6}) (?=[\w*$\\(])"
    r"|```\w*\n|\(X\)(?= \S)|(?:therefore|thus|clearly|indeed|still|actually)\b,?(?= \S))*"
)
_DISPLAY = re.compile(
    r"\\\[(.*?)\\\]|\$\$(.*?)\$\$|\\begin\{(?:equation|align|gather)\*?\}(.*?)\\end\{(?:eq|al|ga)", re.DOTALL
)
_JOINT = re.compile(r"\}(?:[$*, ]|\\[()]){0,6}(?:,|or|and)(?:[$* ]|\\\(){0,6}$")
_END_TAG = re.compile(r"</[\w -]{1,20}>|<\|end_of_box\|>|\[/\w{1,20}\]")
_NEXT_QUESTION = re.compile(r"\n(?:Question|Q|Problem):")
_TOKEN = re.compile(r"</(?:s|\w{0,6}answer)>|<\|\w{1,20}\|>")
_MARKUP = re.compile(
    r"\*\*|`|</?(?:b|i|u|em|strong|code)>|(?<![\w*])[*_]+(?=[\w(])|(?<=[\w).])[*_]+(?![\w*({])"
)
_FIELD = re.compile(
    r"""\[?\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(-?\d[\d.eE+-]*|true|false))\s*\]?\s*(?:[,}]|$)"""
)
_BRACKETS = str.maketrans("【】「」『』〔〕", "()" * 4)
_SENTENCE_END = re.compile(  # an initial or a title ends no sentence, unless a plain opening word follows
    r"(?<=[.!?])(?:(?<![^\d\s] [A-Z]\.)(?<!^[A-Z]\.)(?<!\.[A-Z]\.)(?<!\b(?:St|Dr|Mr|Ms|Mt)\.)\s+(?=[A-Z(])"
    r"|\s+(?=(?:It|Its|Th(?:e|is|at|ey|ere)|He|She|We|However|Option)\b))"
)


class Claim(NamedTuple):
    """`whole` is set where a box, a tag or a JSON string shows where the answer ends."""

    text: str
    whole: bool = False


def visible(reply: str, anywhere: bool = True) -> str:
    """The reply without a model's thoughts, which commit to nothing.

    Without `anywhere`, only thoughts that open the reply go, since a document may have such tags of its own.
    """
    if "<" not in reply and "[" not in reply and "◁" not in reply:
        return reply.strip()
    kept: list[str] = []
    start, thinking = 0, False
    for mark in _THOUGHT_MARK.finditer(reply):
        if not mark["opens"]:
            kept = kept if thinking else []  # the chat template may have opened the thought
            start, thinking = mark.end(), False
        elif not thinking:
            before = reply[start : mark.start()]
            if not anywhere and before.strip():
                break
            kept.append(before)
            thinking = True
    return "\n".join([*kept, "" if thinking else reply[start:]]).strip()


def own_turn(reply: str, cues: re.Pattern[str]) -> str:
    """Without the next question, which a model that only continues text may invent and answer."""
    cue = _NEXT_QUESTION.search(reply) and cues.search(reply)
    run_on = cue and _NEXT_QUESTION.search(reply, cue.end())
    return reply[: run_on.start()] if run_on else reply


def claims(reply: str, cues: re.Pattern[str]) -> Iterator[Claim]:
    """What follows each cue such as "the answer is", last first, since a reply may change its mind."""
    for pattern in (cues, _LESSER_CUE):
        found = list(pattern.finditer(reply))
        # A JSON field outranks the reasoning beside it, but not a correction after the object.
        if reply.startswith(("{", "```")) and reply.endswith(("}", "```")):
            found.sort(key=_names_field)
        while found:
            cue = found.pop()
            if _NOT_OWN.search(reply, max(0, cue.start() - 40), cue.start()):
                continue
            claim = _claim(cue)
            # Boxes that are joined by "or" or "and" are one claim: a hedge, or a list of solutions.
            while found and len(claim.text) < WINDOW and (joint := _joint(reply, found[-1], cue)):
                cue = found.pop()
                earlier = _claim(cue).text
                claim = claim if earlier == claim.text else Claim(f"{earlier}{joint}{claim.text}", True)
            yield claim


def _names_field(cue: re.Match[str]) -> bool:
    return cue[0].rstrip(": ").endswith(('"', "'"))


def _joint(reply: str, earlier: re.Match[str], later: re.Match[str]) -> str:
    boxes = earlier[0][0] == later[0][0] == "\\" and 0 < later.start() - earlier.end() < WINDOW
    joint = _JOINT.search(reply, earlier.end(), later.start()) if boxes else None
    return "" if not joint else " or " if "or" in joint[0] else ", "


def _claim(cue: re.Match[str]) -> Claim:
    opening, after = cue[0][0], cue.string[cue.end() : cue.end() + WINDOW]
    if opening == "\\" and after.startswith("{"):
        return Claim(" ".join(notation.braced(after).split()), True)
    if opening in "<[":
        inside = _END_TAG.split(after, maxsplit=1)[0].strip()
        return Claim(first_line(inside), True)
    if _names_field(cue):
        if field := _FIELD.match(after := after.lstrip()):
            hedged = after.startswith("[") and "]" not in field[0]
            text = "" if hedged else _unescaped(field[field.lastindex or 0]).strip()
            return Claim(text.removeprefix("The answer is "), not text.startswith("The answer is "))
        if after.startswith("null"):
            return Claim("", True)
    return Claim(first_line(after))


def _unescaped(string: str) -> str:
    """Models often leave LaTeX unescaped in JSON, where `\\frac` would begin with a form feed."""
    try:
        escaped = re.sub(r"\\\\|\\(?=frac|boxed|begin|text|times|right|[^\"/bfnrtu])", r"\\\\", string)
        return str(json.loads(f'"{escaped}"', strict=False)).encode(errors="replace").decode()
    except ValueError:
        return string


def first_line(text: str) -> str:
    """The first line that says something, as written. Display mathematics is one line."""
    text = _LEAD.sub("", text[:WINDOW], count=1)
    if display := _DISPLAY.match(text):
        return " ".join(f"${display[display.lastindex or 0].strip()}$".split())
    line = text.partition("\n")[0]
    return (_TOKEN.sub("", line) if "<" in line else line).strip()


def plain(line: str) -> str:
    """A line without Markdown, HTML or LaTeX styles, and with ordinary brackets, digits and signs."""
    line = notation.plain(line if line.isascii() else line.translate(_BRACKETS))
    return _MARKUP.sub("", line).strip().lstrip(":>#* ") if line.strip(":>#* ") else line


def last_line(reply: str) -> str:
    """The last line that says something, which the end of a fence or of display mathematics does not."""
    tail = reply[-WINDOW:].removesuffix("```").removesuffix("\\]").removesuffix("\n$$")
    return tail.rstrip().rpartition("\n")[2]


def first_sentence(line: str) -> str:
    return _SENTENCE_END.split(line, maxsplit=1)[0]


def last_sentence(reply: str) -> str:
    return _SENTENCE_END.split(last_line(reply))[-1]
