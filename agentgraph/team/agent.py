"""An agent: a role played by a model."""

from dataclasses import dataclass, replace
from typing import Self

from agentgraph.graph.program import MODEL, ROLE, Condition, Menu, Program
from agentgraph.llm.body import to_body
from agentgraph.llm.request import CHARACTERS_PER_TOKEN, Inbox, Message, Reply, Request
from agentgraph.llm.steps import Steps
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task
from agentgraph.team.node import Turn
from agentgraph.team.prompts import response_format, user_message
from agentgraph.team.roles import Role
from agentgraph.team.tools import use_tools


@dataclass(frozen=True)
class Agent:
    """`model` is a name that the caller knows. A Python function takes a seat as a model too."""

    name: str
    role: Role
    model: str
    twin: int = 0  # which of several identical agents, so that they do not share one reply
    menus: tuple[Menu, ...] = ()
    roles: tuple[Role, ...] = ()  # those that its menu names
    choices: tuple[tuple[str, str], ...] = ()  # an app's seats and switches, as they are set
    when: Condition | None = None  # the user's own condition for calling it
    structured: frozenset[str] = frozenset()  # the models that can hold a reply to a JSON Schema

    @property
    def answers(self) -> bool:
        return self.role.answers

    def under(self, program: Program) -> Self:
        """With the option that the program has for each of its menus."""
        chosen = {menu.name: program.option(menu) for menu in self.menus}
        model, role = chosen.pop(MODEL, self.model), chosen.pop(ROLE, None)
        cast = next((option for option in self.roles if option.name == role), self.role)
        return replace(self, model=model, role=cast, choices=tuple(chosen.items()))

    def request(self, task: Task, inbox: Inbox, repeat: int = 0) -> Request:
        role = self.role
        # A role that writes its own prompt may ask for any format.
        bound = self.model in self.structured and role.answers and not role.render
        schema = kind_of(task).schema(task) if bound else None
        user = role.render(task, inbox) if role.render else user_message(task, inbox, role.answers, schema)
        chat = (("system", role.prompt), ("user", user)) if role.prompt else (("user", user),)
        options = kind_of(task).options(task) if role.answers else ()
        body = to_body(response_format(task, schema)) if schema else ""
        return Request(
            self.model, chat, options, (self.twin, repeat), self.choices, body, task, inbox, member=self.name
        )

    def say(self, task: Task, text: str) -> Message:
        answer = kind_of(task).extract(task, text) if self.answers and text else None
        return Message(self.name, text, answer, self.role.name)

    def act(self, task: Task, inbox: Inbox, repeat: int) -> Steps[Turn]:
        request = self.request(task, inbox, repeat)
        if self.role.tools:
            reply = yield from use_tools(request, self.role)
        else:
            (reply,) = yield [request]
        # "The answer is 12" may have been going on to 125. Only prose is of use in part.
        if reply.cut_off and not (reply.text.strip() and (task.kind == "free" or not self.answers)):
            reply = replace(reply, failure=reply.failure or "cut_off")
        text = "" if reply.failure else reply.text.strip()
        if text and self.role.revise:
            text = self.role.revise(task, text)
        return Turn(inbox, self.say(task, text), reply, self.model, _tokens(request, reply))


def _tokens(request: Request, reply: Reply) -> int:
    if reply.input_tokens is None or reply.output_tokens is None:
        return (sum(len(content) for _, content in request.chat) + len(reply.text)) // CHARACTERS_PER_TOKEN
    return reply.input_tokens + reply.output_tokens
