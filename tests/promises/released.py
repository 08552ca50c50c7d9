"""Running a script with the code of the first release, which git still has."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

RELEASE = "03f5e6f"
ROOT = Path(__file__).parents[2]


def run_released(script, stdin, folder):
    """What the script prints, run in `folder`."""
    archive = subprocess.run(["git", "archive", RELEASE, "plugins/plugat"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("This copy has no git history.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    check = "import plugat; assert 'Doubt' not in __import__('plugat.guard').guard.__all__\n"
    done = subprocess.run(
        [sys.executable, "-c", check + script],
        input=stdin,
        capture_output=True,
        text=True,
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder / "plugins")},
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
