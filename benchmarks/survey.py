"""Every command and public function, on a small input and on one ten times as large.

    python benchmarks/survey.py                  # everything
    python benchmarks/survey.py sites 'frames*'  # some cases; start-up is a name too

Times are CPU seconds of all threads, after a first run that loads the libraries. Each case has a
process of its own, whose peak memory is given. Generated inputs stay in benchmarks/work/survey.
"""

import argparse
import logging
import multiprocessing
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from survey_cases import CASES, COMMANDS, Job, tiny_files

GROWTH = 10
# Caches and the machine's own noise account for this much.
TOLERANCE = 1.3
START_UP = "start-up"


class Cost(NamedTuple):
    seconds: float
    gibibytes: float


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def cost_of(job: Job) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        started = cpu_seconds()
        job(Path(folder, "out"))
        seconds = cpu_seconds() - started
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30)


def costs_of(name: str, size: int) -> tuple[Cost, Cost]:
    logging.getLogger("geoaqua").setLevel(logging.ERROR)
    small = CASES[name].prepare(size)
    cost_of(small)
    return cost_of(small), cost_of(CASES[name].prepare(GROWTH * size))


def apart[T](function: Callable[..., T], *arguments: object) -> T:
    # A fork server's children do not inherit this process's peak of memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def survey(name: str, scale: float) -> bool:
    """Prints a row, and returns whether the case grows no faster than its input."""
    case = CASES[name]
    size = max(round(case.size * scale), 1)
    try:
        for each in (size, GROWTH * size):
            case.prepare(each)
    except FileNotFoundError as lack:
        print(f"| {name} | left out: {lack} |")
        return True
    small, large = apart(costs_of, name, size)
    growth = large.seconds / small.seconds
    is_linear = max(growth, large.gibibytes / small.gibibytes) <= TOLERANCE * GROWTH
    cells = [
        name,
        case.input.format(f"{GROWTH * size:,}"),
        f"{small.seconds:.2f}",
        f"{large.seconds:.1f}",
        f"{growth:.1f}x{'' if is_linear else ' FASTER THAN ITS INPUT'}",
        f"{small.gibibytes:.2f}, {large.gibibytes:.2f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return is_linear


def start_up() -> None:
    print("\n| Command, on a tiny input | CPU s |\n|---|---|")
    files = tiny_files()
    for command in COMMANDS:

        def run(out: Path, command: str = command) -> None:
            words = [word.format(out=out, **files) for word in shlex.split(command)]
            subprocess.run(
                [sys.executable, "-m", "geoaqua", *words], check=True, capture_output=True
            )

        print(f"| `{command.split()[0]}` | {cost_of(run).seconds:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=["*"], help=", ".join([*CASES, START_UP]))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    given = parser.parse_args()
    os.environ["OMP_WAIT_POLICY"] = "passive"  # Idle threads of torch would count as work.
    known = [*CASES, START_UP]
    if unknown := [one for one in given.cases if not any(fnmatch(name, one) for name in known)]:
        parser.error(f"no case is called {unknown[0]}")
    chosen = [name for name in known if any(fnmatch(name, one) for one in given.cases)]
    print("| Case | Large input | A tenth, CPU s | Large, CPU s | Growth | GiB |")
    print("|---|---|---|---|---|---|")
    steep = [name for name in chosen if name in CASES and not survey(name, given.scale)]
    if START_UP in chosen:
        start_up()
    if steep:
        sys.exit(f"These grow faster than their input: {', '.join(steep)}")


if __name__ == "__main__":
    main()
