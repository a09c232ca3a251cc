"""Attaching to Ray, and running work units on it. A process is attached to one cluster at a time."""

import atexit
import itertools
import logging
import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

import pyarrow as pa

from icewake_shared.errors import IcewakeError, redact
from icewake_workers.delta.halt import Halt
from icewake_workers.delta.on_ray import RayUnavailableError, local
from icewake_workers.delta.units import Job, Unit
from icewake_workers.lake.files import ReadStats

T = TypeVar("T")

_PROBE_SECONDS = 2
_ATTACH_SECONDS = 30
_REST_SECONDS = 30  # after a failed attach, so that each statement does not wait anew


def _prepare_worker() -> None:
    if home := os.environ.get(local.USER_HOME_VARIABLE):
        os.environ["HOME"] = home  # only Ray's daemons need the private one; cloud credentials are in the user's
    pa.set_cpu_count(1)  # Ray gave this task one core


def _run_unit(unit: Unit, *inputs: Any) -> Iterator[Any]:
    """Runs on a Ray worker. Its last item is what it read, or the error that stopped it."""
    _prepare_worker()
    stats = ReadStats()
    try:
        yield from (
            item for item in unit.run(stats, *inputs)
        )  # Ray sends to its generators, which a plain iterator refuses
    except IcewakeError as error:
        yield error
    else:
        yield stats


def _run_job(job: Job[T]) -> tuple[T | IcewakeError, ReadStats, list[str]]:
    _prepare_worker()
    stats = ReadStats()
    created: list[str] = []
    try:
        return job(stats, created.append), stats, created
    except IcewakeError as error:
        return error, stats, created


def packed(batch: pa.RecordBatch) -> pa.Buffer:
    """Only its own rows, also if it is a slice."""
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


@cache
def as_task(function: Callable[..., Any]) -> Any:
    import ray

    return ray.remote(function)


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


@contextmanager
def attached(address: str, token: str | None, halt: Halt) -> Iterator["Cluster"]:
    """Whatever goes wrong with Ray inside becomes a RayUnavailableError."""
    address = _attachment.ensure(address, token)
    import ray

    cluster = None
    try:
        cluster = Cluster(address, halt)
        yield cluster
    except (RayUnavailableError, ray.exceptions.RayError, ray.exceptions.RpcError) as error:
        cluster = None
        if not isinstance(error, ray.exceptions.RayTaskError):
            _attachment.forget(address)
        raise RayUnavailableError(redact(str(error)).strip().rpartition("\n")[2]) from None
    finally:
        for task in cluster.running if cluster else ():
            ray.cancel(task)


class Cluster:
    def __init__(self, address: str, halt: Halt) -> None:
        import ray

        self._ray, self._address, self._halt = ray, address, halt
        self.running: deque[Any] = deque()
        self.width = 2 * int(ray.cluster_resources().get("CPU", 0))
        if not self.width:
            raise RayUnavailableError("the cluster has no CPUs")

    def _wait(self) -> None:
        while not self._ray.wait([self.running[0]], timeout=_PROBE_SECONDS, fetch_local=False)[0]:
            _probe(self._address)
            self._halt.check()
        self._halt.check()

    def get(self, reference: Any) -> Any:
        _probe(self._address)
        if isinstance(item := self._ray.get(reference), IcewakeError):
            raise item
        # A copy: Ray may end a process that still holds one of its objects when their node goes down.
        return pa.ipc.open_stream(packed(item)).read_next_batch() if isinstance(item, pa.RecordBatch) else item

    def references(self, units: Sequence[Unit], inputs: Sequence[Sequence[Any]] = ()) -> Iterator[Any]:
        """To each unit's items followed by what it read, in order. `inputs` has further arguments for each."""
        waiting, task = zip(units, inputs or itertools.repeat(()), strict=False), as_task(_run_unit)
        while True:
            for unit, more in itertools.islice(waiting, self.width - len(self.running)):
                self.running.append(task.remote(unit, *more))
            if not self.running:
                return
            while True:
                self._wait()
                if (reference := next(self.running[0], None)) is None:
                    break
                yield reference
            self.running.popleft()

    def results(
        self, jobs: Iterator[Job[T]], unfinished: deque[Job[T]], on_create: Callable[[str], None]
    ) -> Iterator[tuple[T, ReadStats]]:
        """In order. `unfinished` holds the jobs that have been taken and have no result yet."""

        def finish() -> tuple[T | IcewakeError, ReadStats]:
            self._wait()
            result, stats, created = self._ray.get(self.running.popleft())
            for path in created:
                on_create(path)
            return result, stats

        try:
            while True:
                for job in itertools.islice(jobs, self.width - len(self.running)):
                    unfinished.append(job)
                    self.running.append(as_task(_run_job).remote(job))
                if not self.running:
                    return
                result, stats = finish()
                if isinstance(result, IcewakeError):
                    raise result
                unfinished.popleft()
                yield result, stats
        except IcewakeError:
            while self.running:  # their files must be known, to be deleted
                finish()
            raise
