"""Runs the `rocal` command in this process."""

import json

from rocal.cli import main


def rocal(capsys, *arguments, status=0):
    """What it printed, as `out` and `err`."""
    capsys.readouterr()
    ended, printed = main(list(map(str, arguments))), capsys.readouterr()
    assert ended == status, printed
    return printed


def report_of(capsys, *arguments, status=0):
    return json.loads(rocal(capsys, *arguments, "--json", status=status).out)


def check(capsys, *arguments, damaged=False):
    return report_of(capsys, "check", *arguments, status=int(damaged))


def paths(entries):
    return [each["path"] for each in entries]


def counts(report):
    return {each["name"] or each["label"]: each["count"] for each in report["classes"]}
