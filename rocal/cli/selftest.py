"""Checks that the GPU gives the CPU's results, and prints a report to paste into a bug."""

import argparse
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from rocal.backends.gpu.device import open_gpu
from rocal.backends.threads import usable_cores
from rocal.cli import info
from rocal.cli.output import Outcome, Status, counted, progress
from rocal.cli.selftest_families import FAMILIES, SKIPPED
from rocal.graph.arguments import integer, number

_SHOWN_LINES = 12  # Of a failed check's output.
_LONGEST_SECONDS = 86400
_CHECKS_AT_ONCE = 4  # Most of a check's time goes to starting the driver and to compiling.


class Result(NamedTuple):
    """How the check of one family of kernels ended."""

    family: str
    verdict: str  # "passed", "skipped" or "failed".
    seconds: float
    details: list[str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device-id", type=int, default=0, help="which GPU (default: 0)")
    parser.add_argument(
        "--only", nargs="+", choices=FAMILIES, metavar="FAMILY", help=f"of {', '.join(FAMILIES)}"
    )
    parser.add_argument(
        "--timeout", type=float, default=180, help="seconds for each family (default: 180)"
    )


def run(options: argparse.Namespace) -> Outcome:
    timeout = number("--timeout", options.timeout, 1, _LONGEST_SECONDS)
    open_gpu(integer("--device-id", options.device_id, 0))  # Its error says what to install.
    system, results = info.run(options), []
    families = options.only or list(FAMILIES)
    check = partial(_check, device_id=options.device_id, timeout=timeout)
    pool = ThreadPoolExecutor(min(_CHECKS_AT_ONCE, usable_cores()))
    try:
        with progress("Checking", len(families), "family") as bar:
            for result in pool.map(check, families):
                results.append(result)
                bar.update(1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    failed = [each for each in results if each.verdict == "failed"]
    lines = [*system.lines, "", f"GPU {options.device_id} against the CPU:"]
    for family, verdict, seconds, details in results:
        lines.append(f"  {family:18}{verdict:8}{seconds:6.1f} s")
        lines += [f"      {line}" for line in details]
    if failed:
        lines.append(f"{counted(len(failed), 'check')} failed. Please report all of this as a bug.")
    elif any(each.verdict == "passed" for each in results):
        lines.append("The GPU gave the same bits as the CPU.")
    else:
        lines.append("None of these checks applies to this GPU.")
    report = {"system": system.report, "results": [each._asdict() for each in results]}
    return Outcome(report, lines, Status.DAMAGED if failed else Status.OK)


def _check(family: str, device_id: int, timeout: float) -> Result:
    """Each check has a process of its own, so that one which crashes or hangs spoils no other."""
    started = time.perf_counter()
    try:
        child = subprocess.run(
            _command(family, device_id),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        return Result(family, "failed", timeout, [f"It did not finish in {timeout:g} seconds."])
    details = child.stdout.splitlines()[-_SHOWN_LINES:] if child.returncode else []
    if child.returncode < 0:
        details.append(f"It crashed: {signal.strsignal(-child.returncode)}.")
    verdict = {0: "passed", SKIPPED: "skipped"}.get(child.returncode, "failed")
    return Result(family, verdict, time.perf_counter() - started, details)


def _command(family: str, device_id: int) -> list[str]:
    script = (
        f"import sys; sys.path[:] = {sys.path!r}; from rocal.cli.selftest_families import check; "
        f"sys.exit(check({family!r}, {device_id}))"
    )
    return [sys.executable, "-c", script]
