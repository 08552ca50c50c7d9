"""Writing a file so that a reader, or a crash, never meets half of it."""

import os
import uuid
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    aside = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with aside.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # name the file that was asked for
    finally:
        aside.unlink(missing_ok=True)
