import csv
import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from agentgraph.cli.app import build
from agentgraph.ensemble.moef import MoEF
from agentgraph.errors import InputError

NUMBERS = "y,a,b\n10,10.5,14\n11,,15\n,12.5,16\n13,13.5,17\n"
FORECASTS = "question_id,model,probability,outcome\n1,a,0.9,1\n1,b,0.6,1\n2,a,0.2,0\n2,b,0.5,0\n"
CHOICES = (
    "id,question,A,B,C,answer\n01,One?,red,None,blue,B\n02,Two?,red,None,blue,\n03,Three?,red,None,blue,\n"
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Writes each keyword as NAME.csv, runs the command, and returns its JSON."""
    monkeypatch.chdir(tmp_path)

    def run(command, **files):
        for name, text in files.items():
            Path(f"{name}.csv").write_text(text)
        result = CliRunner().invoke(build(), [*command.split(), "--json"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


@pytest.fixture
def gate(run):
    def gate(table, options=""):
        report = run(f"gate t.csv --target y --out out.csv {options}", t=table)
        with Path("out.csv").open(newline="") as file:
            return report, list(csv.DictReader(file))

    return gate


@pytest.fixture
def ensemble(run):
    def ensemble(tasks, responses, options="--method vote"):
        run(
            f"ensemble t.csv r.csv --out out.jsonl {options}", t=tasks, r=f"task_id,model,answer\n{responses}"
        )
        return {
            row["id"]: row["answer"] for row in map(json.loads, Path("out.jsonl").read_text().splitlines())
        }

    return ensemble


def column(rows, name="prediction"):
    return [row[name] for row in rows]


def prefixed(table, *cells):
    return "".join(f"{cell},{line}\n" for cell, line in zip(cells, table.splitlines(), strict=True))


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (NUMBERS, ""),
        (NUMBERS.replace(",,", ",NA,").upper(), ""),
        ("Load by region\n\n" + NUMBERS.replace(",", ";").replace(".", ","), ""),
        (prefixed(NUMBERS, "Step", 0, 1, 2, 3), ""),
        (prefixed(NUMBERS, "year", 2020, 2021, 2022, 2023), ""),
        (prefixed(NUMBERS, "when", "1 Jan 2024", "2 Jan 2024", "3 Jan 2024", "4 Jan 2024"), ""),
        (prefixed(NUMBERS, "when", "01.02.2024", "02.02.2024", "03.02.2024", "04.02.2024"), ""),
        (prefixed(NUMBERS, "site,heat", "x,3", "x,9", "x,4", "x,1"), "--ignore Site,heat"),
    ],
)
def test_gate_reads_numbers_as_people_save_them(gate, table, options):
    report, rows = gate(table, options)
    expected = MoEF(2).run([[10.5, 14], [None, 15], [12.5, 16], [13.5, 17]], [10, 11, None, 13]).predictions
    assert list(map(float, column(rows))) == expected
    assert report["scored"] == 3 and report["score"] == pytest.approx(
        np.sqrt(np.mean(np.subtract(expected, [10, 11, 0, 13])[[0, 1, 3]] ** 2))
    )


@pytest.mark.parametrize(
    "table", ["1,0.9,0.5\n0,0.2,0.6", "Yes,90%,50%\nno,20%,60%", "true,90,50\nFALSE,20,60"]
)
def test_gate_reads_probabilities(gate, table):
    report, rows = gate(f"y,a,b\n{table}")
    assert report["kind"] == "probability"
    assert (
        list(map(float, column(rows)))
        == MoEF(2, "probability").run([[0.9, 0.5], [0.2, 0.6]], [1, 0]).predictions
    )


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("UP,Up,Up,down\ndown,down.,down,Up", ["Up", "down"]),
        ("1,1,1.0,0\n2,2,2,1\n0,0,0,2", ["1", "2", "0"]),
        ("yes,1,1,0\nno,0,0,1", ["1", "0"]),
        ("up,NA,NA,up\nup,NA,NA,NA", ["up", ""]),
        ("None,None,None,High\nHigh,High,High,High", ["None", "High"]),
        ("=1+1,=1+1,=1+1,-1\n-1,-1,-1,@x", ["'=1+1", "-1"]),
    ],
)
def test_gate_reads_labels_and_writes_them_as_text(gate, table, expected):
    report, rows = gate(f"y,a,b,c\n{table}")
    assert report["kind"] == "label" and column(rows) == expected


def test_gate_output_keeps_other_columns_inert_and_apart(gate):
    _, rows = gate(
        prefixed(NUMBERS, "prediction,=h", "a,+A1", "b,-5", "c,@x", "d,e"), "--ignore prediction,=h"
    )
    assert column(rows, "'=h") == ["'+A1", "-5", "'@x", "e"] and column(rows, "input_prediction") == list(
        "abcd"
    )


def test_gate_resumes_on_new_rows_only(gate):
    lines = [f"{n + 0.5},{n + 0.25},{n + 3}\n" for n in range(12)]
    _, whole = gate("y,a,b\n" + "".join(lines))
    gate("y,a,b\n" + "".join(lines[:6]), "--save gate.json")
    swapped = "y,b,a\n" + "".join(f"{n + 0.5},{n + 3},{n + 0.25}\n" for n in range(6, 12))
    assert gate(swapped, "--resume gate.json")[1] == whole[6:]
    assert set(gate("y,a,new\n1,2,3", "--resume gate.json")[0]["weights"]) == {"a", "b", "new"}
    with pytest.raises(InputError, match="has seen"):
        gate("y,a,b\n" + "".join(lines), "--resume gate.json")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (prefixed(NUMBERS, "site", *"wxyz"), "", "'site' holds text.*--ignore"),
        (NUMBERS.replace("15", "fifteen"), "", "line 3: 'fifteen'"),
        (NUMBERS, "--ignore a,b", "no expert columns"),
        (NUMBERS, "--ignore c", "no column 'c'"),
        (NUMBERS, "--out t.csv", "destroy"),
        (NUMBERS, "--alpha 0.5", "--variant paper"),
        (NUMBERS, "--resume t.json", "does not exist"),
        (NUMBERS, "--plot weights.doc", ".png"),
        ("y,a,b\n1,0.9,55\n0,0.2,60\n", "--kind probability", "line 2: '55'"),
        ("y,a,b\nNA,up,up\nup,NA,up\n", "", "--na label or --na missing"),
        ("y,a,b\n" + "Rise,up,down\n" * 10, "", "no expert ever gives"),
    ],
)
def test_gate_names_the_cause(gate, table, options, message):
    with pytest.raises(InputError, match=message):
        gate(table, options)


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("B", "C", ""),
        (" b", "(c)", ""),
        ("None", "Blue", ""),
        ("So the answer is (B).", "C) blue", ""),
        ("2", "3", ""),
        ("1", "2", "--set tasks.index_base=0"),
    ],
)
def test_ensemble_reads_an_option_however_it_is_named(ensemble, first, second, options):
    responses = f"01,a,{first}\n02,a,{first}\n02,b,NA\n03,a,{second}\n03,b,\n"
    assert ensemble(CHOICES, responses, f"--method vote {options}") == {"02": "B", "03": "C"}


def test_ensemble_compares_numbers_by_value(ensemble):
    tasks, doubtful = "id,question,answer\n1,Sum?,7\n2,Cost?,\n", '2,a,"1,200"\n'
    with pytest.raises(InputError, match=r"could be 1200 or 1\.2"):
        ensemble(tasks, doubtful)
    assert ensemble(tasks, doubtful, "--method vote --set tasks.decimal=comma") == {"2": "1.2"}
    responses = '1,a,7\n2,a,"1,200.50"\n2,b,1200.5\n2,c,3\n3,a,no idea\n'
    assert ensemble("id,question,answer\n1,Sum?,7\n2,Cost?,\n3,Why?,\n", responses) == {
        "2": "1200.5",
        "3": None,
    }


@pytest.mark.parametrize("method", ["dfpe", "stack", "stack --set max_models=1"])
def test_ensemble_learns_whom_to_trust(ensemble, method):
    tasks = "id,question,A,B,subject,answer\n" + "".join(
        f"{n},Q{n}?,x,y,$s_$,{'A' * (n < 20)}\n" for n in range(22)
    )
    responses = "".join(f"{n},good,A\n{n},bad,B\n{n},worse,B\n" for n in range(22))
    assert ensemble(tasks, responses, f"--method {method} --plot who.svg") == {"20": "A", "21": "A"}
    assert "$s_$" in Path("who.svg").read_text()


@pytest.mark.parametrize(
    ("responses", "options", "message"),
    [
        ("1,a,B\n2,a,B\n", "", "no task has the id '1'"),
        ("01,a,B\n02,a,B\n02,A,C\n", "", "again, differently"),
        ("01,a,1\n02,a,2\n", "", "from 0 or from 1"),
        ("01,a,cat\n02,a,dog\n", "", "line 2: 'cat' is no answer"),
        ("02,a,B\n", "", "needs tasks that have an answer"),
        ("01,,B\n", "", "line 2 has no 'model'"),
        ("01,a,B\n", "--set max_model=2", "Did you mean 'max_models'"),
    ],
)
def test_ensemble_names_the_cause(ensemble, responses, options, message):
    with pytest.raises(InputError, match=message):
        ensemble(CHOICES, responses, options)


@pytest.mark.parametrize(
    "table",
    [
        FORECASTS,
        "Question ID;Model;Probability;Outcome\n1;a;0,9;yes\n1;b;0,6;\n2;a;0,2;No\n2;b;0,5;no\n3;a;0,5;\n",
        "question_id,model,probability,outcome\n1,a,90,1\n1,b,60,1\n2,a,20,0\n2,b,50,0\n",
        "question_id,model,probability,outcome\n1,a,90%,1\n1,b,60%,1\n2,a,20%,0\n2,b,50%,0\n",
        "sample,question_id,model,probability,outcome\n"
        "0,1,a,0.85,1\n1,1,a,0.95,1\n1,1,a,0.95,1\n0,1,b,0.6,1\n0,2,a,0.2,0\n0,2,b,0.5,0\n",
    ],
)
def test_crowd_reads_forecasts_as_people_save_them(run, table):
    report = run("crowd f.csv --budget 2 --cap 2", f=table)
    alone = 100 + 50 * np.log2([0.9 * 0.8, 0.6 * 0.5])
    assert (report["teams"], report["best"], report["score"]) == (3, {"a": 2}, pytest.approx(alone[0]))
    assert report["replaceability"] == pytest.approx({"a": alone[0] - alone[1], "b": 0})


def test_crowd_keeps_to_a_price_and_gives_no_seat_to_a_model_that_rarely_forecasts(run):
    report = run("crowd f.csv --price a=3 --price b=1 --max-price 2", f=FORECASTS)
    assert (report["best"], report["price"]) == ({"b": 1}, 1)
    assert list(run("crowd f.csv", f=FORECASTS + "3,a,0.9,1\n3,b,0.1,1\n3,c,1,1\n")["solo"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (FORECASTS.replace("0.6", "60"), "", "line 3: '60'"),
        (FORECASTS.replace("0.6,1", "0.6,0"), "", "two outcomes"),
        (FORECASTS.replace("0.6,1", "0.6,maybe"), "", "line 3: 'maybe'"),
        (prefixed(FORECASTS + "1,a,0.1,1\n", "sample", *"00000"), "", "line 6 repeats"),
        (FORECASTS, "--budget 7", "cannot fill 7 seats"),
        (FORECASTS, "--price a=1 --max-price 2", "'b' has no price"),
    ],
)
def test_crowd_names_the_cause(run, table, options, message):
    with pytest.raises(InputError, match=message):
        run(f"crowd f.csv {options}", f=table)


@pytest.mark.parametrize(
    ("command", "table", "said"),
    [
        ("gate t.csv --target y", NUMBERS.replace("a", "$a_$"), "equal weights"),
        ("crowd t.csv", FORECASTS + "1,$a_$,0.5,1\n2,$a_$,0.5,0\n", "The best of 12 teams"),
    ],
)
def test_summaries_and_plots_show_names_as_written(tmp_path, monkeypatch, command, table, said):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(table)
    result = CliRunner().invoke(build(), [*command.split(), "--plot", "plot.svg"], catch_exceptions=False)
    assert said in result.stdout and "$a_$" in result.stdout and "$a_$" in Path("plot.svg").read_text()


@pytest.mark.parametrize("rule", ["-,-,-", "-,,-", "---,---,---", "—,—,—"])
def test_a_row_of_dashes_under_the_header_is_no_step(gate, rule):
    assert gate(NUMBERS.replace("\n", f"\n{rule}\n", 1)) == gate(NUMBERS)
