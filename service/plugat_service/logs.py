"""Logs as JSON lines on stderr. Nothing that a user typed goes into them."""

import json
import logging
import traceback
import warnings
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
_logger = logging.getLogger("plugat")


def log(
    event: str, *, level: int = logging.INFO, error: BaseException | None = None, **fields: object
) -> None:
    _logger.log(level, event, exc_info=error, extra={"fields": fields})


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    warnings.formatwarning = lambda message, *_, **__: str(message)  # without the line of code that gave it
    _logger.setLevel(logging.INFO)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            "request_id": request_id.get(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message can quote a text, so only its type and its frames are kept.
            line["error"] = type(error).__name__
            line["cause"] = error.strerror if isinstance(error, OSError) else None
            frames = traceback.extract_tb(error.__traceback__)
            line["traceback"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return json.dumps({key: value for key, value in line.items() if value is not None}, default=str)
