"""The `rocal` command. Only `main` is public: see docs/command-line.md."""

import argparse
import json
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import NoReturn

from rocal import __version__
from rocal.cli import bench, check, info, preview, selftest
from rocal.cli.output import Status, complain, write
from rocal.cli.script import from_script
from rocal.errors import RocalError, without_secrets

__all__ = ["main"]

_COMMANDS = {"info": info, "check": check, "preview": preview, "bench": bench, "selftest": selftest}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, by default the process's own, and returns its exit status."""
    try:
        options = _parser().parse_args(arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        return _run(options)
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return Status.PIPE_CLOSED
    except (RocalError, MemoryError) as error:
        complain("error", error)
    except Exception as error:  # Left to Python, it would exit with 1, which means damage.
        lines = traceback.format_exception(type(error), error, from_script(error))
        sys.stderr.write(without_secrets("".join(lines)))
    return Status.FAILED


def _run(options: argparse.Namespace) -> int:
    # Whatever a user's script prints must not end up among the results.
    with warnings.catch_warnings(), redirect_stdout(sys.stderr):
        warnings.showwarning = lambda message, *_, **__: complain("warning", message)
        outcome = _COMMANDS[options.command].run(options)
    if options.json:
        print(json.dumps(_without_secrets_in(outcome.report), indent=2), flush=True)
    else:
        write(outcome.lines, sys.stdout)
    return outcome.status


def _without_secrets_in(report: object) -> object:
    """A report with the passwords and tokens taken out of all of its URLs."""
    if isinstance(report, dict):
        return {key: _without_secrets_in(value) for key, value in report.items()}
    if isinstance(report, list):
        return list(map(_without_secrets_in, report))
    return without_secrets(report) if isinstance(report, str) else report


class _Parser(argparse.ArgumentParser):
    """A parser whose errors show no secrets. They quote the arguments, which may be URLs."""

    def error(self, message: str) -> NoReturn:
        super().error(without_secrets(message))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "rocal", description="Checks data sets and GPUs, and shows and times pipelines."
    )
    parser.add_argument("--version", action="version", version=f"rocal {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        command.add_argument("--json", action="store_true", help="print one JSON object")
        module.add_arguments(command)
    return parser
