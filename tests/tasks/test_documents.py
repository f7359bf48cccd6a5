import pytest

from agentgraph.errors import InputError
from agentgraph.tasks.documents import MAX_BYTES, parse_yaml, read_yaml

LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(9))


def test_values_mean_what_they_look_like():
    text = "[no, y, On, 1e-3, 007, 12:30, 2024-01-02, 20_000, -2, .5, True, null, =]"
    assert parse_yaml(text, "x") == [
        "no", "y", "On", 0.001, "007", "12:30", "2024-01-02", 20000, -2, 0.5, True, None, "=",
    ]  # fmt: skip


def test_anchors_and_merges():
    assert parse_yaml("a: &m {p: 1, q: 2}\nb: {<<: *m, q: 3}", "x")["b"] == {"p": 1, "q": 3}


def test_json_indented_with_tabs_is_read():
    assert parse_yaml('{\n\t"prompt": "\\ud83d\\ude00"\n}', "x") == {"prompt": "😀"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is already set on line 1"),
        ("a: 1\nprompt: Say: hello", "line 2: .*quotes"),
        ("a:\n\tb: 1", "line 2: .*tabs"),
        ("```yaml\na: 1\n```", "code fence"),
        ("a\xa0: 1", "no-break space"),
        ("a:\xa01\nb: 2", "no-break space"),
        ("a: {{name}}", "plain text"),
        ("a: &a [*a]", "alias"),
        (LAUGHS, "100,000 values"),
        ("[" * 5000, "32 levels"),
        ("a: !!python/name:os.getcwd", "line 1"),
        ("a: !!int x", "not valid YAML"),
        ("a: \0", "not valid YAML"),
        ("#" * (MAX_BYTES + 1), "limit of 1 MB"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_mistakes_name_the_file_and_cause(tmp_path, text, message):
    (tmp_path / "team.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"team.yaml.*{message}"):
        read_yaml(tmp_path / "team.yaml")
