"""A LangGraph app. Only its clients and one switch know of agentgraph.

In production, call agentgraph.use("run") once, then use `graph` as you always have.
"""

from typing import Any, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph

import agentgraph

solver = ChatOpenAI(model="solver", **agentgraph.langchain_clients())
reviewer = ChatOpenAI(model="reviewer", **agentgraph.langchain_clients())


class State(TypedDict, total=False):
    question: str
    answer: str


def solve(state: State) -> State:
    return {"answer": solver.invoke(f"{state['question']}\nEnd with: The answer is N.").text}


def review(state: State) -> State:
    return {"answer": reviewer.invoke(f"{state['question']}\nCheck and restate this: {state['answer']}").text}


builder = StateGraph(State).add_node(solve).add_node(review).add_edge(START, "solve")
builder.add_conditional_edges("solve", lambda state: "review" if agentgraph.switch("review") else END)
graph: Any = builder.compile()


def answer(task: agentgraph.Task, inbox: tuple[agentgraph.Message, ...]) -> str:
    """What training calls for each task."""
    return str(graph.invoke({"question": task.question})["answer"])
