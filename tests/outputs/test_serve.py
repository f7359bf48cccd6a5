import asyncio
import json
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import aiohttp
import openai
import pytest

import agentgraph
from agentgraph.errors import InputError
from agentgraph.outputs.guard import Door
from agentgraph.outputs.serve import feedback, serving

QUESTION = [{"role": "user", "content": "Which?\n(A) this\n(B) that"}]
BODY = {"model": "team", "messages": QUESTION}
BAD_SCHEMA = {"type": "json_schema", "json_schema": {"schema": {"$schema": []}}}


def team_on(server, **config):
    members = [{"name": role, "role": role, "model": "m"} for role in ("solver", "critic", "checker")]
    return agentgraph.load({"models": {"m": server.entry()}, "team": members, **config})


def oracles(**config):
    """Two agents always say A, and one always says B."""

    def says(letter):
        return lambda task, inbox: f"The answer is ({letter})."

    members = [{"name": name, "function": says(name[0].upper())} for name in ("a1", "a2", "b")]
    return agentgraph.load({"team": members, "topology": "none", **config})


@asynccontextmanager
async def client_of(team, key="unused", **options):
    async with (
        serving(team, Door(port=0, **options.pop("door", {})), **options) as url,
        openai.AsyncOpenAI(base_url=url, api_key=key) as client,
    ):
        yield client


async def post(client, route="chat/completions", **request):
    async with (
        aiohttp.ClientSession() as session,
        session.post(f"{client.base_url}{route}", **request) as reply,
    ):
        return reply.status, await reply.json()


async def teach(client, reply, answer):
    return await post(client, "feedback", json={"id": reply.id, "answer": answer})


def prompts(server):
    sent = sorted(json.dumps(body["messages"]) for body in server.requests)
    server.requests.clear()
    return sent


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("typed", [False, True])
async def test_the_official_client_gets_what_predict_gives(fickle, quiz, stream, typed):
    team = team_on(fickle, rounds=2, threat={"seats": ["solver"]})
    expected = [prediction.answer for prediction in await agentgraph.apredict(team, quiz)]
    native = prompts(fickle)

    async def ask(task):
        messages, extra = [{"role": "user", "content": task["question"]}], {}
        if typed:
            messages[0]["content"] += "".join(map("\n({}) {}".format, "ABCD", task["choices"]))
            extra["task"] = {"context": task["context"]}
        else:
            extra["task"] = {key: task[key] for key in ("id", "choices", "context")}
        if not stream:
            return await client.chat.completions.create(model="team", messages=messages, extra_body=extra)
        options = {"extra_body": extra, "stream_options": {"include_usage": True}}
        async with client.chat.completions.stream(model="team", messages=messages, **options) as events:
            return await events.get_final_completion()

    async with client_of(team) as client:
        replies = await asyncio.gather(*map(ask, quiz))
    assert len(set(expected)) > 1
    assert [reply.choices[0].message.content for reply in replies] == expected
    assert all(reply.usage.prompt_tokens > reply.usage.completion_tokens > 0 for reply in replies)
    assert prompts(fickle) == native


async def test_models_and_earlier_turns(fickle):
    chat = [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "assistant", "content": "Yes?"},
    ]
    async with client_of(team_on(fickle), name="quiz") as client:
        assert [model.id async for model in client.models.list()] == ["quiz"]
        assert (await client.models.retrieve("quiz")).id == "quiz"
        await client.chat.completions.create(model="any", messages=chat + QUESTION, temperature=1)
    assert all(body["messages"][1:3] == chat for body in fickle.requests)
    async with client_of(team_on(fickle, decision={"kind": "judge", "model": "m"})) as client:
        await client.chat.completions.create(model="any", messages=chat + QUESTION)
    assert fickle.requests[3]["messages"][-1]["content"].startswith("user: Hi\n\nassistant: Yes?\n\nWhich?")


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ({"data": b"{"}, 400, "Invalid JSON"),
        ({"data": b"[" * 100_000}, 400, "Invalid JSON"),
        ({"json": {"messages": []}}, 400, "messages"),
        ({"json": {"messages": [{"role": "assistant", "content": "Hi"}]}}, 400, "last message"),
        ({"json": {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}}, 400, "'text'"),
        ({"json": BODY | {"n": 2}}, 400, "n:"),
        ({"json": BODY | {"tools": [{}]}}, 400, "tools.0.type"),
        ({"json": BODY | {"response_format": BAD_SCHEMA}}, 400, "response_format's schema"),
        ({"json": BODY | {"task": {"answer": "A"}}}, 400, "task.answer"),
        ({"data": b" " * 200_001}, 413, "--max-bytes"),
        ({"data": b" " * 200_001, "chunked": True}, 413, "--max-bytes"),
        ({"json": BODY, "headers": {"Origin": "https://site.example"}}, 403, "only localhost"),
        ({"json": BODY, "headers": {"Origin": "null"}}, 403, "only localhost"),
        ({"json": BODY, "headers": {"Host": "localhost.site.example"}}, 403, "only localhost"),
        ({"json": BODY, "route": "embeddings"}, 404, "/v1/chat/completions"),
        ({"json": {"id": "x", "answer": "A"}, "route": "feedback"}, 400, "moef"),
    ],
)
async def test_a_bad_request_is_explained_and_costs_nothing(fickle, request_, status, words):
    async with client_of(team_on(fickle), door={"max_bytes": 200_000}) as client:
        got, body = await post(client, **request_)
    assert (got, fickle.requests) == (status, [])
    assert words in body["error"]["message"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.site.example"])
def test_any_host_but_loopback_needs_a_key(host):
    with pytest.raises(InputError, match="AGENTGRAPH_API_KEY"):
        Door(host, key="")
    assert "secret" not in repr(Door(host, key="secret"))


async def test_a_key_is_checked():
    async with client_of(oracles(), "secret", door={"key": "secret"}) as client:
        assert (await client.chat.completions.create(**BODY)).choices[0].message.content == "A"
        with pytest.raises(openai.AuthenticationError):
            await client.with_options(api_key="secre").models.list()


async def test_requests_past_the_limit_are_refused_and_a_client_that_leaves_frees_its_place():
    started, release = asyncio.Event(), asyncio.Event()

    async def slow(task, inbox):
        started.set()
        await release.wait()
        return "The answer is (A)."

    def after(task, inbox):
        heard.append(task.question)
        return inbox[0].text

    heard, members = [], [{"name": "slow", "function": slow}, {"name": "after", "function": after}]
    async with client_of(agentgraph.load({"team": members}), door={"max_concurrency": 1}) as client:
        first = asyncio.create_task(post(client, json={"messages": [{"role": "user", "content": "Gone?"}]}))
        await started.wait()
        assert (await post(client, json=BODY))[0] == 429
        first.cancel()
        started.clear()
        second = asyncio.create_task(client.chat.completions.create(**BODY))  # retries while it is refused
        await started.wait()
        release.set()
        await second
    assert heard == ["Which?"]


async def test_upstream_trouble_arrives_as_the_errors_that_clients_know(fickle):
    server = fickle
    async with client_of(team_on(server, topology=["solver -> decision"], limit={"calls": 3})) as client:
        server.reply = lambda body: server.error(400, "context_length_exceeded", "Too long")
        with pytest.raises(openai.BadRequestError) as failure:
            await client.chat.completions.create(**BODY)
        assert failure.value.code == "context_length_exceeded"
        server.reply = lambda body: "I have no idea."
        other = BODY | {"messages": [{"role": "user", "content": "Or?\n(A) yes\n(B) no"}]}
        assert (await client.chat.completions.create(**other)).choices[
            0
        ].message.refusal == "The team abstained."
        server.reply = lambda body: server.error(401, "invalid_api_key", "Bad key")
        with pytest.raises(openai.InternalServerError) as failure:
            await client.chat.completions.create(**other)
        assert server.url not in str(failure.value)
        with pytest.raises(openai.RateLimitError) as failure:
            await client.chat.completions.create(**other)
        assert failure.value.code == "insufficient_quota"
    assert len(server.requests) == 3


async def test_feedback_survives_a_restart_and_no_question_is_kept(tmp_path):
    state = tmp_path / "state.sqlite"
    async with client_of(oracles(decision="moef"), state=state) as client:
        late = await client.chat.completions.create(**BODY)
        assert late.choices[0].message.content == "A"
        for _ in range(10):
            _, learned = await teach(client, await client.chat.completions.create(**BODY), "B")
    async with client_of(oracles(decision="moef"), state=state) as client:
        assert (await client.chat.completions.create(**BODY)).choices[0].message.content == "B"
        assert [(await teach(client, late, bad))[0] for bad in ("Z", " ")] == [400, 400]
        status, again = await teach(client, late, "b")
        assert status == 200
        assert again["weights"]["decision"]["b"] >= learned["weights"]["decision"]["b"] > 0.5
        assert (await teach(client, late, "B"))[0] == 404
    async with client_of(oracles(decision={"kind": "moef", "explore": 0.5}), state=state) as client:
        assert (await client.chat.completions.create(**BODY)).choices[0].message.content == "A"
    assert not any(b"Which" in file.read_bytes() for file in tmp_path.iterdir())


async def test_feedback_gives_the_answers_of_a_labelled_predict(fickle, quiz):
    team, tasks = team_on(fickle, decision="moef"), [task | {"answer": "C"} for task in quiz]
    expected = [prediction.answer for prediction in await agentgraph.apredict(team, tasks)]
    async with client_of(team) as client:
        for task, answer in zip(quiz, expected, strict=True):
            reply = await client.chat.completions.create(
                model="team",
                messages=[{"role": "user", "content": task["question"]}],
                extra_body={"task": {key: task[key] for key in ("id", "choices", "context")}},
            )
            assert reply.choices[0].message.content == answer
            await teach(client, reply, "C")


async def test_only_recent_answers_await_feedback(monkeypatch):
    monkeypatch.setattr(feedback, "MOST_PENDING", 2)
    async with client_of(oracles(decision="moef")) as client:
        replies = [await client.chat.completions.create(**BODY) for _ in range(3)]
        assert [(await teach(client, reply, "B"))[0] for reply in replies] == [404, 200, 200]


@pytest.mark.parametrize("asked", [False, True])
async def test_replies_and_questions_are_kept_only_when_asked(fickle, tmp_path, asked):
    files = {"store": tmp_path / "calls.sqlite", "log": tmp_path / "log.jsonl"} if asked else {}
    async with client_of(team_on(fickle), **files) as client:
        for _ in range(2):
            await client.chat.completions.create(**BODY)
    assert fickle.calls == (3 if asked else 6)
    if asked:
        assert [task.choices for task in agentgraph.read_tasks(files["log"])] == [("this", "that")] * 2


def test_the_command_serves_a_run_and_stops_cleanly(starter, command):
    assert command("serve", "run", "--host", "0.0.0.0")[0] == 2
    arguments = [
        sys.executable,
        "-c",
        "from agentgraph.cli.app import main; main()",
        "serve",
        "run",
        "--port",
        "0",
    ]
    before = sorted(starter.rglob("*"))
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(word for line in server.stderr for word in line.split() if "://" in word).rstrip(".")
            with openai.OpenAI(base_url=url, api_key="unused") as client:
                chat = [{"role": "user", "content": "What is 17 times 3?"}]
                reply = client.chat.completions.create(model="team", messages=chat)
            status, _, message = command("serve", "run", "--port", client.base_url.port)
            assert (status, "another --port" in message) == (2, True)
        finally:
            server.send_signal(signal.SIGTERM)
    assert reply.choices[0].message.content == agentgraph.ask("run", chat[0]["content"]).answer
    assert (server.returncode, sorted(starter.rglob("*"))) == (0, before)
