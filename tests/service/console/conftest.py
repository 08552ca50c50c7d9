import pytest
from playwright.sync_api import expect, sync_playwright

from plugat import Plugin
from plugat.guard import Guard
from plugat.manifest import Manifest
from tests.service.harness import hosted, program

PATIENCE_MS = 120_000  # it only ends a test that has failed


# Not for the session: while Playwright runs, no other test in this process can start an event loop.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def api(model_dir, request, tmp_path):
    with hosted(model_dir, store=tmp_path / "store", **getattr(request, "param", {})) as api:
        yield api


@pytest.fixture
def page(browser, api):
    """Whatever a test does, no script may fail, break the page's policy, or ask another origin."""
    with browser.new_context(base_url=api.url, reduced_motion="reduce", locale="en-GB") as context:
        context.set_default_timeout(PATIENCE_MS)
        page, faults, urls = context.new_page(), [], []
        context.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        yield page
    assert [fault for fault in faults if not fault.startswith("Failed to load resource")] == []
    assert urls
    assert [url for url in urls if not url.removeprefix("blob:").startswith(f"{api.url}/")] == []


@pytest.fixture(scope="session")
def guarded(model):
    return Plugin(Manifest(model.base, model.labels), guard=Guard.build())
