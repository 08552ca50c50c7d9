"""LitServe with batching, around the fastest peer: ONNX Runtime in int8. It runs in the peers' environment.

litserve_peer.py FOLDER PORT BATCH

It takes up to 32 waiting requests, sorts them, and runs them BATCH at a time, so that little is padding.
"""

import sys

import litserve
from peers import onnx_runtime


class Api(litserve.LitAPI):
    def __init__(self, folder: str, batch: int) -> None:
        super().__init__(max_batch_size=32, batch_timeout=0.002)
        self.folder, self.texts_at_once = folder, batch

    def setup(self, device: str) -> None:
        self.classify = onnx_runtime(self.folder, "int8")

    def decode_request(self, request: dict[str, str]) -> str:
        return request["text"]

    def predict(self, texts: list[str]) -> list[int]:
        return self.classify(texts, self.texts_at_once)

    def encode_response(self, label: int) -> dict[str, int]:
        return {"label": label}


if __name__ == "__main__":
    folder, port, batch = sys.argv[1:]
    server = litserve.LitServer(Api(folder, int(batch)), accelerator="cpu", timeout=False, fast_queue=True)
    server.run(host="127.0.0.1", port=int(port), log_level="warning", generate_client_file=False)
