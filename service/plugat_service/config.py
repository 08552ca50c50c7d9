"""What an operator can set. A field with help text is also an option of `serve` or `worker`."""

from dataclasses import dataclass, field
from pathlib import Path

from plugat.errors import InputError
from plugat.limits import MAX_TEXT_CHARS
from plugat.options import check_options, option
from plugat.source import ModelSource

MB = 2**20
FEEDBACK_DAYS = 30  # how long /feedback keeps a text, unless an option says
CALLERS, KEPT_TEXTS = "Callers", "What is kept"  # headings in `serve --help-all`


@dataclass(frozen=True)
class Limits:
    max_body_mb: int = option(2, "The largest JSON body.", 1)
    max_chat_mb: int = option(32, "The largest body from LiteLLM, which sends each picture twice.", 1)
    max_texts: int = option(256, "Texts in one request.", 1)
    max_text_chars: int = option(MAX_TEXT_CHARS, "Characters in one text to predict.", 1)
    max_analysis_chars: int = option(1000, "Characters in one text to explain or attack.", 1)
    analysis_s: float = option(20.0, "How long explaining or attacking one text may take.", 0.1)
    max_dataset_mb: int = option(512, "The largest data set.", 1)
    read_s: float = option(30.0, "Processor time for reading a data set, for each 10 MB of it.", 0.1, 86_400)
    max_read_mb: int = option(1024, "Memory for reading a data set.", 64, 2**24)
    max_plugin_mb: int = option(256, "The largest plugin file.", 1)
    max_queue_tokens: int = option(65_536, "Tokens that may wait in each lane, before a 429.", 1)
    max_batch_tokens: int | None = option(None, "Tokens in a batch. By default 1024 on a CPU, else 16384.", 1)
    plugin_cache_mb: int = option(1024, "Plugins kept in memory, by the size of their files.", 1)
    stall_s: float = option(30.0, "How long a client may pause while it sends a body.", 0.1)
    leave_s: int = option(0, "How long after SIGTERM new requests are still taken.", 0, 3600)
    drain_s: float = option(25.0, "How long SIGTERM waits for requests in progress.", 0, 86_400)

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True)
class WorkerConfig:
    """How a process uses its machine, and runs jobs on it."""

    threads: int | None = option(
        None, "Threads for the model. By default OMP_NUM_THREADS, or the CPU limit.", 1
    )
    job_nice: int = option(10, "How far a job's priority is lowered.", 0, 19)
    job_lease_s: float = option(15.0, "A job whose worker is silent this long is taken over.", 1, 86_400)
    job_checkpoint_s: float = option(15.0, "How often a training job saves its state.", 0)

    def __post_init__(self) -> None:
        check_options(self)

    @property
    def beat_s(self) -> float:
        """How often a lease is renewed, a cancellation looked for, and the store searched for jobs."""
        return min(self.job_lease_s / 10, 1.0)


@dataclass(frozen=True)
class Protection:
    """What callers may choose, and what is made of the model's answers."""

    pin_plugin: bool = option(
        False,
        "Without the admin key, callers cannot choose base, any version, truncate or watch.",
        group=CALLERS,
    )
    allow_any_version: bool = option(
        False,
        "Callers without the admin key can choose base, or a version of a filter that is not live.",
        group=CALLERS,
    )
    review_passes: bool = option(False, "Do not flag a held text for clients that have no third answer.")
    review_as_watched: bool = option(False, "Flag every held text, for every client.", group=CALLERS)
    strict_chats: bool = option(
        False,
        "For LiteLLM: read the system prompt too, and block a chat that has an old harmful message.",
        group=CALLERS,
    )
    label_map: tuple[str, ...] = option(
        (),
        "A harmful label, and its names in the moderation protocols. Repeatable.",
        metavar="LABEL[=NAME,…]",
    )
    probing: bool = option(False, "Send a text to review if it ends a chain of stopped near-copies.")
    probing_minutes: float = option(
        60.0, "How long --probing remembers a text's hashes.", 0.01, 43_200, group=CALLERS
    )
    probing_mb: int = option(64, "The memory that --probing may use.", 1, 16_384, group=CALLERS)

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True)
class Retention:
    """Which of users' texts are kept for moderators, and for how long."""

    capture_days: float = option(
        0.0, "Keep texts sent to review, and a shadow's disagreements, this long. 0 keeps none.", 0, 3650
    )
    verdict_days: float | None = option(
        None,
        f"Keep a text that has a verdict this long. By default --capture-days, or else {FEEDBACK_DAYS}.",
        1e-6,
        3650,
        group=KEPT_TEXTS,
    )
    capture_mb: int = option(
        40,
        "Room for texts that wait, and as much again for verdicts. A text takes 4 KB or more.",
        1,
        400,
        group=KEPT_TEXTS,
    )

    def __post_init__(self) -> None:
        check_options(self)
        if self.days_for_verdicts < self.capture_days:
            raise InputError(
                "--verdict-days must be at least --capture-days: both count from when a text came."
            )

    @property
    def days_for_verdicts(self) -> float:
        return self.verdict_days or self.capture_days or FEEDBACK_DAYS


@dataclass(frozen=True)
class Config:
    """Everything that `serve` needs."""

    source: ModelSource
    store: str | Path | None = None  # a folder or an s3:// URL; None for the base model's own folder
    keep_jobs_days: float | None = None
    plugins: tuple[Path, ...] = ()
    force: bool = False
    default_plugin: str | None = None
    redis_url: str | None = field(default=None, repr=False)
    admin_key: str | None = field(default=None, repr=False)
    predict_key: str | None = field(default=None, repr=False)
    hide_scores: bool = False
    protection: Protection = Protection()
    limits: Limits = Limits()
    worker: WorkerConfig = WorkerConfig()
    moderator_key: str | None = field(default=None, repr=False)
    retention: Retention = Retention()
