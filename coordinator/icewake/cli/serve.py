"""`icewake serve`: the scheduler, with its metrics."""

import logging
import signal
import threading
from collections.abc import Sequence

from prometheus_client import start_http_server

from icewake.session import Session
from icewake_shared.errors import ConfigError
from icewake_shared.settings import Settings

log = logging.getLogger(__name__)


def stop_on_signals() -> threading.Event:
    """The first signal asks for an orderly stop. A second Ctrl-C ends the process at once."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # From another thread: the interrupted one may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handle)
    return stop


def run_coordinator(settings: Settings, host: str, ports: Sequence[int]) -> None:
    stop = stop_on_signals()
    with Session(settings) as session:
        port = _serve_metrics(host, ports)
        where = "on Celery workers" if settings.redis_url else "in this process"
        log.info("The coordinator is ready. Tasks run %s. Metrics: http://%s:%d/metrics", where, host, port)
        session.tasks.serve(stop)
        log.info("The coordinator is stopping.")


def _serve_metrics(host: str, ports: Sequence[int]) -> int:
    for port in ports:
        try:
            return start_http_server(port, host)[0].server_port
        except OSError as error:
            reason = error.strerror
    raise ConfigError(f"Cannot listen on {host}:{port}: {reason}. Choose another port with --port.")
