import asyncio
import contextvars
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from aiohttp import web

import agentgraph
from agentgraph.errors import InputError, LimitReached, RunError
from agentgraph.graph.program import Program
from agentgraph.llm.app import App
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.settings import Caps
from agentgraph.llm.store import Store
from agentgraph.outputs.project import write_project
from agentgraph.team.executor import Rollout, play

CLIENT, SYNC = agentgraph.client(), agentgraph.sync_client()
USD = {"x": 110e-6, "y": 1100e-6}  # of one call


@pytest.fixture(autouse=True)
def _not_deployed(monkeypatch):
    monkeypatch.setattr(App, "deployed", None)


def respond(body):
    """Calls the first tool if it has heard from none, and otherwise repeats the last message."""
    last, message = body["messages"][-1], {"role": "assistant", "content": None}
    if body.get("tools") and last["role"] != "tool":
        function = {"name": body["tools"][0]["function"]["name"], "arguments": '{"a": 2, "b": 3}'}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
    else:
        message["content"] = str(last["content"])
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    if not body.get("stream"):
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})
    chunks = [{"choices": [{"delta": {"content": letter}}]} for letter in message["content"]]
    chunks.append({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})
    text = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    return web.Response(text=f"{text}data: [DONE]\n\n", content_type="text/event-stream")


@pytest.fixture
def server(endpoint):
    return endpoint(respond)


def config(server, function, **keys):
    prices = {"x": 1, "y": 10}
    models = {n: server.entry(n, max_tokens=10, price={"input": p, "output": p}) for n, p in prices.items()}
    member = {"name": "app", "function": function, "seats": {"first": ["x", "y"], "second": ["x", "y"]}}
    return {"models": models, "team": [member | {"switches": ["more"]}], "tasks": {"kind": "text"}, **keys}


def user(text):
    return [{"role": "user", "content": text}]


async def say(seat, text, **fields):
    response = await CLIENT.chat.completions.create(model=seat, messages=user(text), **fields)
    return response.choices[0].message.content


def say_now(seat, text):
    return SYNC.chat.completions.create(model=seat, messages=user(text)).choices[0].message.content


async def two_steps(task, inbox):
    text = await say("first", task.question)
    return await say("second", text) if agentgraph.switch("more") else text


def in_a_pool(task, inbox):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(contextvars.copy_context().run, say_now, "first", task.question).result()
    return say_now("second", first)


def in_its_own_loop(task, inbox):
    return asyncio.run(two_steps(task, inbox))


@pytest.mark.parametrize("function", [two_steps, in_a_pool, in_its_own_loop])
def test_calls_are_tied_to_their_task_retried_stored_and_counted_once(endpoint, function, tmp_path):
    server, store = endpoint(respond, faults=0.2, latency=0.005), tmp_path / "calls.sqlite"
    questions = [str(number) for number in range(30)]

    async def transcripts():
        return [told async for told in agentgraph.astream(config(server, function), questions, store=store)]

    for _ in range(2):
        told = asyncio.run(transcripts())
        assert [t.answer for t in told] == questions
        assert {(t.calls, t.tokens, round(t.usd, 9)) for t in told} == {(2, 220, 2 * USD["x"])}
        assert min(t.seconds for t in told) >= 0.01
        with Store(store) as calls:
            (tally,) = calls.ledger().values()
        assert (tally.paid, tally.attempts) == (60, len(server.requests))
        assert tally.usd == pytest.approx(60 * USD["x"])


def test_programs_share_calls_and_a_budget_charges_each_once(server):
    setup = agentgraph.load(config(server, two_steps))
    _, second, switch = setup.team.menus
    programs = [Program(), Program().choosing(second, "y"), Program().choosing(switch, "off")]
    rollout = Rollout(setup.topology, setup.pose("7"))

    async def run():
        async with Caller(setup.models) as caller:
            budget = Budget(caller, Caps(usd=1))
            work = [play(setup.team.running(program), rollout) for program in programs]
            return await budget.run_all(work, "train"), budget.spent

    told, spent = asyncio.run(run())
    assert [t.usd for t in told] == pytest.approx([2 * USD["x"], USD["x"] + USD["y"], USD["x"]])
    assert (spent.calls, len(server.requests)) == (3, 3)
    assert spent.usd == pytest.approx(2 * USD["x"] + USD["y"])


async def stubborn(task, inbox):
    """Asks as often as the question says, and hides every error."""
    for _ in range(int(task.question)):
        await asyncio.gather(say("x", task.question), return_exceptions=True)
    return task.question


@pytest.mark.parametrize("caps", [Caps(calls=25), Caps(usd=0.003), Caps(tokens=3000)])
@pytest.mark.parametrize("seats", [{}, {"x": "x"}])
def test_an_app_that_outgrows_its_estimate_stops_at_the_budget(server, caps, seats):
    setup = agentgraph.load(config(server, stubborn), {"team.app.seats": seats, "team.app.switches": []})

    async def run():
        async with Caller(setup.models) as caller:
            budget, told = Budget(caller, caps), []
            for questions in (["2"], ["50", "60", "70"], ["3"]):
                work = [play(setup.team, Rollout(setup.topology, setup.pose(text))) for text in questions]
                told += await budget.run_all(work, "train")
            return told, budget

    told, budget = asyncio.run(run())
    assert [t and t.answer for t in told] == ["2", None, None, None, None]
    assert 20 < budget.spent.calls == len(server.requests)
    assert not budget.spent.over(caps)
    assert budget.calls_left == 0


def test_the_limit_holds_even_if_the_app_hides_the_error(server):
    with pytest.raises(LimitReached):
        agentgraph.ask(config(server, stubborn, limit={"calls": 5}), "50")
    assert len(server.requests) == 5


def test_a_stored_run_is_repeated_when_a_model_that_it_called_changes(server, tmp_path):
    for changes, sent in (({}, 2), ({"models.y.name": "new"}, 2), ({"models.x.name": "new"}, 4)):
        agentgraph.ask(agentgraph.load(config(server, two_steps), changes), "7", store=tmp_path / "s.sqlite")
        assert len(server.requests) == sent


def test_images_schemas_streams_and_several_choices_pass_through(server):
    image = [
        {"type": "text", "text": "?"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}},
    ]
    fields = {"response_format": {"type": "json_object"}, "temperature": 0.5}

    async def app(task, inbox):
        await say("y", image, **fields)
        several = await CLIENT.chat.completions.create(model="first", messages=user("a"), n=3)
        async with CLIENT.chat.completions.stream(model="first", messages=user("b")) as stream:
            streamed = await stream.get_final_completion()
        return "".join(choice.message.content for choice in several.choices + streamed.choices)

    told = agentgraph.ask(config(server, app), "?")
    assert (told.answer, told.calls) == ("aaab", 5)
    assert server.requests[0] == {"model": "y", "messages": user(image), "max_tokens": 10, **fields}


async def blocks(task, inbox):
    return say_now("first", "a")


def loses_its_context(task, inbox):
    say_now("first", task.question)
    with ThreadPoolExecutor() as pool:
        return pool.submit(say_now, "first", "a").result()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda task, inbox: say_now("frist", "a"), "Did you mean 'first'"),
        (lambda task, inbox: str(agentgraph.switch("other")), "`switches`"),
        (lambda task, inbox: SYNC.responses.create(model="first", input="a"), "chat_completions"),
        (lambda task, inbox: SYNC.chat.completions.create(model="first", messages=["a"]), "`messages`"),
        (blocks, "plain `def`"),
        (loses_its_context, "copy_context"),
    ],
)
def test_mistakes_name_their_fix(server, function, message):
    with pytest.raises(InputError, match=message):
        agentgraph.predict(config(server, function), list("abcdefgh"))


@pytest.mark.parametrize("questions", [["a"], ["a", "b"]])
def test_a_function_that_outlives_its_run_neither_stops_nor_bills_the_next(server, questions):
    begun, tried = threading.Barrier(len(questions) + 1), threading.Event()

    def lingers(task, inbox):
        say_now("first", "early")
        begun.wait(10)
        with ThreadPoolExecutor() as pool:
            pool.submit(say_now, "first", "late").exception()
        tried.set()

    def later(task, inbox):
        begun.wait(10)
        assert tried.wait(10)
        return say_now("first", task.question)

    hasty = config(server, lingers)
    hasty["team"][0]["timeout"] = 0.5
    with pytest.raises(RunError, match="did not return"):
        agentgraph.predict(hasty, ["?"])
    assert [one.answer for one in agentgraph.predict(config(server, later), questions)] == questions
    assert user("late") not in [request["messages"] for request in server.requests]


def test_outside_a_run_a_switch_is_on_and_a_call_is_refused():
    assert agentgraph.switch("any")
    with pytest.raises(InputError, match=r"agentgraph\.use"):
        say_now("first", "a")


def test_a_prompt_that_is_too_long_fails_only_its_task(endpoint):
    overflow = lambda: server.error(400, "context_length_exceeded", "Too long")  # noqa: E731
    server = endpoint(lambda body: overflow() if body["messages"] == user("long") else respond(body))
    answers = agentgraph.predict(config(server, two_steps), ["long", "short"])
    assert [prediction.answer for prediction in answers] == [None, "short"]


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def test_langgraph_calls_tools_and_streams(server):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatOpenAI(model="first", **agentgraph.langchain_clients()).bind_tools([add])
    builder = StateGraph(MessagesState).add_node("think", lambda s: {"messages": model.invoke(s["messages"])})
    builder.add_node("tools", ToolNode([add])).add_edge(START, "think").add_edge("tools", "think")
    graph = builder.add_conditional_edges("think", tools_condition).compile()

    async def app(task, inbox):
        chunks = graph.astream({"messages": user(task.question)}, stream_mode="messages")
        return [chunk.text async for chunk, _ in chunks if chunk.text][-1]

    told = agentgraph.ask(config(server, app), "2 + 3?")
    assert (told.answer, told.calls) == ("5", 2)
    for given in (graph, config(server, graph)):
        with pytest.raises(InputError, match="--template app"):
            agentgraph.train(given, "unused")


def test_the_agents_sdk_calls_tools(server):
    from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool

    agent = Agent("adder", model=OpenAIChatCompletionsModel("first", CLIENT), tools=[function_tool(add)])

    async def app(task, inbox):
        return (
            await Runner.run(agent, task.question, run_config=RunConfig(tracing_disabled=True))
        ).final_output

    told = agentgraph.ask(config(server, app), "2 + 3?")
    assert (told.answer, told.usd) == ("5", pytest.approx(2 * USD["x"]))


def test_production_streams_as_written_and_shares_no_reply(server, tmp_path):
    (tmp_path / "team.yaml").write_text(json.dumps(config(server, "absent.py:app", limit={"calls": 1})))
    agentgraph.use(tmp_path / "team.yaml")

    async def run():
        stream = await CLIENT.chat.completions.create(model="first", messages=user("abc"), stream=True)
        assert [chunk.choices[0].delta.content async for chunk in stream] == ["a", "b", "c", None]
        return await asyncio.gather(say("first", "same"), say("first", "same"))

    assert asyncio.run(run()) == ["same", "same"]
    stream = SYNC.chat.completions.create(model="second", messages=user("ab"), stream=True)
    assert [chunk.choices[0].delta.content for chunk in stream] == ["a", "b", None]
    assert [body["model"] for body in server.requests] == ["x"] * 4
    server.latency = 1
    with pytest.raises(openai.APITimeoutError):
        SYNC.chat.completions.create(model="first", messages=user("late"), timeout=0.05)


def test_the_template_learns_its_seat_and_switch_and_goes_to_production(tmp_path):
    write_project(tmp_path, "app")
    trained = agentgraph.train(tmp_path / "team.yaml", tmp_path / "run")
    assert set(trained.run.results.evaluation.team.inner_seats) == {"app.solver"}
    agentgraph.use(tmp_path / "run")
    assert not agentgraph.switch("review")
    reply = SYNC.chat.completions.create(model="solver", messages=user("What is 2 plus 3?"))
    assert reply.model == "large"


def with_tools(server, *tools, **keys):
    role = agentgraph.Role(prompt="Add.", tools=tools, **keys)
    return config(server, None) | {"team": [{"name": "a", "model": "x", "role": role}]}


def test_a_role_calls_its_tools_and_their_results_are_stored(server, tmp_path):
    runs = []

    async def total(a: int, b: int) -> int:
        runs.append(a)
        return a + b

    for _ in range(2):
        told = agentgraph.ask(with_tools(server, total), "2 + 3?", store=tmp_path / "calls.sqlite")
        assert (told.answer, told.calls, told.usd) == ("5", 3, pytest.approx(2 * USD["x"]))
    assert (len(runs), len(server.requests)) == (1, 2)


def test_the_model_hears_of_a_bad_call_and_the_loop_ends(endpoint):
    def greet(name: str) -> str:
        return name

    server = endpoint(lambda body: respond(body | {"messages": user("again")}))
    told = agentgraph.ask(with_tools(server, greet, tool_rounds=2), "?")
    assert (told.answer, len(server.requests), server.requests[-1]["tool_choice"]) == (None, 3, "none")
    assert server.requests[1]["messages"][-1]["content"].startswith("Error: ValidationError")


def test_a_members_tools_are_copied_into_the_run(server, tmp_path):
    (tmp_path / "tools.py").write_text("def add(a: int, b: int) -> int:\n    return a + b\n")
    team = [{"name": "a", "model": ["x", "y"], "tools": [f"{tmp_path}/tools.py:add"]}]
    tasks = [{"question": f"Sum {n}?", "answer": "5"} for n in range(30)]
    settings = {"team": team, "train": {"select": "random", "budget": {"calls": 60}}}
    agentgraph.train(config(server, None) | settings, tmp_path / "run", tasks=tasks[:20], test=tasks[20:])
    (tmp_path / "tools.py").unlink()
    assert agentgraph.ask(tmp_path / "run", "Sum?").answer == "5"
