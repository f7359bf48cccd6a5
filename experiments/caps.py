"""Whether `max_per_task` holds on new tasks, and whether reported dollars match a server's bill.

    python experiments/caps.py --seeds 5

The command line trains on 200 tasks and evaluates on 200 others. A loopback server simulates the models,
with known skill, log-normal delays and prices, and a third of each prompt billed as cached.
"""

import asyncio
import json
import random
import re
import sys
from argparse import ArgumentParser
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from aiohttp import web

# Skill, median seconds, and dollars per million input tokens. Output costs four times as much.
MODELS = {
    "tiny": (0.62, 0.10, 0.1),
    "small": (0.70, 0.15, 0.2),
    "medium": (0.76, 0.30, 0.6),
    "large": (0.85, 0.55, 2.0),
    "huge": (0.95, 1.20, 8.0),
}
TEAMS = {
    "members": {"team": [{"name": name, "model": name} for name in MODELS]},
    "two seats": {
        "team": [{"name": name, "model": list(MODELS)} for name in ("draft", "final")],
        "edges": {"require": ["draft -> final"], "forbid": ["draft -> decision"]},
    },
}


class Server:
    def __init__(self, seed: int) -> None:
        self.seed, self.bill = seed, 0.0

    async def chat(self, request: web.Request) -> web.Response:
        body = await request.json()
        (skill, delay, price), prompt = MODELS[body["model"]], body["messages"][-1]["content"]
        number = int(re.search(r"riddle (\d+)", prompt)[1])
        draw = random.Random(f"{self.seed} {body['model']} {number}")
        heard = re.findall(r"answer is (\d+)", prompt)
        answer = number if draw.random() < skill else heard[-1] if heard else number + draw.randint(1, 4)
        await asyncio.sleep(delay * draw.lognormvariate(0, 0.3))
        read, written = len(str(body["messages"])) // 4, draw.randint(20, 200)
        self.bill += price * (read - 0.9 * (read // 3) + 4 * written) / 1e6
        usage = {"prompt_tokens": read, "completion_tokens": written}
        usage["prompt_tokens_details"] = {"cached_tokens": read // 3}
        message = {"role": "assistant", "content": f"The answer is {answer}."}
        return web.json_response({"choices": [{"finish_reason": "stop", "message": message}], "usage": usage})


async def command(folder: str, *words: str) -> dict:
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "agentgraph", *words, "--json", cwd=folder, **pipes
    )
    out, err = await process.communicate()
    if process.returncode:
        raise SystemExit(err.decode())
    return json.loads(out)


async def measure(team: str, seconds: float, seed: int, folder: str) -> None:
    server, app = Server(seed), web.Application()
    app.router.add_post("/chat/completions", server.chat)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    served = {"provider": "openai", "base_url": f"http://127.0.0.1:{runner.addresses[0][1]}"}
    served["max_concurrency"] = 16  # a burst would add this machine's own delay to the server's
    config = TEAMS[team] | {
        "seed": seed,
        "models": {
            name: served | {"name": name, "price": {"input": usd, "output": 4 * usd, "cached": usd / 10}}
            for name, (_, _, usd) in MODELS.items()
        },
        "tasks": {"train": "old.csv", "holdout": 0},
        "train": {"select": "random"},
        "evaluate": {"baselines": []},
        "max_per_task": {"seconds": seconds},
    }
    Path(folder, "team.yaml").write_text(yaml.safe_dump(config))
    for name, start in (("old", 0), ("new", 200)):
        rows = "".join(f"What is riddle {n}?,{n}\n" for n in range(start, start + 200))
        Path(folder, f"{name}.csv").write_text(f"question,answer\n{rows}")
    try:
        trained = await command(folder, "train", "team.yaml", "--out", "run")
        training = sum(phase["usd"] for phase in trained["ledger"].values()) / server.bill
        server.bill = 0
        row = (await command(folder, "eval", "run", "new.csv"))["rows"][0]
    finally:
        await runner.cleanup()
    print(
        f"{team}, cap {seconds} s, seed {seed}: p95 {row['seconds']['p95']:.2f} s "
        f"(expected {trained['findings']['chosen']['seconds']:.2f}), accuracy {row['accuracy']:.1%}, "
        f"dollars over the bill {training:.4f} in training and {200 * row['usd'] / server.bill:.4f} in eval",
        flush=True,
    )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--caps", type=float, nargs="+", default=[0.6, 1.2])
    options = parser.parse_args()
    for seed, team, cap in product(range(options.first, options.first + options.seeds), TEAMS, options.caps):
        with TemporaryDirectory() as folder:
            asyncio.run(measure(team, cap, seed, folder))
