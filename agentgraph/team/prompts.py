"""How a task and an inbox become the message that a model reads."""

from string import ascii_uppercase

from agentgraph.llm.request import Inbox, Message
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task


def pose(task: Task) -> str:
    """The context, question and options."""
    options = (f"({letter}) {choice}" for letter, choice in zip(ascii_uppercase, task.choices, strict=False))
    question = "\n".join([task.question, *options])
    return f"{task.context}\n\n{question}" if task.context else question


def quote(message: Message) -> str:
    """Every line is quoted, so that no message can pass for another sender's or for an instruction."""
    lines = "\n> ".join(message.text.splitlines())
    when = f", round {message.round + 1}" if message.round else ""
    return f"{message.sender} ({message.role}{when}) wrote:\n> {lines}"


def user_message(task: Task, inbox: Inbox, answers: bool = True) -> str:
    instruction = kind_of(task).instruction(task) if answers else ""
    return "\n\n".join(filter(None, [pose(task), *map(quote, inbox), instruction]))
