"""No list or map of any body can keep the event loop busy with its faults."""

import pytest

from plugat_service.api import problems
from tests.service.harness import ok, refused


def floods(schema, components, count):
    """For each list and object in a schema, a value in which that one has `count` wrong items."""
    schema = components[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    for option in schema.get("anyOf", ()):
        yield from floods(option, components, count)
    if schema.get("type") == "array":
        yield [True] * count
        yield from ([each] for each in floods(schema["items"], components, count))
    if schema.get("type") == "object":
        yield dict.fromkeys(map(str, range(count)), True)
        for name, field in {
            **schema.get("properties", {}),
            "key": schema.get("additionalProperties"),
        }.items():
            if isinstance(field, dict):
                yield from ({name: each} for each in floods(field, components, count))


@pytest.mark.parametrize(("count", "with_admin_routes"), [(20_000, True), (1000, False)])
def test_every_list_and_map_in_the_schema_is_refused_at_its_first_faults(
    api, monkeypatch, count, with_admin_routes
):
    faults, invalid, tried = [], problems._invalid, set()
    monkeypatch.setattr(
        problems, "_invalid", lambda error: faults.append(len(error.errors())) or invalid(error)
    )
    document = ok(api.get("/openapi.json"))

    for path, methods in document["paths"].items():
        for method, route in methods.items():
            body = route.get("requestBody", {}).get("content", {}).get("application/json")
            if not body or (route["security"] == [{"admin key": []}] and not with_admin_routes):
                continue
            url = path.replace("{id}", "a" * 24).replace("{plugin_id}", "base")
            for flood in floods(body["schema"], document["components"]["schemas"], count):
                assert api.request(method, url, json=flood).status_code in (400, 413, 422), (
                    path,
                    str(flood)[:60],
                )
                assert max(faults, default=0) <= 10, (path, str(flood)[:60])
                tried.add(path)

    assert {"/predict", "/feedback", "/v1alpha1/comments:analyze"} <= tried
    assert ("/train-plugin" in tried) == with_admin_routes


def test_valid_values_are_counted_too_at_any_depth(api):
    assert "over 11,024 values" in refused(api.post("/predict", json={"texts": [""] * 500_000}), 413)
    nested = {"inputs": "a", "ignored": [[[1] * 100] * 20] * 20}
    assert "over 11,024 values" in ok(api.post("/hf/base", json=nested), 413)["error"]
    ok(api.post("/v1alpha1/comments:analyze", content=b'{"languages": [' + b"1," * 900_000 + b"1]}"), 400)
