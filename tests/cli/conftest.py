import sys

import pytest

from plugat_cli.main import main


@pytest.fixture
def plugat(monkeypatch, capsys):
    """Run the command in this process. Returns its exit code, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["plugat", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, *capsys.readouterr()

    return run
