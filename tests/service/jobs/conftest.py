from contextlib import ExitStack

import pytest

from tests.service.harness import BRIEF, Cluster, hosted, until
from tests.service.jobs import stand_in
from tests.tiny import review_rows


class Fleet(Cluster):
    """Real workers and Redis. Unless `real_training` is called, their jobs are those of stand_in.py."""

    def __init__(self, folder, model_dir, store):
        super().__init__(folder, model_dir, store)
        self.launcher, self.stack = ("-P", stand_in.__file__), ExitStack()

    def real_training(self):
        self.launcher = ("-m", "plugat_cli")

    def api(self, **settings):
        """In this process, which has torch already."""
        settings = {"store": self.store, "redis_url": self.redis_url, **settings}
        return self.stack.enter_context(hosted(self._model_dir, **settings))

    def train(self, api, name="p", **recipe):
        return api.submit("/train-plugin", name=name, examples=review_rows(60), **BRIEF | recipe)

    def let_finish(self, *names):
        for name in names:
            (self.folder / f"finish-{name}").touch()

    def resumed(self, job):
        """By the log: in the job's progress, the next stage could overwrite this one unseen."""

        def stages():
            return [e["stage"] for e in self.events("job stage") if (e["job_id"], e["attempt"]) == (job, 2)]

        until(lambda: any("resumed at step" in stage for stage in stages()))


@pytest.fixture
def make_fleet(tmp_path, model_dir, plugins, monkeypatch):
    fleets = []
    plugins[0].save(tmp_path / "plugin")
    monkeypatch.setenv(stand_in.FOLDER, str(tmp_path))
    yield lambda store: fleets.append(Fleet(tmp_path, model_dir, store)) or fleets[-1]
    for fleet in fleets:
        fleet.stack.close()
        fleet.close()


@pytest.fixture
def fleet(location, make_fleet):
    return make_fleet(location)
