"""Attaching to Ray, and running work units on it. A process is attached to one cluster at a time."""

import atexit
import itertools
import logging
import os
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa

from icewake_shared.errors import IcewakeError, redact
from icewake_workers.delta.halt import Halt
from icewake_workers.delta.on_ray import RayUnavailableError, local
from icewake_workers.delta.units import Unit
from icewake_workers.lake.files import ReadStats

_PROBE_SECONDS = 2
_ATTACH_SECONDS = 30
_REST_SECONDS = 30  # after a failed attach, so that each statement does not wait anew


def _run_unit(unit: Unit) -> Iterator[Any]:
    """Runs on a Ray worker. Its last item is what it read, or the error that stopped it."""
    if home := os.environ.get(local.USER_HOME_VARIABLE):
        os.environ["HOME"] = home  # only Ray's daemons need the private one; cloud credentials are in the user's
    pa.set_cpu_count(1)  # Ray gave this task one core
    stats = ReadStats()
    try:
        yield from unit.run(stats)
    except IcewakeError as error:
        yield error
    else:
        yield stats


@cache
def _own_ray() -> local.LocalRay:
    started = local.LocalRay()
    atexit.register(started.stop)
    return started


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and parts.port and not parts.scheme:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise RayUnavailableError("the address must be 'local', or the host:port of a cluster's head")


def _probe(address: str) -> None:
    """Ray's own calls block, or end the process, when the head is gone."""
    try:
        socket.create_connection(_host_and_port(address), _PROBE_SECONDS).close()
    except OSError as error:
        raise RayUnavailableError(f"no connection: {error.strerror or error}") from None


class _Attachment:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._address: str | None = None
        self._attaching: Future[None] | None = None
        self._failure: tuple[float, str] = (0, "")

    def ensure(self, address: str, token: str | None) -> str:
        with self._lock:
            if address == "local":
                address, token = _own_ray().address, _own_ray().token
            try:
                _probe(address)
            except RayUnavailableError:
                self.forget(address)
                raise
            if address != self._address:
                self._attach(address, token)
                self._address = address
            return address

    def forget(self, address: str) -> None:
        """A head that has restarted must be attached to anew."""
        if address == self._address:
            self._address = None

    def _attach(self, address: str, token: str | None) -> None:
        if time.monotonic() < self._failure[0] or (self._attaching and not self._attaching.done()):
            raise RayUnavailableError(self._failure[1])
        os.environ.update(local.QUIET | (local.token_environment(token) if token else {}))
        if _host_and_port(address)[0] in ("127.0.0.1", "localhost", "::1"):
            os.environ.update(local.LOOPBACK)
        # By default a driver ends its whole process once the head has been gone for a minute.
        os.environ.setdefault("RAY_gcs_rpc_server_reconnect_timeout_s", str(10**8))
        attaching = self._attaching = Future()
        threading.Thread(target=_initialise, args=(address, attaching), name="icewake-ray", daemon=True).start()
        try:
            attaching.result(_ATTACH_SECONDS)
        except Exception as error:
            reason = redact(str(error)).strip().partition("\n")[0] or "no answer"
            self._failure = (time.monotonic() + _REST_SECONDS, reason)
            raise RayUnavailableError(reason) from None


def _initialise(address: str, outcome: Future[None]) -> None:
    try:
        import ray

        if ray.is_initialized():
            ray.shutdown()
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        outcome.set_result(None)
    except Exception as error:
        outcome.set_exception(error)


_attachment = _Attachment()


def run_on_ray(
    units: Sequence[Unit], address: str, token: str | None, halt: Halt
) -> Iterator[pa.RecordBatch | ReadStats]:
    """Each unit's batches followed by what it read, in the units' order."""
    address = _attachment.ensure(address, token)
    import ray

    running: deque[Any] = deque()
    try:
        cpus = int(ray.cluster_resources().get("CPU", 0))
        if not cpus:
            raise RayUnavailableError("the cluster has no CPUs")
        remote = ray.remote(_run_unit)
        waiting = iter(units)
        while True:
            running.extend(remote.remote(unit) for unit in itertools.islice(waiting, 2 * cpus - len(running)))
            if not running:
                return
            item = None
            while not isinstance(item, ReadStats):
                while not ray.wait([running[0]], timeout=_PROBE_SECONDS)[0]:
                    _probe(address)
                    halt.check()
                halt.check()
                item = ray.get(next(running[0]))
                if isinstance(item, IcewakeError):
                    raise item
                yield item
            running.popleft()
    except (RayUnavailableError, ray.exceptions.RayError, ray.exceptions.RpcError) as error:
        running.clear()
        if not isinstance(error, ray.exceptions.RayTaskError):
            _attachment.forget(address)
        raise RayUnavailableError(redact(str(error)).strip().rpartition("\n")[2]) from None
    finally:
        for task in running:
            ray.cancel(task)
