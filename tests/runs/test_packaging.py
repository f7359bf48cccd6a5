import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUNDLED = ("agents", "attacks", "experiments")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="compares with the files that git tracks")
def test_the_wheel_holds_every_tracked_file_and_no_other_top_level_name(tmp_path):
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, text=True, check=True)
    tracked = [Path(name) for name in listed.stdout.split("\0") if (ROOT / name).is_file()]
    for file in tracked:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, tmp_path / file)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=tmp_path, capture_output=True, check=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    packed = {Path(name) for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    expected = {file for file in tracked if file.parts[0] == "agentgraph"}
    expected |= {"agentgraph/_bundled" / file for file in tracked if file.parts[0] in BUNDLED}
    assert packed == expected
