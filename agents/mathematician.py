"""A role with logic: a calculator redoes every sum that the model writes down."""

import operator
import re
from fractions import Fraction

from agentgraph.tasks.task import Task

description = "Works in equations, and has its arithmetic checked by a calculator."
prompt = (
    "You are a mathematician. Name the unknowns, then write each step as one equation, such as "
    "12 * 3 = 36. Check the result against the question before you commit to it."
)

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "×": operator.mul}
OPERATORS |= {"/": operator.truediv, "÷": operator.truediv}
NUMBER = r"\d{1,30}(?:\.\d{1,30})?"
# Only a whole equation of two plain numbers counts: `2 * 3 = 7` is no slip inside `1 + 2 * 3 = 7`.
EQUATION = re.compile(
    rf"(?:^|[:;]|[.,] |[a-z]{{2}} (?<!of )(?<!us )(?<!es )) ?"
    rf"({NUMBER}) ?([-+*×/÷]) ?({NUMBER}) ?= ?(-?{NUMBER})(?=[.,;]?(?:$| (?!percent)[A-Za-z]{{2}}))",
    re.MULTILINE,
)


def revise(task: Task, text: str) -> str:
    """Puts each slip at the top of the message, where readers see it and it cannot pass for the answer."""
    slips = [slip for equation in EQUATION.findall(text) if (slip := _slip(*equation))]
    return "\n".join([*slips, text])


def _slip(left: str, sign: str, right: str, stated: str) -> str | None:
    if sign in "/÷" and not Fraction(right):
        return None
    exact = OPERATORS[sign](Fraction(left), Fraction(right))
    last_digit = Fraction(1, 10 ** len(stated.partition(".")[2]))
    if abs(exact - Fraction(stated)) < last_digit:  # rounding is no slip
        return None
    return f"[Calculator: {left} {sign} {right} makes {float(exact):.12g}, not {stated}.]"
