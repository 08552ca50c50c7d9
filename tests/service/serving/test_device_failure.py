"""A process whose device has failed exits, so that whatever runs it starts another."""

from tests.service.harness import refused

# After its warm-up, a long text ruins the model for good, as a failed CUDA kernel does.
RUINOUS = """
from plugat.encoder.backend import EncoderBackend
from plugat_cli.main import main

score, ruined = EncoderBackend.score, []

def ruinous(self, windows):
    ruined.extend(window for window in windows if len(window) > 20)
    if ruined:
        raise RuntimeError("CUDA error: device-side assert triggered")
    return score(self, windows)

EncoderBackend.score = ruinous
main()
"""


def test_the_service_answers_the_request_and_exits_with_an_error(cluster):
    cluster.launcher = ("-c", RUINOUS)
    with cluster.serve() as api:
        api.predict()

        refused(api.post("/predict", json={"text": "the film was great " * 6}), 503)

        assert api.process.ended() != 0
        assert "device has probably failed" in api.process.lines[-1]
