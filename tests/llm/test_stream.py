import json
from dataclasses import replace

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import drive, reply_to

from agentgraph.errors import RunError
from agentgraph.llm.body import raw_request
from agentgraph.llm.providers import make_model
from agentgraph.llm.settings import ModelSettings
from agentgraph.llm.stream import Stream

USAGE = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def events(*chunks):
    lines = (one if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for one in chunks)
    return web.Response(text="".join(f"data: {line}\n\n" for line in lines), content_type="text/event-stream")


def streamed(server, heard):
    request = raw_request("m", {"messages": [{"role": "user", "content": "Hi"}]})
    model = make_model(ModelSettings(**server.entry()))
    (reply,), _ = drive(model, [reply_to(replace(request, on_delta=heard.append))])
    return reply


def test_deltas_are_heard_and_the_reply_is_whole(endpoint):
    pieces = [
        chunk(role="assistant", content=""),
        chunk(content="a\u2028"),
        chunk(content="b"),
        chunk("stop"),
    ]
    reply = streamed(server := endpoint(lambda _: events(*pieces, USAGE, "[DONE]")), heard := [])
    assert heard == [{"content": "a\u2028"}, {"content": "b"}]
    assert (reply.text, reply.input_tokens, reply.output_tokens) == ("a\u2028b", 7, 3)
    assert server.requests[0]["stream_options"] == {"include_usage": True}


def test_a_server_that_does_not_stream_is_understood(endpoint):
    assert (streamed(endpoint(lambda _: "whole"), heard := []).text, heard) == ("whole", [])


@pytest.mark.parametrize("end", [[], ["{"], [[1]], [{"error": {"message": "overloaded"}}]])
def test_a_broken_stream_is_retried_only_if_nothing_was_heard(endpoint, end):
    replies = [events(chunk(role="assistant"), *end), events(chunk(content="a"), *end)]
    server = endpoint(lambda _: replies.pop(0))
    with pytest.raises(RunError, match="after 2 attempts"):
        streamed(server, heard := [])
    assert heard == [{"content": "a"}]


@settings(derandomize=True, max_examples=40)
@given(st.lists(st.lists(st.text(max_size=4), min_size=1), min_size=1, max_size=3), st.booleans())
def test_tool_calls_are_put_together_however_they_are_cut(calls, numbered):
    first, second = Stream(lambda delta: second.add(chunk(**delta))), Stream(lambda delta: None)
    for number, pieces in enumerate(calls):
        for piece in pieces:
            call = {"id": f"c{number}", "function": {"name": "f", "arguments": piece}}
            first.add(chunk(tool_calls=[call | {"index": number if numbered else 0}]))
    assert first.completion() == second.completion()
    assert first.completion()["choices"][0]["message"]["tool_calls"] == [
        {"id": f"c{number}", "function": {"name": "f", "arguments": "".join(pieces)}}
        for number, pieces in enumerate(calls)
    ]
