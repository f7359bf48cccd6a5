"""The panels' builder, on made-up files in the layouts of its sources."""

import io
import json
import pickle
import threading
import zipfile
from dataclasses import dataclass
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pandas as pd
import pytest

from agentgraph import plugins

SCRIPT = Path(__file__).parent.parent / "experiments" / "build_panels.py"


@dataclass
class SampleResult:
    score: float
    input_tokens: dict
    output_tokens: dict
    cost: float


def zipped(records):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("outputs.json", json.dumps(records))
        archive.writestr("__MACOSX/._outputs.json", b"\0")
    return buffer.getvalue()


def made_up(script):
    """The first model of each panel is right, the second gives no answer, and the rest share one error."""
    for place, model in enumerate(script.models("mmlu-pro").model):
        text = ["The answer is (B).", "The answer is (A, B).", "So the answer is A"][min(place, 2)]
        record = {
            "question_id": 7,
            "category": "law",
            "question": "Who?",
            "options": ["x", "y", "N/A"],
            "answer": "B",
        }
        record["generated_text" if place % 2 else "model_outputs"] = text
        revised = record | {"question_id": 8, "question": "Why?" if place else "How?"}
        name = f"model_outputs_{model.replace('Llama-3.1', 'Llama-3_1')}_5shots.zip"
        yield f"{script.MMLU_PRO}/eval_results/{name}", zipped([record, revised, "other"])
    cases = {
        "gsm8k": ("gsm", "gsm8k-main-test-#3", "# 1,200", '"2 * 600 = $1200.00"', "12"),
        "crux": ("crux", "crux-test-#3", "['a', 1]", '"[\\"a\\",1]"', '"a"'),
        "math": ("math-l5", 3, "-15", "-15", '"13"'),
    }
    for panel, (folder, id_, gold, right, wrong) in cases.items():
        for place, model in enumerate(script.models(panel).model):
            text = "Hm" if place == 1 else f'{{"reasoning": "a\nb",\n"answer": {wrong if place else right}}}'
            record = {
                "id": id_,
                "problem" if panel == "math" else "question": "What?",
                "answer": gold,
                "output": [text],
            }
            yield f"{script.ZERO_EVAL}/result_dirs/{folder}/{model}.json", json.dumps([record]).encode()
    table, seats = {}, list(script.models("two_seats").itertuples())
    for planner in seats:
        for solver in seats:
            cost = (
                2000 * planner.input + 40 * planner.output + 3000 * solver.input + 9 * solver.output
            ) / 1e6
            runs = {0: SampleResult(0.5, {"all": 5000}, {"all": 49}, cost)}
            table[f"planner={planner.model} + solver={solver.model}"] = {} if solver == seats[0] else runs
    path = f"{script.AGENTOPT}/experiments/results/cache_db_results/hotpotqa_lookup.pkl"
    yield path, pickle.dumps({"datapoints": [0], "table": table})


@pytest.fixture
def script(tmp_path, monkeypatch):
    script = plugins.load("script", str(SCRIPT))
    for path, content in made_up(script):
        (file := tmp_path / "host" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(script, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield script
        server.shutdown()


def test_every_panel_is_built(script, tmp_path):
    script.main([str(tmp_path)])
    tasks = pd.read_parquet(tmp_path / "mmlu_pro/tasks.parquet")
    assert (tasks.id.tolist(), list(tasks.choices[0])) == (["mmlu-pro-00007"], ["x", "y"])
    assert pd.read_parquet(tmp_path / "gsm8k_panel/tasks.parquet").answer.tolist() == ["1200"]
    for panel in ("mmlu_pro", "gsm8k_panel"):
        models = pd.read_csv(tmp_path / panel / "models.csv")
        assert models[["accuracy", "no_answer"]][:3].to_numpy().tolist() == [[1, 0], [0, 1], [0, 0]]
    answers = pd.read_parquet(tmp_path / "market/replies.parquet").groupby("panel").answer.agg(list)
    sizes = {"gsm8k": 20, "mmlu-pro": 22, "crux": 44, "math": 37}
    assert answers.to_dict() == {panel: [0, -1] + [1] * (size - 2) for panel, size in sizes.items()}
    runs = pd.read_parquet(tmp_path / "two_seats/runs.parquet").iloc[:, 3:]
    assert runs.value_counts().to_dict() == {(0.5, 2000, 40, 3000, 9): 72, (0, 2000, 40, 0, 0): 9}


def test_a_missing_file_and_a_pickle_of_code_are_refused(script, tmp_path):
    with pytest.raises(SystemExit, match="Could not fetch"):
        script.fetch(tmp_path, "nobody/nothing/0", "absent.json")
    with pytest.raises(pickle.UnpicklingError, match=r"builtins\.print"):
        script.Records(io.BytesIO(pickle.dumps(print))).load()
