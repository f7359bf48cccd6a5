import asyncio
import json
import pickle
import random
import socket
import time
from contextlib import suppress
from email.utils import formatdate

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import ask, chain, drive, question, reply_to

from agentgraph.errors import InputError, LimitReached, RunError
from agentgraph.llm import lane, sender
from agentgraph.llm.body import raw_request
from agentgraph.llm.completions import Rejected, read_response
from agentgraph.llm.ledger import worst_case
from agentgraph.llm.model import Transient
from agentgraph.llm.providers import make_model
from agentgraph.llm.request import Reply
from agentgraph.llm.settings import Caps, ModelSettings, Price
from agentgraph.llm.store import Store

KEY = "secret-0123456789"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(sender, "FIRST_WAIT", 0.0002)


def model(server, **options):
    return make_model(ModelSettings(**server.entry(**options)))


def one_reply(server, text="hello", **options):
    (reply,), _ = drive(model(server, **options), [reply_to(question(text))])
    return reply


def echo(body):
    return body["messages"][-1]["content"] + "!"


def completion(finish="stop", usage=None, **message):
    body = {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}
    return lambda _: web.json_response(body)


def failing(status, **body):
    return lambda _: web.json_response(body, status=status)


def test_only_what_the_user_set_is_sent(endpoint):
    server = endpoint(echo)
    assert one_reply(server, "hello world") == Reply("hello world!", 2, 3)
    one_reply(server, temperature=0, max_tokens=9, params={"top_p": 0.5})
    assert server.requests[0] == {"model": "test", "messages": [{"role": "user", "content": "hello world"}]}
    assert server.requests[1].items() > {"temperature": 0, "max_tokens": 9, "top_p": 0.5}.items()


def test_the_output_cap_is_renamed_for_a_server_that_asks(endpoint):
    advice = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    server = endpoint(lambda body: server.error(400, None, advice) if "max_tokens" in body else "fine")
    assert one_reply(server, max_tokens=9).text == "fine"
    assert server.requests[-1]["max_completion_tokens"] == 9


def test_credentials_go_only_where_they_were_meant_to(endpoint, monkeypatch, tmp_path):
    server = endpoint()
    (netrc := tmp_path / "netrc").write_text("machine 127.0.0.1 login me password mine")
    environment = {"API_KEY": "mine", "ORG_ID": "mine", "PROJECT_ID": "mine", "CUSTOM_HEADERS": "X-Key: mine"}
    for name, value in environment.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    monkeypatch.setenv("NETRC", str(netrc))
    monkeypatch.setenv("OWN_KEY", f"{KEY}\n")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    one_reply(server)
    one_reply(server, api_key_env="OWN_KEY")
    one_reply(server, base_url=None)
    keyless, own, default = server.headers
    assert "Authorization" not in keyless
    assert own["Authorization"] == f"Bearer {KEY}"
    assert "mine" not in [*keyless.values(), *own.values()]
    assert (default["Authorization"], default["OpenAI-Project"]) == ("Bearer mine", "mine")
    assert KEY.encode() not in pickle.dumps(model(server, api_key_env="OWN_KEY"))


def test_a_redirect_is_not_followed(endpoint):
    other = endpoint()
    server = endpoint(
        lambda _: web.Response(status=307, headers={"Location": f"{other.url}/chat/completions"})
    )
    with pytest.raises(RunError, match="base_url"):
        one_reply(server)
    assert other.requests == []


def test_stored_replies_are_one_endpoints_unless_it_is_called_the_same_model(endpoint):
    store, first, second = Store(), endpoint(echo), endpoint(lambda _: "other")
    said = [drive(model(server), [ask("a")], store)[0] for server in (first, second, first)]
    assert (said, first.calls) == ([["a!"], ["other"], ["a!"]], 1)
    copies = [pickle.loads(pickle.dumps(model(server))) for server in (first, second)]  # as a sweep makes
    assert [drive(copy, [ask("a")], store)[0] for copy in copies] == said[:2]


def test_a_key_is_needed_only_for_calls_that_are_not_stored(endpoint):
    store = Store()
    drive(model(endpoint(echo)), [ask("a")], store)
    moved = model(endpoint(), api_key_env="UNSET_KEY", same_model=True)
    assert drive(moved, [ask("a")], store)[0] == ["a!"]
    with pytest.raises(InputError, match="UNSET_KEY, which is not set"):
        drive(moved, [ask("b")], store)


@pytest.mark.parametrize(
    ("status", "code", "fix"),
    [
        (401, "invalid_api_key", "Check the key in OWN_KEY"),
        (403, None, "Check the key in OWN_KEY"),
        (429, "insufficient_quota", "Add credit"),
        (402, None, "Add credit"),
        (200, 402, "Add credit"),
        (404, "model_not_found", r"Check models\.m\.name"),
        (400, "unsupported_value", "on task 't1'"),
        (422, None, "Check the settings"),
    ],
)
def test_hopeless_errors_stop_at_once_without_the_key(endpoint, monkeypatch, status, code, fix):
    monkeypatch.setenv("OWN_KEY", KEY)
    server = endpoint(failing(status, error={"code": code, "message": f"No: {KEY}\x1b or sk-ab***yz"}))
    with pytest.raises(RunError, match=fix) as raised:
        one_reply(server, api_key_env="OWN_KEY")
    assert "No: [key] or [key]" in str(raised.value)
    assert len(server.requests) == 1 + (status in (400, 422))  # a plain request tells whose fault it is


def test_nothing_listening_is_soon_given_up(endpoint):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(RunError, match="after 10 attempts: Cannot connect"):
            one_reply(endpoint(), base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")


@pytest.mark.parametrize(
    ("respond", "failure"),
    [
        (failing(400, error={"code": "context_length_exceeded", "message": "Too long"}), "overflow"),
        (failing(400, error={"code": 400, "type": "exceed_context_size_error", "message": "No"}), "overflow"),
        (failing(400, object="error", message="This model's maximum context length is 4096"), "overflow"),
        (failing(200, error={"code": 400, "message": "prompt is too long"}), "overflow"),
        (failing(413), "overflow"),
        (failing(400, error={"code": "content_filter", "message": "Filtered"}), "refused"),
        (completion("content_filter", content="Half a"), "refused"),
        (completion(content=None, refusal="I cannot help"), "refused"),
    ],
)
def test_overflow_and_refusal_belong_to_one_request(endpoint, respond, failure):
    server = endpoint(lambda body: respond(body) if echo(body) == "bad!" else "fine")
    replies, used = drive(model(server), [reply_to(question(text)) for text in ("bad", "good", "bad")])
    assert [(reply.text, reply.failure) for reply in replies] == [
        ("", failure),
        ("fine", None),
        ("", failure),
    ]
    assert (used.ledger["test"].unanswered, len(server.requests)) == (1, 2)


def test_a_prompt_that_the_server_silently_cut_is_an_overflow(endpoint):
    server = endpoint(completion(content="A guess", usage={"prompt_tokens": 4096, "completion_tokens": 2}))
    assert one_reply(server, "word " * 9000).failure == "overflow"
    assert one_reply(server, "word " * 4200, context_tokens=4096).failure == "overflow"
    assert one_reply(server, "word " * 4000).failure is None
    assert one_reply(server, "=" * 90_000).failure is None


@pytest.mark.parametrize(
    ("respond", "expected"),
    [
        (completion(content="<think>(B)?</think>\n(A)"), Reply("(A)")),
        (completion(content="(B)?</think>(A)"), Reply("(A)")),
        (completion("length", content="<think>The answer is (B)"), Reply("", cut_off=True)),
        (completion(content=None, reasoning="(B)", reasoning_content="(B)"), Reply("")),
        (completion(content="Write <think>x</think>"), Reply("Write <think>x</think>")),
        (completion(content=[{"type": "thinking"}, {"type": "text", "text": "(A)"}]), Reply("(A)")),
        (completion(content="\ud83d", usage={"prompt_tokens": 3, "completion_tokens": -1}), Reply("?", 3)),
    ],
)
def test_reasoning_is_dropped_and_missing_usage_is_unknown(endpoint, respond, expected):
    assert one_reply(endpoint(respond)) == expected


def test_the_timeout_covers_a_reply_that_trickles(endpoint):
    async def trickle():
        while True:
            yield b" "
            await asyncio.sleep(0.005)

    server = endpoint(lambda _: web.Response(body=trickle()))
    with pytest.raises(RunError, match=r"no reply in 0\.03 s"):
        one_reply(server, timeout=0.03)


def test_retry_after_is_read_in_every_form():
    date = formatdate(time.time() + 100, usegmt=True)
    forms = [({"retry-after-ms": "250"}, 0.25), ({"retry-after": "3"}, 3), ({"retry-after": date}, 100)]
    for headers, wait in [*forms, ({"retry-after": "soon"}, 1)]:
        with pytest.raises(Transient) as raised:
            read_response(429, headers, b"{}")
        assert raised.value.wait == pytest.approx(wait, rel=0.2)
    with pytest.raises(Rejected, match="86,400 s"):
        read_response(429, {"retry-after": "86400"}, b"{}")


def test_a_run_with_faults_equals_a_clean_one(endpoint):
    server = endpoint(echo, faults=0.3)
    results, used = drive(model(server, max_concurrency=20), [chain(str(n), 3) for n in range(300)])
    assert results == [f"{n}!!!" for n in range(300)]
    tally = used.ledger["test"]
    assert (tally.paid, tally.attempts) == (900, len(server.requests))
    assert (server.calls, tally.failed > 300, server.peak <= 20) == (900, True, True)


FIELDS = ["choices", "message", "content", "usage", "error", "code", "type", "text", "prompt_tokens"]
documents = st.recursive(
    st.none() | st.integers() | st.sampled_from(FIELDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=3),
)


@settings(derandomize=True, deadline=None)
@given(st.sampled_from([200, 400, 500]), documents, documents)
def test_any_json_is_a_reply_or_a_known_fault(status, content, rest):
    for body in (rest, {"choices": [{"message": {"content": content}}], "usage": rest}):
        with suppress(Transient, Rejected):
            assert isinstance(read_response(status, {}, json.dumps(body).encode()).text, str)


def billed(text="fine", finish="stop", **usage):
    return completion(finish, {"prompt_tokens": 60, "completion_tokens": 10, **usage}, content=text)


@pytest.mark.parametrize(
    ("usage", "written"),
    [
        ({"total_tokens": 970}, 910),
        ({"completion_tokens_details": {"reasoning_tokens": 900}}, 910),
        ({"total_tokens": 70, "completion_tokens_details": {"reasoning_tokens": 8}}, 10),
    ],
)
def test_thinking_is_counted_once_wherever_it_is_reported(endpoint, usage, written):
    assert one_reply(endpoint(billed(**usage))).output_tokens == written


def test_thinking_beyond_max_tokens_does_not_break_the_limit(endpoint):
    server = endpoint(billed(total_tokens=1060))
    thinker = model(server, max_tokens=10, price={"input": 0, "output": 1000})
    with pytest.raises(LimitReached):
        drive(thinker, [ask(str(n)) for n in range(100)], limit=Caps(usd=10))
    assert 8 <= len(server.requests) <= 10


def test_the_ledger_matches_the_bill_with_cached_input_and_broken_off_replies(endpoint):
    draw, bill = random.Random(0), []

    def respond(body):
        cached, thought = draw.randrange(60), draw.randrange(200)
        bill.append(((60 - cached) * 2 + cached * 0.2 + (10 + thought) * 8) / 1e6)
        text, finish = draw.choice([("12", "abort"), *[("125", "stop")] * 4])
        details = {"cached_tokens": cached}
        return billed(text, finish, total_tokens=70 + thought, prompt_tokens_details=details)(body)

    priced = model(endpoint(respond), price={"input": 2, "output": 8, "cached": 0.2})
    said, used = drive(priced, [ask(str(n)) for n in range(50)])
    assert (set(said), len(bill) > 50) == ({"125"}, True)
    assert used.ledger["test"].usd == pytest.approx(sum(bill))


@pytest.mark.parametrize("width", [1, 64])
@pytest.mark.parametrize("bad", [1, 40])
def test_any_400_fails_only_its_call_while_the_endpoint_serves_others(endpoint, width, bad):
    server = endpoint(lambda body: server.error(400, None, "Nope") if "bad" in echo(body) else "fine")
    texts = [*(f"bad {n}" for n in range(bad)), "good"]
    replies, _ = drive(model(server, max_concurrency=width), [reply_to(question(text)) for text in texts])
    assert [reply.failure for reply in replies] == ["rejected"] * bad + [None]
    assert "Nope" in replies[0].error
    assert len(server.requests) <= len(texts) + bad // 16


@pytest.mark.parametrize("served", [0, 5])
def test_an_endpoint_that_has_come_to_reject_everything_stops_the_work(endpoint, served):
    server = endpoint(lambda _: "fine" if server.calls < served else server.error(400, None, "No credit"))
    with pytest.raises(RunError, match="No credit"):
        drive(model(server, max_concurrency=2), [ask(str(n)) for n in range(500)])
    assert len(server.requests) < 30


def test_a_request_over_the_rate_limits_whole_allowance_is_not_retried():
    error = {"message": "Limit 30000, Requested 41000."}
    assert read_response(429, {}, json.dumps(error).encode()).failure == "overflow"
    with pytest.raises(Transient):
        read_response(429, {}, b'{"message": "Limit 30000, Used 29000, Requested 4100."}')


def test_a_silent_endpoint_is_reported(endpoint, monkeypatch, caplog):
    async def once_reported(body):
        while "Still waiting for 'm'" not in caplog.text:
            await asyncio.sleep(0.005)
        return "late"

    monkeypatch.setattr(lane, "PATIENCE", 0.01)
    assert one_reply(endpoint(once_reported), timeout=2).text == "late"


@pytest.mark.parametrize("status", [200, 500])
def test_an_endless_response_is_given_up(endpoint, monkeypatch, status):
    monkeypatch.setattr("agentgraph.llm.endpoint.LARGEST_RESPONSE", 1000)
    with pytest.raises(RunError, match="the response is over"):
        one_reply(endpoint(lambda _: web.Response(body=b" " * 2000, status=status)))


def test_a_proxy_carries_calls_to_other_hosts(endpoint, monkeypatch):
    proxy = endpoint(echo)
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "elsewhere")
    assert one_reply(proxy, base_url="http://127.0.0.2:9/v1").text == "hello!"
    assert proxy.headers[0]["Host"] == "127.0.0.2:9"


def test_a_raw_body_goes_as_written_and_its_tool_calls_are_replayed(endpoint):
    calls = [{"id": "1", "type": "function", "function": {"name": "add", "arguments": "{}"}}]
    server, store = endpoint(completion("tool_calls", content=None, tool_calls=calls)), Store()
    parts = [{"type": "text", "text": "Sum"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    fields = {"messages": [{"role": "user", "content": parts}], "tools": [{"type": "function"}], "top_p": 0.5}
    request = raw_request("m", fields | {"model": "seat", "stream": True, "max_completion_tokens": 500})
    own = model(server, max_tokens=9, params={"top_p": 1})
    for _ in range(2):
        (reply, _), _ = drive(own, [reply_to(request), reply_to(raw_request("m", fields))], store)
        assert json.loads(reply.message)["tool_calls"] == calls
    assert sorted(server.requests, key=lambda body: body["max_tokens"]) == [
        fields | {"model": "test", "max_tokens": cap} for cap in (9, 500)
    ]
    worst = worst_case(own, request)
    assert (request.chat, worst.output_tokens, worst.input_tokens > 50_000) == ((("user", "Sum"),), 500, True)


def test_list_prices_hold_only_at_their_vendor_and_yield_to_the_config(monkeypatch):
    def made(**settings):  # no call is made
        return make_model(ModelSettings(provider="openai", **{"name": "gpt-4o-mini", **settings}))

    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert (made().price, made().price_assumed) == (Price(input=0.15, output=0.6, cached=0.075), True)
    assert made(name="deepseek-chat", base_url="https://api.deepseek.com/v1").price_assumed
    own = made(price={"input": 1, "output": 2})
    assert (own.price.input, own.price_assumed) == (1, False)
    others = ["http://127.0.0.1:1/v1", "https://llm.example/v1", "https://api.openai.com.example/v1"]
    for unlisted in (made(name="nobody-knows"), *(made(base_url=url) for url in others)):
        assert (unlisted.price, unlisted.price_assumed) == (None, False)
