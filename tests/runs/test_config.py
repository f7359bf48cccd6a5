from pathlib import Path

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph.config.overrides import override, parse_overrides
from agentgraph.config.schema import Config
from agentgraph.config.source import Source, experiments
from agentgraph.errors import InputError
from agentgraph.runs.setup import open_team

CLEAN = """\
models:
  mini: {provider: openai, name: gpt-4o-mini}
  gpt-4.1: {provider: openai, name: gpt-4.1}
team:
  - {name: ada, role: solver, model: mini}
  - {name: bo, role: critic, model: gpt-4.1}
"""


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, overrides=None):
        Path("team.yaml").write_text(text)
        return open_team("team.yaml", overrides)

    return write


def test_only_models_and_team_are_required(written):
    setup = written(CLEAN)
    assert str(setup.topology) == "ada -> bo, ada -> decision, bo -> decision"
    assert setup.incumbent is None
    assert (setup.limit().calls, setup.limit(capped=False)) == (20_000, None)
    assert (setup.config.train.method, setup.config.train.budget.calls) == ("planner", 600)


@pytest.mark.parametrize(
    ("line", "edges"),
    [
        ("topology: complete", "ada -> bo, ada -> decision, bo -> decision"),
        ("topology: None", "ada -> decision, bo -> decision"),
        ("topology: [bo -> ada]", "ada -> decision, bo -> ada"),
        ("topology: bo -> ada, bo -> decision", "bo -> ada, bo -> decision"),
        ("topology: [[bo, ada], [ada, decision]]", "ada -> decision, bo -> ada"),
        (
            "topology: none\nedges: {require: [ada -> bo], forbid: [ada -> decision]}",
            "ada -> bo, bo -> decision",
        ),
    ],
)
def test_a_topology_that_is_set_is_the_incumbent(written, line, edges):
    assert str(written(CLEAN + line).incumbent) == edges


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CLEAN + "round: 2", "line 7, round: Unknown key 'round'. Did you mean 'rounds'?"),
        (
            CLEAN + "train:\n  budget:\n    call: 3",
            "line 9, train.budget.call: Unknown key 'call'. Did you mean 'calls'?",
        ),
        (
            CLEAN.replace("role: critic", "rol: critic"),
            "line 6, team.1.rol: Unknown key 'rol'. Did you mean 'role'?",
        ),
        (
            CLEAN.replace("model: mini", "model: mimi"),
            "line 5, team.0.model: Unknown model 'mimi'. Did you mean 'mini'?",
        ),
        (CLEAN.replace(", model: mini", ""), "line 5, team.0.model: This key is required"),
        (
            CLEAN.replace("critic", "critik"),
            "line 6, team.1.role: Unknown role 'critik'. Did you mean 'critic'?",
        ),
        (CLEAN.replace("critic", "roles/x.yaml"), "roles/x.yaml does not exist"),
        (CLEAN.replace("name: bo", "name: ada"), "line 6, team.1.name: The name 'ada' is taken"),
        (
            CLEAN.replace("openai, name: gpt-4o", "opnai, name: gpt-4o"),
            "line 2, models.mini: Unknown provider",
        ),
        (CLEAN + "  - ada", "line 7, team.2: Write this as `key: value`"),
        (CLEAN + "  - {name: f, function: tools.py:find}", "line 7, team.2.function: The function file"),
        (
            CLEAN + "  - {name: n, kind: dfpe, gama: 1}",
            "line 7, team.2.gama: Unknown key for dfpe: 'gama'. Did you mean",
        ),
        (CLEAN + "  - {name: n, kind: dfpe, gamma: -1}", "line 7, team.2.gamma: Input should be greater"),
        (CLEAN + "decision: {kind: judge}", "line 7, decision.model: This key is required"),
        (CLEAN + "decision: {kind: judge, model: big}", "line 7, decision.model: Unknown model 'big'"),
        (CLEAN + "decision: {kind: agent, name: cy}", "line 7, decision: Unknown answering member"),
        (CLEAN + "decision: vot", "line 7, decision: Unknown node 'vot'. Did you mean 'vote'?"),
        (CLEAN + "topology: ring", "line 7, topology: Unknown topology 'ring'"),
        (CLEAN + "topology:\n- ada -> bo\n- bo ada", "line 9, topology.1: 'bo ada' is not an edge"),
        (CLEAN + "topology: [ada -> bo, bo -> ada]", "line 7, topology: The edges"),
        (CLEAN + "edges: {forbid: [ada -> cy]}", "line 7, edges: Unknown node"),
        (
            CLEAN + "scorer: {model: mini, rubrik: x}",
            "line 7, scorer.rubrik: Unknown key 'rubrik'. Did you mean",
        ),
        (CLEAN + "train: {budget: {}}", "line 7, train.budget: Cap the calls"),
        (CLEAN + "rounds: many", "line 7, rounds: Input should be a valid integer"),
        ("- a list", "is not a config"),
    ],
)
def test_a_mistake_gets_one_message_with_its_place_and_fix(written, text, said):
    with pytest.raises(InputError) as raised:
        written(text)
    assert said in str(raised.value)
    assert str(raised.value).startswith("team.yaml") and "\n" not in str(raised.value)


@pytest.mark.parametrize("key", ["api_key", "api_key_env", "base_url"])
def test_a_pasted_key_is_never_repeated(written, key):
    secret = "sk-" + "a1B2" * 10
    with pytest.raises(InputError) as raised:
        written(CLEAN.replace("name: gpt-4o-mini", f"name: gpt-4o-mini, {key}: {secret}"))
    assert key in str(raised.value) and secret not in str(raised.value)


def test_overrides_reach_lists_by_name_and_keys_that_hold_dots(written):
    changes = [
        "team.bo.role=solver",
        "team.0.name=al",
        "models.gpt-4.1.max_tokens=9",
        "train.budget={usd: 2}",
    ]
    config = written(CLEAN, changes).config
    assert [(member.name, member.role) for member in config.team] == [("al", "solver"), ("bo", "solver")]
    assert config.models["gpt-4.1"].max_tokens == 9
    assert (config.train.budget.calls, config.train.budget.usd) == (None, 2)


@pytest.mark.parametrize(
    ("change", "said"),
    [("train.metod=x", "--set train.metod: Unknown key"), ("seed", "key=value"), ("team.cy.role=x", "'cy'")],
)
def test_a_bad_override_is_named(written, change, said):
    with pytest.raises(InputError, match=said):
        written(CLEAN, [change])


def test_an_override_leaves_an_alias_of_its_section_alone():
    shared = {"name": "x"}
    changed = override({"a": shared, "b": shared}, "a.name", "y")
    assert changed == {"a": {"name": "y"}, "b": {"name": "x"}}
    assert list(parse_overrides(["a.b=1", "a={}", "a.b=2"])) == ["a", "a.b"]


def test_paths_are_relative_to_the_config_and_a_typed_one_may_be_relative_to_the_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("deep").mkdir()
    Path("deep/auditor.yaml").write_text("prompt: Audit.")
    Path("deep/team.yaml").write_text(CLEAN.replace("critic", "auditor.yaml") + "tasks: {train: a.csv}")
    setup = open_team("deep/team.yaml", ["tasks.test=b.csv"])
    assert (setup.team.agents["bo"].role.name, setup.team.agents["bo"].role.prompt) == ("auditor", "Audit.")
    assert (setup.config.tasks.train, setup.config.tasks.test) == (
        f"{tmp_path}/deep/a.csv",
        f"{tmp_path}/b.csv",
    )


def test_keywords_may_be_capitalised(written):
    typed = CLEAN.replace("provider: openai", "provider: OpenAI") + "decision: MoEF\ntopology: Chain"
    assert written(typed).config == written(CLEAN + "decision: moef\ntopology: chain").config


def test_a_networkx_graph_is_a_topology(written):
    setup = written(CLEAN, {"topology": nx.DiGraph([("bo", "ada"), ("ada", "decision")])})
    assert str(setup.topology) == "ada -> decision, bo -> ada"


def test_a_resolved_config_reads_back_equal(written):
    extra = "  - {name: n, kind: stack, max_models: 1}\ndecision: moef\nthreat: {attacks: [liar]}"
    config = written(CLEAN + extra).config
    assert Config.model_validate(config.resolved()) == config
    assert config.threat.count == 1


@pytest.mark.parametrize("name", experiments())
def test_every_bundled_experiment_is_a_valid_config(name):
    assert open_team(name).team.names


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 70)
    | st.sampled_from(["", "ada", "judge", "a -> b", "x.py:f"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["kind", "name", "model", "function", "calls", "prompt"]), inner, max_size=3
        )
    ),
    max_leaves=5,
)
KEYS = [
    *Config.model_fields,
    "team.0",
    "team.0.role",
    "team.0.kind",
    "decision.kind",
    "models.m",
    "edges.forbid",
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(KEYS), VALUES)
def test_any_value_anywhere_gives_a_config_or_a_message(key, value):
    data = {"models": {"m": {"provider": "openai", "name": "m"}}, "team": [{"name": "ada", "model": "m"}]}
    try:
        assert Source(data, None, {key: value}).config().team
    except InputError as error:
        assert key.partition(".")[0] in str(error) or "model" in str(error)
