import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from agentgraph.errors import InputError
from agentgraph.tasks import numerals, rows
from agentgraph.tasks.tables import read_table

CLEAN = 'model,price\nNone,1234.5\n007,-0.25\n"a, b",\n'
RECORDS = [{"model": "None", "price": 1234.5}, {"model": "007", "price": -0.25}, {"model": "a, b"}]


def table(tmp_path, text, name="t.csv", expected=("model", "price")):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    return read_table(tmp_path / name, expected)


def assert_clean(found):
    assert found.labels("model") == ["None", "007", "a, b"]
    np.testing.assert_array_equal(found.numbers("price"), [1234.5, -0.25, np.nan])


@pytest.mark.parametrize("expected", [("model", "price"), ()])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("price\n", "price\n---,-\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        f"Prices in March\n\n{CLEAN},\n  \n",
        f"```csv\n{CLEAN}```\n",
        'Model , PRICE \nNone, "1,234.50"\n007, (0.25)\n"a, b", n/a\n',
        "sep=;\nmodel;price;\nNone;1.234,5;\n007;−0,25;\na, b;;\n",
        "price\tmodel\n1\xa0234,5 €\tNone\n-25%\t007\nNA\ta, b\n",
        ',model,price\n0,None,1.2345e3\n1,007,0.25-\n2,"a, b"\n',
    ],
)
def test_text_as_people_save_it(tmp_path, text, expected):
    assert_clean(table(tmp_path, text, expected=expected))


def test_every_file_type(tmp_path):
    pd.DataFrame(RECORDS, index=[5, 9, 2]).to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.CSV.gz").write_bytes(gzip.compress(CLEAN.encode()))
    (tmp_path / "t.json").write_text(json.dumps({"version": 1, "data": RECORDS}))
    for name in ("t.jsonl", "lines.json"):
        (tmp_path / name).write_text("\n\n".join(map(json.dumps, RECORDS)))
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Title"], [], [None, "Model", "Price"], *([None, *record.values()] for record in RECORDS)):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    for path in tmp_path.iterdir():
        found = read_table(path, ["model"])
        assert_clean(found)
        assert len(found.columns) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('model,price\na,"1,234"\nb,950\n', "line 2: '1,234' could be 1234 or 1.234"),
        ("model;price\na;1.234\n", "could be 1.234 or 1234"),
        ("model;price\na;1.5\nb;2,5\n", "line 2 has '1.5' but .*line 3 has '2,5'"),
        ('model,price\n"a\nb",1\nc,about 3\n', "line 4: 'about 3'"),
        ("model,price\na,inf\n", "line 2: 'inf'"),
        ("model,price\na,1,5\n", "line 2: '5' is beyond"),
        ('model,price\n"a,1\nb,2\n', "line 2 has a stray or unclosed quote"),
        ("model,price\na,1\nb,2\nTotal,3\n", "line 4 is a row of totals"),
        ("model,price,price\na,1,2\n", "two columns are named 'price'"),
        ("model,cost\na,1\n", "no column 'price'.*'model', 'cost'"),
        ("model,price\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, text).numbers("price")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "café".encode("cp1252"), "UTF-8"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cannot be read"),
        ("t.xlsx", b"", "not a workbook"),
        ("t.parquet", b"junk", "Parquet"),
        ("t.jsonl", b'{"a": 1}\n{"a": 2,}', "line 2 is not valid JSON"),
        ("t.json", b"[1]", "record 1: expected an object"),
        ("t.json", b"[" * 100_000, "nested too deeply"),
        ("t.csv.gz", gzip.compress(b"x" * (rows.MAX_LINE + 2), 1), "line 1 is over the limit of 16 MB"),
        ("t.doc", b"", "unknown file type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name)


def test_labels_fold_to_their_commonest_spelling(tmp_path):
    found = table(tmp_path, "move,n\nup.,1\nUp,2\n Up ,3\nＵＰ,4\nUp,5\n,6\n", expected=())
    assert found.labels("move", fold=True) == ["Up"] * 5 + [None]
    assert (found.is_numeric("move"), found.is_numeric("n")) == (False, True)


@settings(derandomize=True, deadline=None)
@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_in_any_locale(value, marks):
    assert numerals.parse(f"{value:,}".translate(str.maketrans(",.", marks)), marks[1]) == value
