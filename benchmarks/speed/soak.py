"""A server's memory while texts of all lengths arrive, and plugins are uploaded, rolled out and deleted.

Capture and probing are on, and some texts are disguised, so that both have work.
The clients never pause, so that the server's caches fill early in the run.

python -m benchmarks.speed.soak DATA --model MODEL --plugin PLUGIN
"""

import argparse
import json
import random
import secrets
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil

from benchmarks.speed.bench import FILES, child, from_any_folder, variant
from benchmarks.speed.servers import PLUGAT, Server, free_port
from plugat import Plugin

NAMES = ("a", "b", "c", "d")
CLIENTS, CALLERS = 4, 1000
DISGUISED_SHARE, LEET = 0.2, str.maketrans("aeo", "430")
MAX_GROWTH = 0.02  # from the third fifth of the run to the last. Before that, caches are filling.


def own_megabytes(pid: int) -> float:
    """Mapped files are left out. The system takes their pages back when it likes, which would hide growth."""
    memory = psutil.Process(pid).memory_info()
    return (memory.rss - memory.shared) / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with sst2/test.jsonl and imdb/test.jsonl")
    parser.add_argument("--model", required=True)
    parser.add_argument("--plugin", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=40)
    parser.add_argument("--replace-s", type=float, default=3, help="between one new version and the next")
    arguments = parser.parse_args()
    short, long = (
        [json.loads(line)["text"] for line in (arguments.data / name).read_bytes().splitlines()]
        for name in FILES.values()
    )
    plugin, key, port = Plugin.load(arguments.plugin), secrets.token_hex(), free_port()
    model = from_any_folder(arguments.model)
    harmful = (plugin.manifest.watch or plugin.manifest.labels)[0]
    policy = ("--probing", "--capture-days", 1, "--label-map", harmful)
    command = (*PLUGAT, "--model", model, "--precision", "auto", "--port", port, "--store", "store", *policy)
    headers = {"Authorization": f"Bearer {key}"}

    with (
        tempfile.TemporaryDirectory() as folder,
        child(command, log=Path(folder, "plugat.log"), env={"PLUGAT_ADMIN_KEY": key}) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120, trust_env=False
        ) as api,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        Server(process, port).wait_until_ready()

        def replace(seed: int) -> None:
            name = NAMES[seed % len(NAMES)]
            answer = api.post(f"/plugins/{name}", content=variant(plugin, seed).to_bytes()).raise_for_status()
            number = int(answer.json()["plugin_id"].split("@")[1])
            api.put(f"/plugins/{name}/rollout", json={"live": number, "force": True}).raise_for_status()
            if number > 2:  # a request that chose the last version may not have reached it yet
                api.delete(f"/plugins/{name}@{number - 2}").raise_for_status()

        def client(seed: int) -> list[bool]:
            """For each request, whether a text of it was sent to review."""
            rng, reviewed = random.Random(seed), []
            while time.monotonic() < end:
                texts = rng.sample(long, 1) if rng.random() < 0.03 else rng.sample(short, rng.randint(1, 2))
                if rng.random() < DISGUISED_SHARE:
                    texts = [text.translate(LEET) for text in texts]
                caller = str(rng.randrange(CALLERS))
                body = {"texts": texts, "plugin_id": rng.choice([*NAMES, "base"]), "caller": caller}
                answer = api.post("/predict", json=body).raise_for_status().json()
                reviewed.append(any(each["review"] for each in answer["predictions"]))
            return reviewed

        for versions in range(len(NAMES)):
            replace(versions)
        seconds, versions = 60 * arguments.minutes, len(NAMES)
        end = time.monotonic() + seconds
        clients = [pool.submit(client, seed) for seed in range(CLIENTS)]
        fifths: list[list[float]] = [[] for _ in range(5)]
        while (left := end - time.monotonic()) > 0:
            fifths[4 - int(5 * left / seconds)].append(own_megabytes(process.pid))
            replace(versions)
            versions += 1
            time.sleep(arguments.replace_s)
        reviewed = [flag for each in clients for flag in each.result()]

    megabytes = [statistics.median(fifth) for fifth in fifths]
    growth = megabytes[4] / megabytes[2] - 1
    print(f"{arguments.minutes:g} minutes, {versions} plugin versions.")
    print(f"{len(reviewed):,} requests, none failed, {sum(reviewed):,} with a text sent to review.")
    print(f"The server's own MB, the median of each fifth: {', '.join(f'{each:.0f}' for each in megabytes)}.")
    print(f"From the third to the last: {growth:+.1%}, {'flat' if growth <= MAX_GROWTH else 'growing'}.")
    return int(growth > MAX_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
