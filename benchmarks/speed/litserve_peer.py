"""LitServe with batching, around one of the peers' runtimes. It runs in the peers' environment.

litserve_peer.py RUNTIME FOLDER PORT BATCH

It takes up to 32 waiting requests, sorts them, and runs them BATCH at a time, so that little is padding.
"""

import sys

import litserve
from peers import RUNTIMES


class Api(litserve.LitAPI):
    def __init__(self, runtime: str, folder: str, batch: int) -> None:
        super().__init__(max_batch_size=32, batch_timeout=0.002)
        self.runtime, self.folder, self.texts_at_once = runtime, folder, batch

    def setup(self, device: str) -> None:
        self.classify = RUNTIMES[self.runtime](self.folder)

    def decode_request(self, request: dict[str, str]) -> str:
        return request["text"]

    def predict(self, texts: list[str]) -> list[int]:
        return self.classify(texts, self.texts_at_once)

    def encode_response(self, label: int) -> dict[str, int]:
        return {"label": label}


if __name__ == "__main__":
    runtime, folder, port, batch = sys.argv[1:]
    server = litserve.LitServer(
        Api(runtime, folder, int(batch)), accelerator="cpu", timeout=False, fast_queue=True
    )
    server.run(host="127.0.0.1", port=int(port), log_level="warning", generate_client_file=False)
