"""`agentgraph ask`."""

from textwrap import indent
from typing import Annotated

from typer import Argument, Option

from agentgraph.cli.console import plain, show, show_json
from agentgraph.cli.options import DryRunOption, JsonOption, SetOption, StoreOption, TeamArgument, TrustOption


def ask(
    team: TeamArgument,
    question: Annotated[str, Argument(help='It may end in its options: "... (A) oak (B) ash".')],
    choices: Annotated[list[str] | None, Option("--choice", help="An option. Repeat it for each.")] = None,
    context: Annotated[str | None, Option(help="A passage that the question is about.")] = None,
    subject: Annotated[str | None, Option(help="For nodes whose weights depend on the subject.")] = None,
    task_id: Annotated[str | None, Option("--id", help="The task's id, which replayed models go by.")] = None,
    overrides: SetOption = None,
    store: StoreOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    trust: TrustOption = False,
) -> None:
    """Answer one question, and show who said what."""
    from agentgraph.runs.setup import open_team

    setup = open_team(team, overrides, trust)

    from agentgraph.cli.summary import preview
    from agentgraph.evaluation.money import dollars
    from agentgraph.runs.blocking import wait_for
    from agentgraph.runs.predict import Prediction, answer_one, estimate_prediction
    from agentgraph.tasks.kinds import LETTERS

    task = setup.pose(question, choices or (), context=context, subject=subject, id=task_id)
    preview(expected := estimate_prediction(setup, [task])[0], dry_run, as_json)
    if store is None:
        expected.refuse_excess()
    transcript = wait_for(answer_one(setup, task, store))
    said = Prediction.of(transcript)
    turns = [
        {
            "node": turn.message.sender,
            "round": turn.message.round,
            "heard": [message.sender for message in turn.inbox],
            "text": turn.message.text,
            "answer": turn.message.answer,
            "failure": turn.reply and turn.reply.failure,
            "cut_off": bool(turn.reply and turn.reply.cut_off),
            "called": [
                {"seat": call.seat, "model": call.model, "usd": call.usd}
                for call in (turn.reply.inner if turn.reply else ())
            ],
        }
        for turn in transcript.turns
    ]
    option = dict(zip(LETTERS, task.choices, strict=False)).get(said.answer or "")
    if as_json:
        cost = {"calls": transcript.calls, "tokens": transcript.tokens, "usd": transcript.usd}
        return show_json(
            {
                "answer": said.answer,
                "choice": option,
                "failure": said.failure,
                "finish_reason": "length" if said.cut_off else None,
                **cost,
                "turns": turns,
            }
        )
    for turn in transcript.turns:
        message, heard = turn.message, ", ".join(dict.fromkeys(message.sender for message in turn.inbox))
        when = f", round {message.round + 1}" if setup.team.rounds > 1 else ""
        show(f"{message.sender} ({message.role}{when}{heard and f', after {heard}'})")
        for call in turn.reply.inner if turn.reply else ():
            model = "" if call.model.startswith("tool:") else f" ({call.model})"
            show(f"  called {call.seat}{model}" + (f", {dollars(call.usd)}" if call.usd else ""))
        why = turn.reply and (turn.reply.error or turn.reply.failure)
        silence = f"(the call failed: {why})" if why else "(nothing)"
        show(indent(plain(message.text or silence), "  | ", lambda _: True))
    if said.answer is None:
        return show(
            "No answer: " + (f"a call failed ({said.failure})." if said.failure else "the team abstained.")
        )
    label = "Answer, cut off at max_tokens (length)" if said.cut_off else "Answer"
    return show(f"{label}: {said.answer}" + (f" ({option})" if option else ""))
