"""Starts Dask workers on this machine, or joins a cluster that is running."""

import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from dask.system import CPU_COUNT

from geoaqua.core.errors import ClusterError, InputError, root_cause
from geoaqua.core.streaming import current_client
from geoaqua.engine.device import gpu_count, parse_device
from geoaqua.workflow.settings import BatchSettings

log = logging.getLogger(__name__)

MAX_WORKERS = 256
CONNECT_SECONDS = 30
_LOOPBACK = "127.0.0.1"
_CORES_PER_WORKER = 4
_CONFIG = {
    # Dask's setting hands each block's memory back to the system, to be faulted in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


@contextmanager
def cluster_for(
    settings: BatchSettings,
    device: str,
    note: Callable[[str], None] = log.warning,
    *,
    is_command: bool = False,
) -> Iterator[None]:
    """Makes the cluster that `settings` ask for Dask's scheduler. Without one, nothing changes.

    Several GPUs get a worker each unasked, but only from a command: new processes would import a
    user's script again.
    """
    if settings.scheduler and settings.workers is not None:
        raise InputError("--workers starts a cluster and --scheduler joins one. Give one of them.")
    workers = settings.workers
    if is_command and workers is None and not settings.scheduler and len(_gpus(device)) > 1:
        workers = "auto"
    with ExitStack() as closing:
        if settings.scheduler:
            if is_command:  # Dask would add its traceback to our line about a lost scheduler.
                from distributed.utils import silence_logging_cmgr

                closing.enter_context(silence_logging_cmgr(logging.CRITICAL))
            client = closing.enter_context(_join(settings.scheduler))
        elif specs := worker_specs(workers, device):
            client = _start(specs, closing)
        else:
            client = current_client()
        if client and not client.nthreads():
            note("the cluster has no workers yet; waiting for the first")
        yield


def worker_specs(workers: int | str | None, device: str) -> dict[str, dict[str, Any]]:
    """The options of each worker to start, by its name."""
    if not (count := worker_count(workers)):
        return {}
    from geoaqua.core.cluster_stream import CPU, GPU, TASKS_PER_GPU

    specs: dict[str, dict[str, Any]] = {
        f"cpu-{number}": {
            "nthreads": max((CPU_COUNT + number) // count, 1),
            "resources": {CPU: 1},
            "env": {"CUDA_VISIBLE_DEVICES": ""},
        }
        for number in range(count)
    }
    for number, visible in enumerate(_gpus(device)):
        specs[f"gpu-{number}"] = {
            "nthreads": TASKS_PER_GPU,
            "resources": {GPU: 1},
            "env": {"CUDA_VISIBLE_DEVICES": visible},
        }
    return specs


def worker_count(workers: int | str | None) -> int:
    typed = str(workers or 0).strip().lower()
    if typed == "auto":
        return max(CPU_COUNT // _CORES_PER_WORKER, 1)
    if not typed.isdecimal() or int(typed) > MAX_WORKERS:
        raise InputError(f"workers {workers}: give auto, or a number from 0 to {MAX_WORKERS}.")
    return int(typed)


def _gpus(typed: str) -> list[str]:
    """CUDA_VISIBLE_DEVICES for each GPU worker, within what this process was given."""
    device = parse_device(typed)
    count = 0 if device == "cpu" else gpu_count()
    given = os.environ.get("CUDA_VISIBLE_DEVICES")
    visible = [name.strip() for name in given.split(",")] if given else list(map(str, range(count)))
    # A worker must find cuda:N under that number.
    return [",".join(visible)][:count] if ":" in device else visible[:count]


def _start(specs: dict[str, dict[str, Any]], closing: ExitStack) -> Any:
    from distributed import Client, Nanny, Scheduler, SpecCluster

    # Even with no dashboard each has a status page, which by default listens everywhere.
    private: dict[str, Any] = {
        "host": _LOOPBACK,
        "dashboard": False,
        "dashboard_address": f"{_LOOPBACK}:0",
    }
    # Failures reach the user as messages; the logs would repeat them with their arguments.
    # Streaming bounds the memory, so Dask need not pause or end a worker for an even share of it.
    shared: dict[str, Any] = private | {"silence_logs": logging.CRITICAL, "memory_limit": 0}
    # A terminal sends Ctrl-C to the workers too. It is for this process to end them.
    shared["preload"] = ["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"]
    closing.enter_context(dask.config.set(_CONFIG))
    cluster = SpecCluster(
        scheduler={"cls": Scheduler, "options": private | {"port": 0}},
        workers={name: {"cls": Nanny, "options": shared | own} for name, own in specs.items()},
        silence_logs=logging.CRITICAL,
    )
    client = closing.enter_context(Client(closing.enter_context(cluster)))
    closing.callback(_end_workers, cluster)
    client.wait_for_workers(len(specs))
    return client


def _end_workers(cluster: Any) -> None:
    """They hold nothing that counts, and asked to close they would first finish their blocks."""
    for nanny in cluster.workers.values():
        nanny.close_gracefully()  # so that it starts no other
        if nanny.pid:
            with suppress(OSError):
                os.kill(nanny.pid, signal.SIGTERM)


def _join(scheduler: str) -> Any:
    from distributed import Client

    is_file = scheduler.lower().endswith(".json") or Path(scheduler).is_file()
    if is_file and not Path(scheduler).is_file():  # Dask would wait for it without end.
        raise InputError(f"scheduler {scheduler}: no such file. Start the scheduler first.")
    try:
        return Client(
            **{"scheduler_file" if is_file else "address": scheduler}, timeout=CONNECT_SECONDS
        )
    except (OSError, ValueError, KeyError) as error:
        raise ClusterError(
            f"scheduler {scheduler}: cannot be reached ({root_cause(error)}). "
            "Give its address, such as tcp://HOST:8786, or its scheduler file."
        ) from error
