"""Upgrading a store from an older format.

An upgrade only adds keys. So it can be interrupted and run again, or run by several processes at once.
The keys are spelled out here, because they are those of one format and must not follow later ones.
"""

import json
import re
import tempfile
import zipfile
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from plugat_service.storage.keys import DRAFT_PREFIX, Keys


def upgrade_from_format_1(keys: Keys) -> None:
    """Format 2 notes each name's latest revision, has indexes of jobs, and zips their checkpoints."""
    latest: dict[str, int] = defaultdict(int)
    for entry in keys.list("plugins/"):
        if found := re.fullmatch(r"plugins/([^/]+)/revisions/([0-9]+)\.json", entry.key):
            latest[found[1]] = max(latest[found[1]], int(found[2]))
    for name, number in latest.items():
        keys.put(f"latest/{name}@{number}", b"")

    for job_id in keys.folders("jobs/"):
        job = f"jobs/{job_id}/"
        with suppress(ValueError, KeyError, TypeError):  # a damaged job is in no list
            created_at = datetime.fromisoformat(json.loads(keys.get(f"{job}order.json") or b"")["created_at"])
            keys.put(f"all-jobs/{created_at:%Y%m%dT%H%M%S%f}-{job_id}", b"")
        files = {entry.key.removeprefix(job) for entry in keys.list(job)}
        if "order.json" in files and "outcome.json" not in files:
            _zip_checkpoint(keys, job, files)
            keys.put(f"open-jobs/{job_id}", b"")


def _zip_checkpoint(keys: Keys, job: str, files: set[str]) -> None:
    """Training kept a folder for each attempt, and an evaluation kept its journal beside its report."""
    attempts = [int(found[1]) for name in files if (found := re.match(r"checkpoints/([0-9]+)/", name))]
    start = f"checkpoints/{max(attempts)}/" if attempts else "report/journal.jsonl"
    if not (wanted := [name for name in files if name.startswith(start)]):
        return
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=keys.scratch_folder) as scratch:
        folder = Path(scratch)
        with zipfile.ZipFile(folder / "zip", "w") as archive:
            for number, name in enumerate(wanted):
                if keys.fetch_to(job + name, folder / str(number)):
                    archive.write(folder / str(number), Path(name).name)
        keys.put(f"{job}checkpoints/0.zip", folder / "zip")
