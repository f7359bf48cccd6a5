"""Points those who hand over another framework's graph or agent to the way that works."""

from agentgraph.errors import InputError

FRAMEWORKS = {"langgraph": "LangGraph", "langchain_core": "LangChain", "agents": "Agents SDK"}


def refuse_framework(given: object) -> None:
    packages = (kind.__module__.partition(".")[0] for kind in type(given).__mro__)
    if not callable(given) and (framework := next(filter(None, map(FRAMEWORKS.get, packages)), None)):
        raise InputError(
            f"This is a {framework} {type(given).__name__}, which trains where it stands. Give its models "
            "agentgraph.client() or **agentgraph.langchain_clients(), call it from a function (task, inbox), "
            "and name that function and its `seats` in a config's `team`. "
            "`agentgraph init DIR --template app` writes an example."
        )
