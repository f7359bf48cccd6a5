import asyncio

import pytest

import agentgraph


@pytest.mark.parametrize("threads", [False, True])
async def test_one_loaded_team_takes_many_calls_at_once(endpoint, threads):
    async def reply(body):
        number = int(body["messages"][-1]["content"].split("?")[0])
        await asyncio.sleep(0.05 * number)  # so that each ends while others are in flight
        return f"The answer is {number}."

    server = endpoint(reply)
    members = [{"name": name, "role": "solver", "model": "m"} for name in "ab"]
    team = agentgraph.load({"models": {"m": server.entry()}, "team": members})

    async def ask(number):
        if number % 2:
            return (await agentgraph.apredict(team, [f"{number}?"]))[0]
        question = f"{number}?"
        return await (
            asyncio.to_thread(agentgraph.ask, team, question) if threads else agentgraph.aask(team, question)
        )

    assert [said.answer for said in await asyncio.gather(*map(ask, range(6)))] == list("012345")
    assert len(server.requests) == 12
