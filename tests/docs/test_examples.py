"""The examples in the README and the docs run, on a tiny model and with tiny budgets."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from plugat import Plugin
from plugat_cli.main import cli, main
from tests.service.harness import KEY, hosted, program
from tests.tiny import build_model, random_plugin, review_rows

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODELS = re.compile(
    r"\$MODEL|\bMODEL\b|(?<=--model )M\b|(?:distilbert|google-bert|sentence-transformers)/[\w-]+"
)
# Of an option that is given twice, the last counts.
BUDGETS = {
    "train": "--epochs 0.2 --learning-rate 1e-4 --max-clean-drop 100",
    "refit": "--epochs 0.2 --review-rate 0",
    "evaluate": "--samples 4 --clean-samples 10 --query-budget 100 --similarity off",
}
PLUGIN_BUDGET = "--min-fixed 0 --attack-samples 0"  # which training all weights refuses
# Their commands need data, verdicts, Docker, Redis, S3 or TextAttack, so only their options are checked.
ONLY_PARSED = {
    "benchmarks.md",
    "kubernetes.md",
    "moderation.md",
    "probing.md",
    "store.md",
    "deployment.md",
    "papers.md",
    "speed.md",
    "textattack.md",
}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if language in languages]


def commands(page):
    """Each `plugat` or `curl` command, and the output that the page shows for it."""
    for language, code in blocks(page, "sh", "console"):
        code = code.replace("\\\n", " ")
        steps = re.split(r"^\$ ", code, flags=re.MULTILINE) if language == "console" else code.splitlines()
        for step in steps:
            line, _, shown = step.partition("\n")
            if line.startswith(("plugat ", "curl ")):
                yield line.removesuffix("&"), shown


def pages(has):
    return pytest.mark.parametrize("page", [page for page in PAGES if has(page)], ids=lambda page: page.name)


def lay_out(folder, model, page, labels=("NEGATIVE", "POSITIVE")):
    """The files that the page's examples name. Only a rate needs many rows."""
    sets_a_rate = any(re.search("target.fpr|review.rate", line) for line, _ in commands(page))
    rows = [
        {"text": f"{row['text']} {i % 7}", "label": labels[row["label"] == "POSITIVE"]}
        for i, row in enumerate(review_rows(1500 if sets_a_rate else 200))
    ]
    for name in ("train", "test", "held-out", "reviews"):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (folder / f"{name}.csv").write_text(
            "text,label\n" + "".join(f'"{r["text"]}",{r["label"]}\n' for r in rows)
        )
    for name, count in ("wave", 15), ("must-pass", 1):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[:count]))
    for name in ("reviews", "v2"):
        random_plugin(model).save(folder / f"{name}.safetensors")


@pages(lambda page: blocks(page, "python"))
def test_python(page, model, model_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path, model, page)

    for _, code in blocks(page, "python"):
        exec(MODELS.sub(str(model_dir), code).replace("samples=50", "samples=2"), {})


@pages(lambda page: any(commands(page)))
def test_every_option_exists(page):
    for line, _ in commands(page):
        program_name, *words = shlex.split(line, comments=True)
        command = cli
        while program_name == "plugat" and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        if program_name == "plugat":
            known = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
            assert {word for word in words if word.startswith("--")} <= {*known, "--help"}, line


@pages(lambda page: any(commands(page)) and page.name not in ONLY_PARSED)
def test_commands(page, model, model_dir, tmp_path, monkeypatch, capsys, brief_review):
    monkeypatch.chdir(tmp_path)
    labels = ("spam", "ham") if page.name == "guide.md" else model.labels
    lay_out(tmp_path, model, page, labels)
    if labels != model.labels:
        model_dir = build_model(tmp_path / "base", labels=labels, fit=True)

    with ExitStack() as stack:

        def serve(model_folder, **settings):
            api = stack.enter_context(hosted(model_folder, **settings))
            monkeypatch.setenv("PLUGAT_URL", api.url)
            monkeypatch.setenv("PLUGAT_ADMIN_KEY", KEY)
            return api

        names = {}
        if page.name == "http.md":  # which describes a service that has been in use
            api = serve(model_dir)
            for seed in range(5):
                api.upload("reviews", random_plugin(model, seed=seed, guard=False))
            names["$DATASET"] = api.dataset((tmp_path / "reviews.csv").read_bytes())
            names["$JOB"] = api.submit("/evaluate", dataset_id=names["$DATASET"], attacks=["none"])
            api.finished(names["$JOB"])

        for line, shown in commands(page):
            line = re.sub(r'(minutes=|"minutes": )\d+', r"\g<1>0.002", line)  # of a job
            for name, value in names.items():
                line = line.replace(name, value)
            words = shlex.split(
                MODELS.sub(str(model_dir), line).replace("$PLUGAT_ADMIN_KEY", KEY), comments=True
            )
            if words[0] == "curl":
                arguments = [word.replace("localhost:8000", api.url) for word in words[1:]]
                curl = [program("curl"), "--silent", "--fail-with-body", "--noproxy", "*", *arguments]
                done = subprocess.run(curl, capture_output=True, text=True)
                assert done.returncode == 0, (line, done.stdout)
            elif words[1] == "serve":
                options = dict(zip(words[2::2], words[3::2], strict=True))
                api = serve(options["--model"])
                if plugin := options.get("--plugin"):
                    api.upload(Path(plugin).stem, Plugin.load(plugin))
            elif words[1] != "demo":
                if words[1] == "train" and "--weights" not in words:
                    words += PLUGIN_BUDGET.split()
                monkeypatch.setattr(sys, "argv", words + BUDGETS.get(words[1], "").split())
                capsys.readouterr()
                with pytest.raises(SystemExit) as stopped:
                    main()
                printed = capsys.readouterr()
                assert not stopped.value.code, (line, printed.err)
                if words[1] == "guard" and shown:
                    assert printed.out == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
