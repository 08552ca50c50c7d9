"""One damaged entry in the store must not take the healthy ones with it."""

import pytest

from plugat import InputError
from plugat_service.storage.store import Store
from tests.service.harness import hosted, ok, refused


@pytest.fixture
def api(model_dir, tmp_path):
    with hosted(model_dir, store=tmp_path) as api:
        yield api


def test_a_damaged_name_and_a_stray_file_leave_the_list_whole(api, plugins, tmp_path):
    for name in ("damaged", "healthy"):
        api.upload(name, plugins[0])
    (tmp_path / "plugins/damaged/revisions/2.json").write_text('{"revi')
    (tmp_path / "plugins/reviews.safetensors").write_bytes(b"copied here by hand")

    assert [plugin["name"] for plugin in ok(api.get("/plugins"))["plugins"]] == ["healthy"]
    assert "is damaged" in refused(api.get("/plugins/damaged"), 503)


def test_a_damaged_data_set_is_passed_over_and_can_be_deleted(api, tmp_path):
    damaged, healthy = (api.dataset("text,label\ngreat,POSITIVE\n") for _ in range(2))
    (tmp_path / "datasets" / damaged / "dataset.json").write_text("{")

    assert [each["dataset_id"] for each in ok(api.get("/datasets"))["datasets"]] == [healthy]
    ok(api.delete(f"/datasets/{damaged}"), 204)
    assert [folder.name for folder in (tmp_path / "datasets").iterdir()] == [healthy]


def test_metrics_outlive_a_store_that_cannot_be_listed(api, monkeypatch):
    def unreadable(**_):
        raise OSError("stale file handle")

    api.predict()
    monkeypatch.setattr(api.service.jobs, "all", unreadable)

    assert api.metric('plugat_predictions_total{plugin_id="base"}') == 1


def test_the_stores_admin_key_cannot_be_the_predict_key(model_dir, tmp_path):
    key = Store(tmp_path).admin_key()

    with (
        pytest.raises(InputError, match="must differ"),
        hosted(model_dir, store=tmp_path, admin_key=None, predict_key=key),
    ):
        pass
