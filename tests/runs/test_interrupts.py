"""The command in a process of its own."""

import asyncio
import signal
import subprocess
import sys
from pathlib import Path

import pytest

HEAVY = {"torch", "sklearn", "scipy", "pandas", "transformers", "matplotlib", "networkx"}
CONCURRENCY = 2


def start(*arguments, python=()):
    command = [sys.executable, *python, "-m", "agentgraph", *arguments]
    listen = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731 (background jobs ignore it)
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=listen
    )


@pytest.mark.parametrize(("how", "after"), [(signal.SIGINT, 30), (signal.SIGKILL, 30), (signal.SIGKILL, 80)])
def test_an_interrupted_training_resumes_to_the_same_result(project, endpoint, how, after):
    clean = project.use(endpoint(project.serve))
    project.train(out="clean")
    stopped = False

    async def reply(body):
        nonlocal stopped
        if server.calls >= after and not stopped:
            stopped = True
            process.send_signal(how)
        await asyncio.sleep(0.05 if stopped and process.poll() is None else 0)
        return project.serve(body)

    server = project.use(endpoint(reply), max_concurrency=CONCURRENCY)
    process = start("train", "team.yaml", "--out", "run")
    _, said = process.communicate(timeout=300)
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    assert "Traceback" not in said and (how == signal.SIGKILL or "same command" in said)
    project.train()
    assert project.results("run") == project.results("clean")
    in_flight = 0 if how == signal.SIGINT else 3 * CONCURRENCY
    assert clean.calls <= server.calls <= clean.calls + in_flight
    assert not Path("run/.draft").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "light"),
    [
        (["--help"], 0, {"numpy", "aiohttp"}),
        (
            ["train", "team.yaml", "--out=x", "--set=round=2"],
            2,
            {"numpy", "aiohttp", "rich.console"},
        ),
        (["predict", "run", "test.jsonl"], 0, set()),
    ],
)
def test_light_commands_import_nothing_heavy(project, arguments, status, light):
    if "run" in arguments:
        project.train()
    process = start(*arguments, python=["-X", "importtime"])
    _, log = process.communicate(timeout=300)
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert process.returncode == status and "agentgraph.cli.app" in imported
    assert not imported & (HEAVY | light)
