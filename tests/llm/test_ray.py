import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from agentgraph import plugins
from agentgraph.errors import InputError, RunError
from agentgraph.llm.cluster import connect
from agentgraph.llm.local import Engine
from agentgraph.llm.settings import ModelSettings
from agentgraph.llm.sweep import pickle_own_code_by_value

pytest.importorskip("ray")

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_no_cluster_is_ever_started_for_the_user():
    with pytest.raises(InputError, match="host:port"):
        connect("local")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(RunError, match="No Ray cluster answers"):
            connect(f"127.0.0.1:{unused.getsockname()[1]}")


def test_a_users_file_travels_with_the_modules_beside_it(tmp_path):
    from ray import cloudpickle

    (tmp_path / "loud.py").write_text("def louder(text): return text.upper()")
    (tmp_path / "own.py").write_text("import loud\ndef shout(text): return loud.louder(text)")
    shout = plugins.load("function", "own.py:shout", tmp_path)
    pickle_own_code_by_value()
    worker = [sys.executable, "-c", "import pickle, sys; print(pickle.load(sys.stdin.buffer)('mine'))"]
    assert subprocess.check_output(worker, input=cloudpickle.dumps(shout)).strip() == b"MINE"


def test_on_a_cluster():
    """Starting Ray probes cloud metadata addresses and opens ports, so it gets a network of its own."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    from huggingface_hub.constants import HF_HOME

    assert Engine(ModelSettings(provider="local", name="google/flan-t5-small")).checkpoint  # downloads it
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as home:  # tmp_path is too long for Ray's socket names
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_niceness": "0",  # at Ray's 15, workers starve on a busy machine
            "HF_HOME": HF_HOME,
            "HF_HUB_OFFLINE": "1",
            "PYTHONPATH": os.pathsep.join([str(here), str(here.parents[1])]),
        }
        command = [*ISOLATED, sys.executable, "-m", "pytest", "-q", "--tb=short", str(here / "on_ray.py")]
        inner = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert inner.returncode == 0, inner.stdout + inner.stderr
