"""Every link, file, command, option, route and metric that a page names exists."""

import re

import pytest

from plugat_cli.main import cli
from tests.docs.pages import PAGES, ROOT, each_page, prose, steps
from tests.service.harness import hosted, ok

PACKAGES = ("plugins", "attacks", "trainer", "service", "cli")
SOURCES = [file for folder in (*PACKAGES, "benchmarks", "tests") for file in (ROOT / folder).rglob("*.py")]
DOCKER_OPTION = "--build-arg"


def spans(page):
    return re.findall(r"`([^`]+)`", prose(page))


def options_of(command):
    if hasattr(command, "commands"):
        return {"--help"}.union(*map(options_of, command.commands.values()))
    return {"--help", *(flag for option in command.params for flag in (*option.opts, *option.secondary_opts))}


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@each_page()
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        file = page.parent / target if target else page
        assert file.exists(), target
        assert not anchor or anchors(file).count(anchor) == 1, f"{target}#{anchor}"


def test_the_code_points_to_pages_that_exist():
    files = [*SOURCES, *ROOT.glob("*.yml"), *ROOT.glob("helm/**/*.*")]
    named = {
        name for file in files for name in re.findall(r"(?:docs|benchmarks)/[\w-]+\.md", file.read_text())
    }

    assert named
    assert not named - {str(page.relative_to(ROOT)) for page in PAGES}


@each_page()
def test_source_files(page):
    named = [span for span in spans(page) if re.fullmatch(r"[\w/]+\.py", span)]
    lines = [*spans(page), *(step.command for step in steps(page, ("text",)))]
    run = [name for line in lines for name in re.findall(r"python (?:-m )?(benchmarks[\w./]+)", line)]
    sources = [*SOURCES, *ROOT.glob("docker/*.py")]

    assert not [name for name in named if not any(file.match(name) for file in sources)]
    for name in (name.removesuffix(".py").replace(".", "/") for name in run):
        assert (ROOT / f"{name}.py").exists() or (ROOT / name / "__main__.py").exists(), name


# The changelog also names what is gone.
@each_page(lambda page: page.name != "CHANGELOG.md")
def test_commands_and_options(page):
    for line in (*spans(page), *(step.command for step in steps(page, ("sh", "console", "text")))):
        first, *words = line.split()
        named, command = set(re.findall(r"(?<!\S)--[a-z][\w-]*", line)), cli
        if first == "plugat":
            while hasattr(command, "commands") and words and re.fullmatch("[a-z][a-z-]*", words[0]):
                command = command.commands[words.pop(0)]
        elif not first.startswith("--") or first == DOCKER_OPTION:
            continue
        unknown = named - options_of(command)
        if page.parent.name == "benchmarks" and first != "plugat":
            scripts = "".join(file.read_text() for file in page.parent.rglob("*.py"))
            unknown = {flag for flag in unknown if f'"{flag}"' not in scripts}
        assert not unknown, line


@pytest.fixture(scope="module")
def api(model_dir):
    with hosted(model_dir) as api:
        yield api


def test_routes(api):
    paths = ok(api.get("/openapi.json"))["paths"] | {"/openapi.json": ["get"], "/": ["get"]}
    named = {
        found.groups()
        for page in PAGES
        for span in spans(page)
        if (found := re.fullmatch(r"(?:(GET|POST|PUT|PATCH|DELETE) )?(/\S*)", span))
    }

    def exists(method, path):
        return any(
            re.fullmatch(re.sub(r"\{\w+}", "[^/]+", known), path)
            and (not method or method.lower() in methods)
            for known, methods in paths.items()
        )

    assert ("POST", "/train-plugin") in named
    assert not [route for route in named if not exists(*route)]


def test_metrics_and_alerts(api):
    # This one is there only with Redis, and that one only with --capture-days.
    known = api.get("/metrics").text + "plugat_redis_up plugat_waiting_reviews"
    known += (ROOT / "helm/plugat/alerts.yml").read_text()
    packages = {folder.name for package in PACKAGES for folder in (ROOT / package).iterdir()}
    named = {span for page in PAGES for span in spans(page) if re.fullmatch(r"[Pp]lugat[_:A-Z][\w:]+", span)}

    assert "PlugatEvasionWave" in named
    assert not named - packages - set(re.findall(r"[\w:]+", known))
