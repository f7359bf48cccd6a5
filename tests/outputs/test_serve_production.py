import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import openai
import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

import agentgraph
from agentgraph.outputs.guard import Door
from agentgraph.outputs.serve import health, serving
from agentgraph.outputs.serve.relay import Relay

QUIZ = {"model": "team", "messages": [{"role": "user", "content": "Which?\n(A) this\n(B) that"}]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
TRACE = "0af7651916cd43dd8448eb211c80319c"
PARENT = {"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}
SHAPES = {
    "one": {"topology": ["a0 -> decision"]},
    "vote": {"topology": "none"},
    "judge": {"topology": "none", "decision": {"kind": "judge", "model": "m0"}},
    "speaker": {"decision": {"kind": "agent", "name": "a2"}, "rounds": 2},
    "monitor": {"defence": "monitor"},
}


class Weather(BaseModel):
    city: str
    degrees: int


@pytest.fixture
def hasty(monkeypatch):
    for name, seconds in {
        "SILENCE": 0.5,
        "PROBE_WAIT": 1,
        "FIRST_PAUSE": 0.05,
        "LONGEST_PAUSE": 0.05,
    }.items():
        monkeypatch.setattr(health, name, seconds)


@asynccontextmanager
async def served(server, size=3, menu=None, deadline=30, key=None, **config):
    price = {"input": 1, "output": 2}
    models = {f"m{n}": server.entry(f"m{n}", price=price) for n in range(size)}
    team = [{"name": f"a{n}", "role": "solver", "model": menu or f"m{n}"} for n in range(size)]
    setup = agentgraph.load({"models": models, "team": team, **config})
    async with (
        serving(setup, Door(port=0, key=key), deadline=deadline) as url,
        openai.AsyncOpenAI(base_url=url, api_key=key or "unused") as client,
    ):
        yield client


async def get(client, path):
    async with aiohttp.ClientSession() as session, session.get(str(client.base_url.join(path))) as reply:
        return reply.status, await reply.text()


def respond(body, **message):
    finish = "tool_calls" if "tool_calls" in message else "stop"
    if not body.get("stream"):
        return web.json_response({"choices": [{"message": message, "finish_reason": finish}]})
    deltas = [{"content": letter} for letter in message.pop("content", "")] + [message]
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": finish}]
    text = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    return web.Response(text=text, content_type="text/event-stream")


def forecaster(body):
    """It knows the weather only from a tool's result, and writes JSON only when bound to."""
    last = body["messages"][-1]
    if body.get("tools") and last["role"] != "tool":
        arguments = json.dumps({"city": "Rome" if body["model"] == "m1" else "Oslo"})
        call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": arguments}}
        return respond(body, tool_calls=[call])
    if last["role"] == "tool" and "response_format" in body:
        return respond(body, content=f'{{"city": "Oslo", "degrees": {last["content"]}}}')
    return respond(body, content="It is cold.")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
async def test_the_openai_client_makes_a_tool_round_trip_and_gets_its_schema(endpoint, shape, stream):
    async def ask():
        fields = {"model": "team", "messages": messages, "tools": tools, "response_format": Weather}
        if not stream:
            return (await client.chat.completions.parse(**fields)).choices[0]
        async with client.chat.completions.stream(**fields) as events:
            return (await events.get_final_completion()).choices[0]

    tools = [{"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Weather in Oslo?"}]
    async with served(server := endpoint(forecaster), **SHAPES[shape]) as client:
        (call,) = (first := await ask()).message.tool_calls
        assert (first.finish_reason, call.function.parsed_arguments) == ("tool_calls", {"city": "Oslo"})
        function = {"name": "weather", "arguments": call.function.arguments}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call.id, "content": "-3"},
        ]
        assert (await ask()).message.parsed == Weather(city="Oslo", degrees=-3)
    sent = server.requests[-1]
    assert (sent["messages"][1], sent["messages"][3:], sent["tools"]) == (messages[0], messages[2:], tools)
    assert sent["messages"][2]["content"].startswith("Weather in Oslo?")
    if shape in ("judge", "speaker"):
        assert sum("tools" in body for body in server.requests) == 2


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("shape", ["vote", "judge"])
async def test_the_agents_sdk_makes_a_tool_round_trip_and_gets_its_schema(endpoint, shape, stream):
    from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool

    @function_tool
    def weather(city: str) -> int:
        return {"Oslo": -3}[city]

    async with served(endpoint(forecaster), **SHAPES[shape]) as client:
        model = OpenAIChatCompletionsModel("team", client)
        agent = Agent(
            "forecaster", instructions="Be brief.", model=model, tools=[weather], output_type=Weather
        )
        asked = {"starting_agent": agent, "input": "Oslo?", "run_config": RunConfig(tracing_disabled=True)}
        if stream:
            result = Runner.run_streamed(**asked)
            assert [event async for event in result.stream_events()]
        else:
            result = await Runner.run(**asked)
    assert result.final_output == Weather(city="Oslo", degrees=-3)


async def test_a_lone_writer_is_streamed_and_a_broken_stream_is_an_error(endpoint):
    class Halting(web.StreamResponse):
        async def prepare(self, request):
            writer = await super().prepare(request)
            await self.write(b'data: {"choices": [{"delta": {"content": "Once"}}]}\n\n')
            while not read:
                await asyncio.sleep(0.01)
            return writer

    read, server = [], endpoint(lambda _: Halting(headers={"content-type": "text/event-stream"}))
    async with served(server, 2, ["m0", "m1"], tasks={"kind": "free"}, **SHAPES["one"]) as client:
        with pytest.raises(openai.APIError, match="could not answer"):
            async for chunk in await client.chat.completions.create(**QUIZ, stream=True):
                read.append(chunk.choices[0].delta.content)
    assert (read, len(server.requests)) == (["Once"], 1)


@settings(derandomize=True, max_examples=60)
@given(st.sampled_from(["", " <think>a > b</think>\n"]), st.text("ab \n[<", max_size=60), st.integers(1, 9))
def test_what_is_streamed_is_the_answer_however_it_is_cut(thought, answer, size):
    relay, text = Relay(None, "id", "team", as_json=False), thought + answer
    for start in range(0, len(text), size):
        relay.hear({"content": text[start : start + size]})
    assert "".join(relay._said) in ("", answer.strip())
    assert relay._said or thought or not answer.strip() or answer.strip()[0] in "[<"


@pytest.mark.parametrize("topology", ["none", "complete"])
@pytest.mark.parametrize("fault", ["500", "hang"])
async def test_a_voter_that_is_down_is_left_out_until_it_is_back(endpoint, hasty, fault, topology):
    async def reply(body):
        if broken and body["model"] == "m2":
            return server.error(500, "down", "Down") if fault == "500" else await asyncio.Event().wait()
        return "The answer is (B)."

    broken, server = True, endpoint(reply)
    async with served(server, 6, topology=topology) as client:
        first = await client.chat.completions.create(**QUIZ)
        assert (first.choices[0].message.content, first.degraded[0]["member"]) == ("B", "a2")
        server.requests.clear()
        second = await client.chat.completions.create(**QUIZ)
        assert second.degraded == [{"member": "a2", "model": "m2", "reason": "down", "fallback": None}]
        assert not any(body["model"] == "m2" and "Which" in str(body) for body in server.requests)
        assert json.loads((await get(client, "/health"))[1]) == {"status": "degraded", "down": ["m2"]}
        broken = False
        async with asyncio.timeout(20):
            while "degraded" in (await get(client, "/health"))[1]:
                await asyncio.sleep(0.05)
        assert "degraded" not in (await client.chat.completions.create(**QUIZ)).model_extra


async def test_a_slow_model_is_waited_for_until_the_deadline(endpoint, hasty):
    async def reply(body):
        await asyncio.sleep(delay if body["model"] == "m0" and "Which" in str(body) else 0)
        return "The answer is (B)."

    async with served(endpoint(reply), topology="none", deadline=3) as client:
        delay = 1.8
        assert "degraded" not in (await client.chat.completions.create(**QUIZ)).model_extra
        delay = 60
        late = await client.chat.completions.create(**QUIZ)
    assert (late.choices[0].message.content, late.degraded[0]["reason"]) == ("B", "deadline")


async def test_no_answer_by_the_deadline_is_a_504(endpoint):
    async with served(endpoint(latency=60), deadline=0.2) as client:
        with pytest.raises(openai.InternalServerError) as failure:
            await client.chat.completions.create(**QUIZ)
    assert (failure.value.status_code, failure.value.code) == (504, "deadline_exceeded")


@pytest.mark.parametrize(
    ("config", "gap"),
    [
        ({"menu": ["m0", "m2", "m1"], **SHAPES["one"]}, ("a0", "m2")),
        ({"menu": ["m1"], **SHAPES["judge"]}, ("decision", None)),
        (SHAPES["monitor"], ("a0", None)),
    ],
)
async def test_a_menu_or_a_vote_stands_in(endpoint, config, gap):
    server = endpoint(
        lambda body: server.error(503, "", "") if body["model"] == "m0" else "The answer is (B)."
    )
    async with served(server, **config) as client:
        chunks = [chunk async for chunk in await client.chat.completions.create(**QUIZ, stream=True)]
    assert chunks[0].choices[0].delta.content == "B"
    assert {(one["member"], one["fallback"]) for one in chunks[-1].degraded} == {gap}


async def test_health_is_open_to_all_but_names_nothing_and_metrics_need_the_key(endpoint):
    async with served(endpoint(), key="secret") as client:
        assert await get(client, "/health") == (200, '{"status": "ok"}')
        assert (await get(client, "/metrics"))[0] == 401


async def test_traceparent_is_passed_on_with_no_sdk(endpoint):
    async with served(server := endpoint()) as client:
        await client.chat.completions.create(**QUIZ, extra_headers=PARENT | {"baggage": "user=ada"})
    assert [(sent["traceparent"], sent.get("baggage")) for sent in server.headers] == [
        (PARENT["traceparent"], None)
    ] * 3


async def test_spans_and_metrics_agree_with_the_usage(endpoint, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    async with served(server := endpoint()) as client:
        usage = (await client.chat.completions.create(**QUIZ, extra_headers=PARENT)).usage
        families = list(text_string_to_metric_families((await get(client, "/metrics"))[1]))
    usd = pytest.approx((usage.prompt_tokens + 2 * usage.completion_tokens) / 1e6)
    *calls, whole = exporter.get_finished_spans()
    assert (f"{whole.context.trace_id:032x}", whole.attributes["agentgraph.usd"]) == (TRACE, usd)
    assert [call.parent.span_id for call in calls] == [whole.context.span_id] * 3
    assert [sent["traceparent"][36:52] for sent in server.headers] == [
        f"{call.context.span_id:016x}" for call in calls
    ]
    assert sum(call.attributes["gen_ai.usage.input_tokens"] for call in calls) == usage.prompt_tokens
    assert not any("Which" in span.to_json() for span in [whole, *calls])

    def total(name):
        return sum(one.value for family in families for one in family.samples if one.name == name)

    assert (total("agentgraph_cost_usd_total"), total("agentgraph_requests_total")) == (usd, 1)
    assert total("agentgraph_tokens_total") == usage.total_tokens


@asynccontextmanager
async def served_alone(server, member):
    models = {name: server.entry(name) for name in ("m0", "m1")}
    async with (
        serving(agentgraph.load({"models": models, "team": [{"name": "a", **member}]}), Door(port=0)) as url,
        openai.AsyncOpenAI(base_url=url, api_key="unused") as client,
    ):
        yield client


async def test_an_apps_seat_falls_back_and_its_tokens_count_once(endpoint):
    async def app(task, inbox):
        reply = await agentgraph.client().chat.completions.create(**QUIZ | {"model": "seat"})
        return reply.choices[0].message.content

    server = endpoint(lambda body: server.error(503, "", "") if body["model"] == "m0" else "Answer: B")
    async with served_alone(server, {"function": app, "seats": {"seat": ["m0", "m1"]}}) as client:
        reply = await client.chat.completions.create(**QUIZ)
        families = text_string_to_metric_families((await get(client, "/metrics"))[1])
    assert (reply.choices[0].message.content, reply.degraded[0]["fallback"]) == ("B", "m1")
    samples = [one for family in families for one in family.samples]
    assert sum(one.value for one in samples if one.name.endswith("tokens_total")) == reply.usage.total_tokens


async def test_a_writer_runs_its_own_tools_and_hands_back_the_clients(endpoint):
    def locate() -> str:
        """The user's city."""
        return "Oslo"

    def reply(body):
        last = body["messages"][-1]
        name, arguments = ("weather", {"city": last["content"]}) if last["role"] == "tool" else ("locate", {})
        function = {"name": name, "arguments": json.dumps(arguments)}
        return respond(body, tool_calls=[{"id": name, "type": "function", "function": function}])

    chat = [{"role": "user", "content": "Cold here?"}]
    async with (
        served_alone(endpoint(reply), {"role": "solver", "model": "m0", "tools": [locate]}) as client,
        client.chat.completions.stream(model="team", messages=chat, tools=TOOLS) as events,
    ):
        (call,) = (await events.get_final_completion()).choices[0].message.tool_calls
    assert (call.function.name, call.function.arguments) == ("weather", '{"city": "Oslo"}')
