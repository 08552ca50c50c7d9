import sys

from tests.service.harness import KEY, Process, free_port, hosted, ok
from tests.tiny import review_rows

# Not `positive_data_acceptance`: no schema can say which labels a model has, or which versions exist.
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
    "response_schema_conformance,negative_data_rejection,unsupported_method,use_after_free"
)


def test_schemathesis_finds_no_fault(model_dir, plugins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nobody = f"redis://127.0.0.1:{free_port()}"  # so that the jobs it makes are not run

    with hosted(model_dir, store=tmp_path / "store", redis_url=nobody) as api:
        api.upload("reviews", plugins[0])
        api.dataset("text,label\na film,POSITIVE\n")
        api.submit("/evaluate", plugin_id="reviews", examples=review_rows(4))
        run = Process(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"),
                *("--header", f"Authorization: Bearer {KEY}", "--checks", CHECKS, "--seed", 0),
                *("--max-examples", 15, "--phases", "examples,coverage,fuzzing", "--no-color"),
                *("--suppress-health-check", "all", "--request-timeout", 120),
            ]
        )
        try:
            run.wait(600)
        finally:
            run.kill()

        assert run.ended() == 0, "".join(run.lines)
        assert api.metric('plugat_request_seconds_count{method="POST",route="/predict",status="200"}') > 0


def test_each_route_that_predicts_shows_the_senders_headers(api):
    paths = ok(api.get("/openapi.json"))["paths"]

    for path in ("/predict", "/v1/moderations", "/v1alpha1/comments:analyze", "/hf/{plugin_id}"):
        names = [each["name"] for each in paths[path]["post"]["parameters"]]
        assert names == ["plugin_id"] * ("{" in path) + ["X-Caller", "X-Routing-Key", "X-Do-Not-Store"]
