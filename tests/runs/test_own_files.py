"""No command destroys a user's file, and no run folder holds a secret or hides a gap."""

import shutil
from pathlib import Path

import pytest

from agentgraph.runs.credentials import withhold

KEY = "q7Zp2Lx9Rt4Vb8Nc3Md6"
SECRETS = [
    f"API_KEY = '{KEY}'",
    f"api_key: str | None = '{KEY}'",
    f"TOKEN = (\n    '{KEY}'\n)",
    f"key = os.environ.get('SEARCH_KEY', '{KEY}')",
    f"headers = {{'X-Api-Key': '{KEY}'}}",
    f"headers = {{'Authorization': 'Bearer {KEY}'}}",
    f"URL = 'https://example.com/find?q=1&api_key={KEY}'",
    f"DB = 'postgres://me:{KEY}@example.com/db'",
    f"client = Client('sk-proj-{KEY}')",
    f"client = Client('{KEY}{KEY}')",
    f"# the old one was hf_{KEY}",
    f"connect(password='{KEY[:6]}')",
]
HARMLESS = [
    "SORT_KEY = 'customer_account_id'",
    "CACHE_KEY = 'quarterly-revenue-2024-q3'",
    "api_key = os.environ['OPENAI_API_KEY']",
    "api_key = load_key_from_v2_vault_2024x01",
    "client = OpenAI(api_key='not-needed')",
    "headers = {'Authorization': f'Bearer {token}'}",
    "PASSWORD = 'DB_PASSWORD'",
    "eos_token = '<|endoftext|>'",
    "MODEL = 'meta-llama/Meta-Llama-3.1-70B-Instruct'",
    "NAME = 'risk-assessment-framework-for-banks'",
    "REVISION = '7bcac572ce56db69c1ea7c8af255c5d7c9672fc2'",
]


@pytest.mark.parametrize("line", SECRETS)
def test_a_secret_is_withheld(line):
    assert KEY[:6].encode() not in withhold(line.encode(), code=True)


@pytest.mark.parametrize("line", HARMLESS)
def test_a_name_is_not_taken_for_one(line):
    assert withhold(line.encode(), code=True) == line.encode()


def with_function(project, first_line=""):
    Path("tools.py").write_text(f"{first_line}\ndef guess(task, inbox): return 'The answer is (B).'\n")
    team = [{"name": "fn", "function": "tools.py:guess"}, {"name": "ada", "model": "poor"}]
    project.save(team=team, tasks={"train": "train.jsonl", "holdout": 0})
    return project.train("train.budget.calls=10")


def test_a_run_without_its_secret_works_at_home_and_explains_itself_elsewhere(project, tmp_path):
    assert "tools.py spells out a secret on line 1" in with_function(project, SECRETS[0]).out
    assert not any(KEY.encode() in file.read_bytes() for file in Path("run").rglob("*") if file.is_file())
    project("predict", "run", "test.jsonl")
    moved = shutil.move("run", tmp_path / "moved")
    assert "line 1: a secret was left out" in project("predict", moved, "test.jsonl", status=2).err


def test_a_data_file_that_stays_behind_is_named(project):
    assert "tools.py names test.jsonl" in with_function(project, "DATA = 'test.jsonl'").out


def test_a_run_tells_of_an_edit_that_it_does_not_use(project, caplog):
    with_function(project)
    project("predict", "run", "test.jsonl")
    assert not caplog.text
    Path("tools.py").write_text("def guess(task, inbox): return 'C'")
    project("predict", "run", "test.jsonl")
    assert "tools.py has changed" in caplog.text


@pytest.mark.parametrize("params", [{"user": f"sk-{KEY}"}, {"extra": [{"x-key": KEY}]}])
def test_a_secret_in_the_config_is_refused_before_any_call(project, endpoint, params):
    server = project.use(endpoint(project.serve), params=params)
    error = project.train(status=2).err
    assert "params" in error and KEY not in error
    assert not server.requests and not Path("run").exists()


def test_each_command_replaces_its_own_output_and_no_other_file(project):
    project.train("train.budget.calls=10", "tasks.holdout=0")
    Path("t.csv").write_text("y,a,b\n1,1,2\n2,2,4\n3,3,5\n")
    project.tasks("few.jsonl", range(80, 83))
    gate = "gate t.csv --target y"
    commands = {
        "predict run few.jsonl --out": ["answers"],
        "select team.yaml --out": ["ranking"],
        "trial run few.jsonl --faulty 0 --out": ["trial"],
        "report run --out": ["page"],
        "export run --out": ["g.json", "g.graphml", "g.mmd", "g.svg", "g.py"],
        f"{gate} --out": ["gated"],
        f"{gate} --save": ["gate"],
        f"{gate} --plot": ["plot.png", "plot.svg", "plot.pdf"],
    }
    for command, outputs in commands.items():
        for out in outputs * 2:
            project(*command.split(), out)
    Path("edited.py").write_text(Path("g.py").read_text().replace("open_graph", "mine"))
    Path("gold.jsonl").write_text('{"id": "q1", "answer": "A", "checked_by": "me"}\n')
    Path("mine.svg").write_text("<svg></svg>")
    theirs = ["train.jsonl", "team.yaml", "replies.csv", "edited.py", "gold.jsonl", "mine.svg"]
    for command in commands:
        for out in theirs + [outs[-1] for other, outs in commands.items() if other != command]:
            before = Path(out).read_bytes()
            project(*command.split(), out, status=2)
            assert Path(out).read_bytes() == before
