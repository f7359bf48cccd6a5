"""`agentgraph predict`."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Annotated, TextIO

from typer import Option

from agentgraph.cli.console import progress, say, show, show_json, stdout
from agentgraph.cli.options import (
    DryRunOption,
    JsonOption,
    SetOption,
    StoreOption,
    TasksArgument,
    TeamArgument,
    TrustOption,
)
from agentgraph.events import Callback, Event, ignore


def predict(
    team: TeamArgument,
    tasks: TasksArgument,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="For the answers, as JSON Lines. Default: standard output.")
    ] = None,
    overrides: SetOption = None,
    store: StoreOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    trust: TrustOption = False,
) -> None:
    """Answer tasks, labelled or not: a JSON line each, in order, with `id` and `answer`."""
    from agentgraph.runs.setup import open_team

    setup = open_team(team, overrides, trust)

    from agentgraph.cli.summary import preview, spending, store_beside
    from agentgraph.llm.ledger import Tally
    from agentgraph.runs.blocking import wait_for
    from agentgraph.runs.pilot import refuse_excess
    from agentgraph.runs.predict import Prediction, answer, estimate_prediction
    from agentgraph.tasks.text import plural

    setup.check_output(out, "predict", tasks, store)
    cost, total = estimate_prediction(setup, setup.stream(tasks))
    preview(cost, dry_run, as_json)
    counts = Counter(answered=0, abstained=0, failed=0)
    fragments, first_error = 0, ""

    async def write(file: TextIO, calls: Path | None, on_event: Callback) -> Tally:
        nonlocal fragments, first_error
        async with (
            setup.calling(calls, capped=False) as caller,
            aclosing(answer(setup, setup.stream(tasks), caller)) as transcripts,
        ):
            await refuse_excess(setup, setup.stream(tasks), total, cost, caller)
            async for transcript in transcripts:
                said = Prediction.of(transcript)
                file.write(json.dumps(said.record()) + "\n")
                counts["failed" if said.failure else "abstained" if said.answer is None else "answered"] += 1
                fragments += said.cut_off and not said.failure
                errors = (turn.reply.error for turn in transcript.turns if turn.reply)
                first_error = first_error or "".join(islice(filter(None, errors), 1))
                for alarm in transcript.alarms:
                    say(alarm, "yellow")
                on_event(Event("predict", counts.total(), total, "tasks"))
        return sum(caller.ledger.values(), Tally())

    on_screen = out is None and stdout().isatty()  # where a bar would be drawn over the answers
    with (
        store_beside(out, store) as calls,
        _opened(out) as file,
        nullcontext(ignore) if on_screen else progress() as on_event,
    ):
        spent = wait_for(write(file, calls, on_event))
    if first_error:
        say(first_error, "yellow")
    if fragments:
        say(
            f"{plural(fragments, 'answer')} stopped at max_tokens. See `finish_reason` in the output.",
            "yellow",
        )
    if as_json and out:
        return show_json({"out": out, "tasks": total, **counts, "spent": spent})
    tell = show if out else say
    tell(
        f"{plural(total, 'task')}: "
        + ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        + "."
    )
    if counts["failed"]:
        tell("A failed task was too long, refused, rejected or cut off. Its line says which, as `failure`.")
    return tell(f"Spent {spending([spent])}.")


@contextmanager
def _opened(out: Path | None) -> Iterator[TextIO]:
    from agentgraph.files import replacing

    if out is None:
        yield stdout()
        return
    with replacing(out) as draft, draft.open("w", encoding="utf-8") as file:
        yield file
