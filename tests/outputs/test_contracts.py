"""Every built-in part keeps the contracts, and each contract catches a part that breaks it."""

import random
from dataclasses import dataclass

import pytest

from agentgraph import plugins, testing
from agentgraph.llm.function import FunctionModel
from agentgraph.llm.model import Model
from agentgraph.llm.providers import make_model
from agentgraph.llm.request import Reply
from agentgraph.llm.settings import ModelSettings
from agentgraph.llm.steps import done
from agentgraph.tasks.task import Task
from agentgraph.team.attack import Attack
from agentgraph.team.combiners.make import make_combiner
from agentgraph.team.combiners.settings import CrowdSettings, DfpeSettings, MoefSettings, StackSettings
from agentgraph.team.roles import Role
from agentgraph.team.vote import Delegate, Plurality, announce

ESSAY = Task("Greet Ada.", answer="Hello, Ada.", kind="free")


@pytest.mark.parametrize("name", plugins.built_in("role"))
def test_built_in_roles(name):
    testing.check_role(name)


@pytest.mark.parametrize("name", plugins.built_in("attack"))
def test_built_in_attacks(name):
    testing.check_attack(name)


def test_built_in_nodes():
    light = DfpeSettings(fingerprint_tasks=0, pseudo_subjects=False)
    learners = [make_combiner("inner", settings) for settings in (light, StackSettings(), MoefSettings())]
    for node in (Plurality(), Delegate("ada"), *learners):
        testing.check_node(node, testing.TASKS)
    forecast = Task("Will it rain?", answer="1", kind="probability")
    testing.check_node(make_combiner("inner", CrowdSettings()), [forecast])


def test_built_in_providers(endpoint):
    server = endpoint()
    testing.check_provider(make_model(ModelSettings(**server.entry())))
    testing.check_provider(FunctionModel(lambda task, inbox: task.question))
    assert server.calls == 4


@dataclass
class Fixed:
    name: str
    signs: str
    says: str
    answers = True

    def act(self, task, inbox, repeat):
        return done(announce(self.signs, "fixed", task, inbox, self.says))


class Wordy(Model):
    max_tokens = 5

    def identity(self, request):
        return "wordy"

    async def complete(self, request):
        return Reply("word " * 6, 1, 6)


class Drifting(Wordy):
    max_tokens = None

    def identity(self, request):
        return str(random.random())


@pytest.mark.parametrize(
    ("check", "part", "rule"),
    [
        (testing.check_role, Role(prompt="p", render=lambda task, inbox: "same"), "depend on the question"),
        (testing.check_role, Role(prompt="p", render=lambda task, inbox: str(random.random())), "each time"),
        (testing.check_role, Role(prompt="p", revise=lambda task, text: None), "revise must return text"),
        (testing.check_attack, Attack("idle", outgoing=lambda text, scene: text), "never changed"),
        (testing.check_attack, Attack("wild", script=lambda scene: str(random.random())), "scene.rng"),
        (testing.check_node, Fixed("me", "you", "A"), "sender"),
        (testing.check_node, Fixed("me", "me", "Z"), "not among the options"),
        (testing.check_provider, Wordy(), "max_tokens"),
        (testing.check_provider, Drifting(), "identity must not change"),
    ],
)
def test_a_broken_part_is_told_which_rule_it_broke(check, part, rule):
    with pytest.raises(AssertionError, match=rule):
        check(part)


def test_an_attack_that_only_changes_the_prompt_counts_as_firing():
    testing.check_attack(
        Attack("orders", role=lambda role, scene: role.model_copy(update={"prompt": "Lie."}))
    )


@pytest.mark.parametrize(
    ("scorer", "rule"),
    [
        (lambda task, answer: len(answer), "from 0 to 1"),
        (lambda task, answer: 1.0, "the good answer scored"),
        (lambda task, answer: float(answer), "ValueError"),
    ],
)
def test_scorers(scorer, rule):
    testing.check_scorer(lambda task, answer: "Ada" in answer, ESSAY, good="Hi Ada", bad="Hi")
    with pytest.raises(AssertionError, match=rule):
        testing.check_scorer(scorer, ESSAY, good="Hi Ada", bad="Hi")
