import subprocess
import sys
from pathlib import Path


def test_the_gpus_code_on_a_second_device(tmp_path):
    """In a process of its own, since adding a device changes torch for every later test."""
    checks = Path(__file__).with_name("checks.py")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--basetemp", tmp_path / "checks", checks]

    result = subprocess.run(command, capture_output=True, text=True, check=False)

    assert result.returncode == 0, result.stdout + result.stderr
