"""`plugat worker`: runs jobs until SIGTERM or Ctrl-C, and waits out any absence of Redis."""

import logging
import signal
import time
from collections.abc import Callable
from pathlib import Path

from redis import RedisError

from plugat.source import ModelSource
from plugat_service.config import WorkerConfig
from plugat_service.errors import NotFoundError
from plugat_service.jobs.queue import Tickets
from plugat_service.jobs.records import Jobs
from plugat_service.jobs.supervisor import Supervisor
from plugat_service.logs import log, start_logging
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import Store
from plugat_service.threads import limit_threads


def work(
    source: ModelSource, root: Path, url: str, running: WorkerConfig, *, alive_file: Path | None
) -> None:
    start_logging()
    limit_threads(running.threads)
    store = Store(root)
    jobs = Jobs(store, Registry(store))
    tickets = Tickets(url, store, jobs)
    alive: Callable[[], None] = alive_file.touch if alive_file else lambda: None
    supervisor = Supervisor(store, source, running, alive=alive)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: supervisor.stopping.set())

    log("worker started", store=store.root)
    with tickets.issuing(every_s=running.beat_s):
        while not supervisor.stopping.is_set():
            try:
                job_id = tickets.take()
                alive()
                if job_id:
                    supervisor.run(jobs.get(job_id))
            except NotFoundError:  # deleted while its ticket waited
                continue
            except Exception as error:
                if not isinstance(error, RedisError):  # that is logged once, where tickets are issued
                    log("worker could not take a job", level=logging.ERROR, error=error)
                time.sleep(running.beat_s)
    log("stopped")
