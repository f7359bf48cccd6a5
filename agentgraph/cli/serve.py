"""`agentgraph serve`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from agentgraph.cli.console import say, show_json
from agentgraph.cli.options import DryRunOption, JsonOption, SetOption, TeamArgument, TrustOption
from agentgraph.events import Event


def serve(
    team: TeamArgument,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, Option(help="Any but loopback needs a key in $AGENTGRAPH_API_KEY.")] = "127.0.0.1",
    name: Annotated[str, Option(help="The model's name in /v1/models.")] = "team",
    max_concurrency: Annotated[int, Option(min=1, help="Open requests. More get a 429.")] = 256,
    max_bytes: Annotated[int, Option(min=1, help="The largest request body.")] = 2**20,
    deadline: Annotated[
        float, Option(help="Seconds until a request is decided on those who answered.")
    ] = 300,
    state: Annotated[
        Path | None, Option(help="What feedback teaches. Default: TEAM.feedback.sqlite.")
    ] = None,
    store: Annotated[Path | None, Option(help="Keep and reuse model replies in this file.")] = None,
    log: Annotated[Path | None, Option(help="Append each question and answer to this JSONL file.")] = None,
    overrides: SetOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    trust: TrustOption = False,
) -> None:
    """Serve a team as an OpenAI-compatible model."""
    import asyncio
    import signal
    from contextlib import suppress

    from agentgraph.cli.summary import preview
    from agentgraph.outputs.guard import KEY_VARIABLE, Door
    from agentgraph.outputs.serve import serving
    from agentgraph.runs.predict import estimate_prediction
    from agentgraph.runs.setup import open_team
    from agentgraph.tasks.task import Task

    door = Door(host, port, os.environ.get(KEY_VARIABLE, "").strip(), max_concurrency, max_bytes)
    setup = open_team(team, overrides, trust)
    state = state or Path(f"{Path(team).expanduser().resolve()}.feedback.sqlite")
    setup.check_output(log, "serve --log", state, store)
    say("For each request, with a short question:")
    preview(estimate_prediction(setup, [Task("?")])[0], dry_run, as_json)

    def tell(event: Event) -> None:
        say(event.alarm, "yellow")

    async def until_stopped() -> None:
        stop = asyncio.Event()
        with suppress(NotImplementedError):  # Windows has only Ctrl-C, which ends the block too
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        async with serving(
            setup, door, name=name, state=state, store=store, log=log, deadline=deadline, on_event=tell
        ) as url:
            say(f"Serving the model {name!r} at {url}. Ctrl-C stops it.")
            if as_json:
                show_json({"url": url, "model": name})
            if limit := setup.limit(capped=False):
                caps = ", ".join(f"{cap:,} {unit}" for unit, cap in limit if cap is not None)
                say(
                    f"It stops answering at the config's limit of {caps}. --set limit=null lifts that.",
                    "yellow",
                )
            if setup.team.online_learners:
                say(f"POST gold answers to {url}/feedback. What they teach is kept in {state}.")
            await stop.wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(until_stopped())
