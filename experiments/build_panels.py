"""Builds the benchmarks' panels of recorded answers from their public sources, at pinned commits.

    python experiments/build_panels.py OUT [--only mmlu_pro gsm8k_panel market two_seats]

Downloads are kept in OUT/sources, so a second run fetches nothing. `panel_models.csv` names each panel's
models and their prices. README.md has the layout, and the sources' credits and licences.
"""

import ast
import io
import json
import pickle
import re
import zipfile
from argparse import ArgumentParser
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from urllib.error import URLError
from urllib.parse import quote
from urllib.request import urlopen

import numpy as np
import pandas as pd

from agentgraph.files import replacing
from agentgraph.llm.request import CHARACTERS_PER_TOKEN
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task

HOST = "https://raw.githubusercontent.com"
MMLU_PRO = "TIGER-AI-Lab/MMLU-Pro/f418b11"
ZERO_EVAL = "WildEval/ZeroEval/8c1485e"
AGENTOPT = "AgentOptimizer/agentopt/9e15569deaf8b0c5eca01dc0477a860a2bc57e86"
MODELS = pd.read_csv(Path(__file__).with_name("panel_models.csv"))
MARKET_SAMPLE = 3000  # of MMLU-Pro's questions
SEATS, SIDES = ("planner", "solver"), ("input", "output")

# These rules are not the library's, so that `extraction.py` can measure one against the other.
LETTER = re.compile(
    r"(?:[Aa]nswer is|Final Answer|closest (?:option|one) is)[\s:*`.]*\(?([A-J])\b(?!, ?[A-J]\b)"
)
FIELD = re.compile(r'"answer"\s*:\s*(?:"((?:[^"\\]|\\.)*)"|([^\n]*[^\s},]))')
NUMBER = re.compile(r"-?\d+(?:\.\d+)?")

Panel = tuple[pd.DataFrame, pd.DataFrame]
"""Tasks, and a row for each model's reply to each."""


def fetch(sources: Path, commit: str, path: str) -> bytes:
    if not (file := sources / commit / path).exists():
        try:
            with urlopen(url := f"{HOST}/{commit}/{quote(path)}", timeout=120) as response:
                content = response.read()
        except URLError as error:
            raise SystemExit(f"Could not fetch {url} ({error}). Try again, or save it as {file}.") from None
        with replacing(file) as draft:
            draft.write_bytes(content)
    return file.read_bytes()


def models(panel: str) -> pd.DataFrame:
    return MODELS[MODELS.panel == panel]


def letter(text: str) -> str | None:
    found = LETTER.search(text)
    return found and found[1]


def field(text: str) -> str | None:
    """The last `answer` of a reply in JSON, where models often leave line breaks and backslashes bare."""
    if not (found := FIELD.findall(text)):
        return None
    quoted, bare = found[-1]
    return (re.sub(r'\\(["\\])', r"\1", quoted) or bare).strip() or None


def number(text: str | None) -> str | None:
    """The first number, or in a calculation the first of its result."""
    found = NUMBER.search((text or "").rpartition("=")[2].replace(",", "").replace("$", ""))
    return found and f"{Decimal(found[0]).normalize():f}"


def literal(text: str | None) -> str | None:
    """A Python value in one spelling. Text that is none is a string that lost its quotes."""
    if text is None:
        return None
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        return repr(ast.literal_eval({"true": "True", "false": "False"}.get(text, text)))
    return repr(text)


def common(rows: pd.DataFrame, alike: list[str]) -> Panel:
    """The tasks that every model answered, and that all their files state alike. The sets were revised."""
    rows = rows.drop_duplicates(["model", "task_id"])
    stated = rows[["task_id", *alike]].astype(str).value_counts()
    rows = rows[rows.task_id.isin(stated[stated == rows.model.nunique()].index.get_level_values(0))]
    rows = rows.sort_values("task_id", kind="stable", ignore_index=True)
    tasks = rows.drop_duplicates("task_id", keep="last", ignore_index=True)
    tasks = tasks[["task_id", "subject", "question", "choices", "gold"]].rename(
        columns={"task_id": "id", "gold": "answer"}
    )
    return tasks, rows[["task_id", "model", "answer", "text"]]


@cache
def mmlu_pro(sources: Path) -> Panel:
    rows = []
    for model in models("mmlu-pro").model:
        name = f"eval_results/model_outputs_{model.replace('Llama-3.1', 'Llama-3_1')}_5shots.zip"
        archive = zipfile.ZipFile(io.BytesIO(fetch(sources, MMLU_PRO, name)))
        files = [file for file in archive.namelist() if file.endswith(".json") and "__MACOSX" not in file]
        for record in (record for file in files for record in json.loads(archive.read(file))):
            if not isinstance(record, dict):
                continue
            options = record["options"]
            text = record["model_outputs" if "model_outputs" in record else "generated_text"] or ""
            options = ast.literal_eval(options) if isinstance(options, str) else options
            rows.append(
                {
                    "task_id": f"mmlu-pro-{int(record['question_id']):05}",
                    "subject": record["category"],
                    "question": record["question"].strip(),
                    "choices": [option for option in options if option != "N/A"],
                    "gold": record["answer"],
                    **{"model": model, "text": text, "answer": letter(text)},
                }
            )
    return common(pd.DataFrame(rows), ["question", "choices", "gold"])


@cache
def zero_eval(sources: Path, panel: str) -> Panel:
    folder, read = {
        "gsm8k": ("gsm", number),
        "crux": ("crux", literal),
        "math": ("math-l5", lambda text: text),
    }[panel]
    rows = [
        {
            "task_id": f"{panel}-test-{int(str(record['id']).rpartition('#')[2]):04}",
            "subject": panel,
            "question": record["problem" if panel == "math" else "question"],
            "choices": [],
            "gold": read(record["answer"]),
            **{"model": model, "text": (text := record["output"][0] or ""), "answer": read(field(text))},
        }
        for model in models(panel).model
        for record in json.loads(fetch(sources, ZERO_EVAL, f"result_dirs/{folder}/{model}.json"))
    ]
    return common(pd.DataFrame(rows), ["question", "gold"])


def recorded(panel: str, tasks: pd.DataFrame, replies: pd.DataFrame) -> dict[str, pd.DataFrame]:
    right = replies.answer == replies.task_id.map(tasks.set_index("id").answer)
    scores = replies.assign(accuracy=right, no_answer=replies.answer.isna()).groupby("model")
    listed = models(panel)[["model", "tier"]].join(scores[["accuracy", "no_answer"]].mean().round(4), "model")
    return {"tasks.parquet": tasks, "responses.parquet": replies, "models.csv": listed}


def codes(gold: str, answers: pd.Series, formulas: bool) -> list[int]:
    """0 for a right answer and -1 for none. Wrong ones are numbered from 1, so that agreement shows."""
    task, distinct, found = Task("", answer=gold, kind="text"), [gold], []
    for answer in answers:
        if pd.isna(answer):
            found.append(-1)
            continue
        same = (
            n
            for n, one in enumerate(distinct)
            if one == answer or (formulas and kind_of(task).same(task, one, answer))
        )
        found.append(next(same, len(distinct)))
        if found[-1] == len(distinct):
            distinct.append(answer)
    return found


def market(sources: Path) -> dict[str, pd.DataFrame]:
    questions, answers = [], []
    for panel in ("gsm8k", "mmlu-pro", "crux", "math"):
        tasks, replies = mmlu_pro(sources) if panel == "mmlu-pro" else zero_eval(sources, panel)
        if panel == "mmlu-pro":
            tasks = tasks.sample(min(MARKET_SAMPLE, len(tasks)), random_state=0)
            tasks["question"] += "\n" + tasks.choices.map(" | ".join)
        by_task = replies.groupby("task_id")
        for place, task in enumerate(tasks.itertuples()):
            own, where = by_task.get_group(task.id), {"panel": panel, "task": place}
            questions.append(where | {"source_id": task.id, "question": task.question})
            coded = codes(task.answer, own.answer, formulas=panel == "math")
            answers += [
                where | {"model": model, "answer": code, "output_tokens": len(text) // CHARACTERS_PER_TOKEN}
                for model, code, text in zip(own.model, coded, own.text, strict=True)
            ]
    prices = MODELS[MODELS.panel != "two_seats"].drop(columns="tier")
    return {
        "tasks.parquet": pd.DataFrame(questions),
        "replies.parquet": pd.DataFrame(answers),
        "prices.csv": prices,
    }


class Records(pickle.Unpickler):
    """Reads AgentOpt's results as plain data. A pickle that names any other class is refused."""

    def find_class(self, module: str, name: str) -> type:
        if name != "SampleResult":
            raise pickle.UnpicklingError(f"The results name {module}.{name}, which is not loaded.")
        return SimpleNamespace


def two_seats(sources: Path) -> dict[str, pd.DataFrame]:
    """A run that is missing scores 0."""
    content = fetch(sources, AGENTOPT, "experiments/results/cache_db_results/hotpotqa_lookup.pkl")
    lookup, prices = Records(io.BytesIO(content)).load(), models("two_seats").set_index("model")[list(SIDES)]
    rows = []
    for task in range(len(lookup["datapoints"])):
        for planner in prices.index:
            runs = [
                lookup["table"][f"planner={planner} + solver={solver}"].get(task) for solver in prices.index
            ]
            totals = np.array(
                [
                    [sum(getattr(run, f"{side}_tokens").values()) if run else 0 for side in SIDES]
                    for run in runs
                ]
            )
            usd = np.array([run.cost if run else 0 for run in runs])
            planned = planner_tokens(totals, usd, prices.loc[planner].to_numpy(), prices.to_numpy())
            for solver, run, total in zip(prices.index, runs, totals, strict=True):
                tokens = [*planned, *(total - planned).clip(0)]
                rows.append([task, planner, solver, round(run.score, 4) if run else 0, *tokens])
    columns = ["task", *SEATS, "score", *(f"{seat}_{side}" for seat in SEATS for side in SIDES)]
    return {"runs.parquet": pd.DataFrame(rows, columns=columns), "prices.csv": prices.reset_index()}


def planner_tokens(totals: np.ndarray, usd: np.ndarray, own: np.ndarray, solvers: np.ndarray) -> np.ndarray:
    """The input and output tokens p of one plan, which S runs share. Each has totals t [S, 2] and a cost.

    Least squares on  cost − t·(the solver's prices) = p·(the planner's prices − the solver's).
    """
    if not (ran := totals.any(1)).any():
        return np.zeros(2, int)
    surplus = 1e6 * usd - (totals * solvers).sum(1)
    fitted = np.linalg.lstsq((own - solvers)[ran], surplus[ran], rcond=None)[0]
    return fitted.clip(0, totals[ran].min(0)).round().astype(int)


BUILDERS = {
    "mmlu_pro": lambda sources: recorded("mmlu-pro", *mmlu_pro(sources)),
    "gsm8k_panel": lambda sources: recorded("gsm8k", *zero_eval(sources, "gsm8k")),
    "market": market,
    "two_seats": two_seats,
}


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=BUILDERS, default=list(BUILDERS))
    options = parser.parse_args(arguments)
    for name in options.only:
        for file, table in BUILDERS[name](options.out / "sources").items():
            with replacing(path := options.out / name / file) as draft:
                (table.to_csv if path.suffix == ".csv" else table.to_parquet)(draft, index=False)
            print(f"{path}: {len(table):,} rows")


if __name__ == "__main__":
    main()
