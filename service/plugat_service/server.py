"""`plugat serve`: the service behind uvicorn, until SIGTERM or Ctrl-C."""

import gc
import signal
import socket
import sys
import threading
from contextlib import suppress

import uvicorn

from plugat.errors import InputError, ModelError
from plugat_service.config import Config
from plugat_service.logs import log, start_logging
from plugat_service.threads import limit_threads, repeating


def serve(config: Config, *, host: str, port: int) -> None:
    start_logging()
    limit_threads(config.worker.threads)
    from plugat_service.api.app import create_app  # after the limit, since this loads numpy
    from plugat_service.service import open_service
    from plugat_service.serving.isolation import DEVICE_FAILED

    # The model's thread takes the GIL back after every operator. At the default of 5 ms a time, a
    # thread that is busy in Python, such as a guard on a long text, would slow it many times over.
    sys.setswitchinterval(0.0002)
    # uvicorn finishes its requests, then raises the signal again. Make that an exception, so that the
    # service is closed in order.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    device_failed = threading.Event()
    with suppress(KeyboardInterrupt), _bind(host, port) as listener, open_service(config) as service:
        settings = uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=75,  # longer than a load balancer's usual 60 s, so that it closes first
            timeout_lame_duck=config.limits.leave_s,
            timeout_graceful_shutdown=round(config.limits.drain_s),
        )
        gc.freeze()  # or each full collection walks all of torch and transformers, and stalls requests
        listener.listen(settings.backlog)
        address = f"[{host}]" if ":" in host else host
        log(
            "listening",
            url=f"http://{address}:{listener.getsockname()[1]}",
            model=service.model.name,
            plugins=service.registry.names(),
            store=service.store.location,
            admin_key_file=None if config.admin_key else f"{service.store.location}/admin-key",
        )
        server = uvicorn.Server(settings)

        def leave_if_the_device_failed() -> None:
            """Only a new process mends that, and Compose restarts nothing that is merely unhealthy."""
            if service.scheduler.device_failed:
                device_failed.set()
                server.should_exit = True

        with repeating(leave_if_the_device_failed, every_s=0.5):
            server.run([listener])
    log("stopped")
    if device_failed.is_set():
        raise ModelError(DEVICE_FAILED)


def _bind(host: str, port: int) -> socket.socket:
    """Take the port before the model loads, so that a clash is reported at once. It does not listen yet."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. See --host and --port."
        ) from None
    return listener
