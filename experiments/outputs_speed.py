"""Times `report`, `export` and `serve` on the starter project, and watches the server's memory.

    python experiments/outputs_speed.py

The starter's model is simulated and instant, so all the time is agentgraph's own. The baselines are
`--help` for a command, and `predict` on the same questions for the server. Needs Linux, for /proc.
"""

import argparse
import asyncio
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import aiohttp
from command_speed import COMMAND, cpu_and_memory

CLIENTS = 32


def cpu_seconds(*arguments: str) -> float:
    return cpu_and_memory([*COMMAND, *arguments])[0]


def server_use(pid: int) -> tuple[float, float]:
    """CPU seconds so far, and resident megabytes."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * resource.getpagesize() / 1e6


async def ask(url: str, numbers: range, feedback: bool) -> None:
    waiting = iter(numbers)

    async def client(session: aiohttp.ClientSession) -> None:
        for number in waiting:
            chat = {"messages": [{"role": "user", "content": f"What is {number} plus 2?"}]}
            reply = await (await session.post(f"{url}/chat/completions", json=chat)).json()
            if feedback:
                gold = {"id": reply["id"], "answer": number + 2}
                await (await session.post(f"{url}/feedback", json=gold)).read()

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))


def serve(requests: int, feedback: bool) -> None:
    arguments = ["serve", "team.yaml", "--port", "0", *(["--set", "decision=moef"] if feedback else [])]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            url = next(word for line in server.stderr for word in line.split() if "://" in word).rstrip(".")
            for numbers in (range(requests // 10), range(requests // 10, requests)):
                start, (before, _) = time.perf_counter(), server_use(server.pid)
                asyncio.run(ask(url, numbers, feedback))
                rate, (after, memory) = len(numbers) / (time.perf_counter() - start), server_use(server.pid)
                label = "serve with feedback" if feedback else "serve"
                print(
                    f"{label}, up to request {numbers.stop:,}: {rate:,.0f} a second, "
                    f"{1000 * (after - before) / len(numbers):.2f} ms of CPU each, {memory:.0f} MB"
                )
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    requests = parser.parse_args().requests
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        commands = ["--help", "list", "init", "train team.yaml --out run", "report run"]
        for command in [
            *commands,
            *(f"export run --format {name}" for name in ("json", "mermaid", "langgraph")),
        ]:
            print(f"{command}: {cpu_seconds(*command.split()):.2f} s of CPU")
        Path("many.csv").write_text("question\n" + "".join(f"What is {n} plus 2?\n" for n in range(requests)))
        seconds = cpu_seconds("predict", "team.yaml", "many.csv", "--out", "many.jsonl")
        print(f"predict, {requests:,} tasks: {1000 * seconds / requests:.2f} ms of CPU each")
        serve(requests, feedback=False)
        serve(requests, feedback=True)


if __name__ == "__main__":
    main()
