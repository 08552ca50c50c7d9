"""Jobs without a model, for the many faults that are the same whatever a job computes.

Run as a script, this is the `plugat` command, except that a job's process only counts steps. So it needs no
torch and starts at once. Everything around that work is the real thing.
"""

import itertools
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

FOLDER = "STAND_IN_FOLDER"  # it holds `plugin`, which jobs publish. A job ends once `finish-NAME` is there.


def add_job(jobs, **fields):
    """Straight into the store."""
    from plugat_service.jobs.records import JobSpec
    from plugat_service.storage.store import now

    usual = {"kind": "train", "name": "p", "digest": "", "fingerprint": "", "options": {}, "columns": {}}
    with tempfile.TemporaryDirectory() as inputs:
        Path(inputs, "examples").write_text(json.dumps({"text": "a"}))
        return jobs.add(JobSpec(created_at=now(), **usual | fields), Path(inputs))


def count_steps(assignment, progress):
    from plugat.progress import Progress
    from plugat_service.jobs.workspace import DeclinedError

    folder, name, saved = Path(os.environ[FOLDER]), assignment.spec.name, assignment.workspace.work / "step"
    if (folder / f"crash-{name}").exists():
        raise RuntimeError("as the test asked")
    if os.environ.get("STAND_IN_DECLINES"):
        raise DeclinedError("It is not for this worker.")
    first = int(saved.read_text()) if saved.exists() else 0
    for step in itertools.count(first + 1):
        saved.write_text(str(step))
        progress(Progress(f"training, resumed at step {first}" if first else "training", 0.5))
        if (folder / f"finish-{name}").exists():
            break
        time.sleep(0.1)
    shutil.copy(folder / "plugin", assignment.workspace.plugin)


if __name__ == "__main__":
    if sys.argv[1:] == ["job"]:
        from plugat_service.jobs import process

        process.main(count_steps)
    else:
        from plugat_cli.main import main
        from plugat_service.jobs import supervisor

        supervisor.COMMAND = (sys.executable, "-P", __file__, "job")
        main()
