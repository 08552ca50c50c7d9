"""Runs a page's commands as a reader's shell would, but in this process, which saves each one's imports."""

import contextlib
import dataclasses
import io
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from plugat_cli.main import main
from tests.service.harness import QUICK, hosted, program

# Of an option that is given twice, the last counts.
BUDGETS = {
    ("plugat", "train"): "--minutes 0.01 --attack-samples 4",
    ("plugat", "refit"): "--minutes 0.01 --attack-samples 4",
    ("plugat", "finetune"): "--epochs 2 --learning-rate 3e-3",
    ("plugat", "evaluate"): "--samples 4 --clean-samples 20 --query-budget 50",
    ("plugat", "jobs", "train"): "--set method=none --set attack_samples=0",
}
IDS = {"dataset_id": "DATASET", "job_id": "JOB"}  # the variables into which a reader copies them


class Terminal(contextlib.ExitStack):
    """`models` has the folder that stands in for each of the hub's models."""

    def __init__(self, folder, models):
        super().__init__()
        self.models, self.api = models, None
        self.patch = self.enter_context(pytest.MonkeyPatch.context())
        self.patch.chdir(folder)
        for name in [name for name in os.environ if name.startswith("PLUGAT_")]:
            self.patch.delenv(name)
        self.patch.setenv("XDG_DATA_HOME", str(folder / "user-data"))
        self.patch.setattr("plugat_service.server.serve", self._serve)

    def run(self, command, *, exit_code=0):
        """What it prints."""
        if file := re.fullmatch(r"cat > (\S+) <<'EOF'\n(.*\n)EOF", command, re.DOTALL):
            Path(file[1]).write_text(file[2])
            return ""
        words = shlex.split(
            os.path.expandvars(self.with_tiny_models(command)).removesuffix("&"), comments=True
        )
        if words[0] == "export":
            self.patch.setenv(*words[1].split("="))
            return ""
        assert words[0] in ("plugat", "curl"), f"Put this in a text block: {command}"
        printed = self._curl(words) if words[0] == "curl" else self._plugat(words, exit_code)
        for key, variable in IDS.items():
            if found := re.search(rf'"{key}": ?"(\w+)"', printed):
                self.patch.setenv(variable, found[1])
        return printed

    def with_tiny_models(self, code):
        for name, folder in self.models.items():
            code = code.replace(name, str(folder))
        return code

    def _plugat(self, words, exit_code):
        budget = BUDGETS.get(tuple(words[:2])) or BUDGETS.get(tuple(words[:3]), "")
        self.patch.setattr(sys, "argv", words + budget.split())
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as end,
        ):
            main()
        assert (end.value.code or 0) == exit_code, f"{shlex.join(words)}\n{out.getvalue()}{err.getvalue()}"
        return out.getvalue()

    def _curl(self, words):
        arguments = [word.replace("localhost:8000", self.api.url) for word in words[1:]]
        curl = [program("curl"), "--silent", "--fail-with-body", "--noproxy", "*", *arguments]
        done = subprocess.run(curl, capture_output=True, text=True)
        assert done.returncode == 0, f"{shlex.join(words)}\n{done.stdout}"
        json.loads(done.stdout)
        return done.stdout

    def _serve(self, config, **address):
        """With all that the command's options asked for, but in a thread and on a free port."""
        settings = {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
        model = settings.pop("source").model
        self.api = self.enter_context(hosted(model, **settings | {"worker": QUICK}))
        self.patch.setenv("PLUGAT_URL", self.api.url)
