"""What an operator can set. A field with help text is also an option of `serve` or `worker`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plugat.limits import MAX_TEXT_CHARS
from plugat.source import ModelSource

MB = 2**20


def _setting(default: float | None, description: str, *, least: float = 1, most: float | None = None) -> Any:
    return field(default=default, metadata={"help": description, "least": least, "most": most})


@dataclass(frozen=True)
class Limits:
    max_body_mb: int = _setting(2, "The largest JSON body.")
    max_texts: int = _setting(256, "Texts in one request.")
    max_text_chars: int = _setting(MAX_TEXT_CHARS, "Characters in one text to predict.")
    max_analysis_chars: int = _setting(1000, "Characters in one text to explain or attack.")
    analysis_s: float = _setting(20.0, "How long explaining or attacking one text may take.", least=0.1)
    max_dataset_mb: int = _setting(512, "The largest data set.")
    max_plugin_mb: int = _setting(256, "The largest plugin file.")
    max_queue_tokens: int = _setting(65_536, "Waiting tokens, past which a request gets a 429.")
    max_batch_tokens: int | None = _setting(None, "Tokens in a batch.  [default: 1024 on a CPU, else 16384]")
    plugin_cache_mb: int = _setting(1024, "Plugins kept in memory, by the size of their files.")
    stall_s: float = _setting(30.0, "How long a client may pause while it sends a body.", least=0.1)
    drain_s: float = _setting(25.0, "How long SIGTERM waits for requests in progress.", least=0, most=86_400)


@dataclass(frozen=True)
class Running:
    """How a process uses its machine, and runs jobs on it."""

    threads: int | None = _setting(None, "For the model.  [default: OMP_NUM_THREADS, or the CPU limit]")
    job_nice: int = _setting(10, "How far a job's priority is lowered.", least=0, most=19)
    job_lease_s: float = _setting(15.0, "A job whose worker is silent this long is taken over.")
    job_checkpoint_s: float = _setting(15.0, "How often a training job saves its state.", least=0)

    @property
    def beat_s(self) -> float:
        """How often a lease is renewed, a cancellation looked for, and the store searched for jobs."""
        return min(self.job_lease_s / 10, 1.0)


@dataclass(frozen=True)
class Config:
    """Everything that `serve` needs."""

    source: ModelSource
    store: Path | None = None  # None: a temporary folder
    plugins: tuple[Path, ...] = ()
    force: bool = False
    default_plugin: str | None = None
    redis_url: str | None = field(default=None, repr=False)
    admin_key: str | None = field(default=None, repr=False)
    predict_key: str | None = field(default=None, repr=False)
    hide_scores: bool = False
    limits: Limits = Limits()
    running: Running = Running()
