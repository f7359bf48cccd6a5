"""The starter project, trained once for every test that needs a real run folder."""

import shutil

import pytest

import agentgraph
from agentgraph.outputs.project import write_project


@pytest.fixture(scope="session")
def _trained_starter(tmp_path_factory, _isolated):
    folder = tmp_path_factory.mktemp("starter")
    write_project(folder)
    agentgraph.train(folder / "team.yaml", folder / "run")
    return folder


@pytest.fixture
def starter(_trained_starter, tmp_path, monkeypatch):
    """A fresh copy as the working directory, with its run folder in `run`."""
    folder = shutil.copytree(_trained_starter, tmp_path / "starter")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def command(capsys):
    """Runs `agentgraph` in this process, and gives its exit status, output and messages."""
    from agentgraph.cli.app import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code or 0, *capsys.readouterr()

    return run
