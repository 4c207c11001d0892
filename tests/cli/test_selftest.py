"""rocal selftest."""

import json
import sys

import numpy as np
import pytest

from rocal import _native, cli
from rocal.backends.arrays import ArrayTask
from rocal.backends.cpu import CpuBackend
from rocal.backends.tasks import StageTask
from rocal.cli import selftest, selftest_families
from rocal.cli.selftest_families import FAMILIES, declared


def test_the_families_use_every_gather_map_step_and_array_kernel(tmp_path, monkeypatch):
    tasks, run = [], CpuBackend.run
    monkeypatch.setattr(
        CpuBackend, "run", lambda self, new, *rest: tasks.extend(new) or run(self, new, *rest)
    )
    specs = []
    for family in FAMILIES:
        (tmp_path / family).mkdir()
        pipe = declared(family, tmp_path / family, "cpu")
        assert list(pipe)
        specs += [stage.spec for stage in pipe.engine.program.stages]
        pipe.close()
    assert any(isinstance(task, StageTask) for task in tasks)
    used = {task.kernel for task in tasks if isinstance(task, ArrayTask)}
    for spec in specs:
        used |= {spec.gather.kind, spec.gather.map, *(step.name for step in spec.steps)}
        used.add(f"round_{spec.target.dtype}")  # A store rounds by the same function.
    listed = _native.Gather, _native.Map, _native.Step, _native.ArrayKernel
    assert {name for each in listed for name in each.__members__} - used == set()


def test_a_gpu_that_is_right_passes(gpu, capsys):
    assert cli.main(["selftest", "--only", "masks", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [(each["family"], each["verdict"]) for each in report["results"]] == [
        ("masks", "passed")
    ]
    assert report["system"]["gpus"]


def test_every_family_passes(real_gpu, capsys):
    assert cli.main(["selftest"]) == 0, capsys.readouterr().out


def test_skipped_checks_are_not_called_a_success(gpu, monkeypatch, capsys):
    command = [sys.executable, "-c", f"raise SystemExit({selftest.SKIPPED})"]
    monkeypatch.setattr(selftest, "_command", lambda *_: command)
    assert cli.main(["selftest", "--only", "video-engines"]) == 0
    assert capsys.readouterr().out.endswith("None of these checks applies to this GPU.\n")


def test_one_wrong_value_is_found(monkeypatch, capsys):
    results = selftest_families._results

    def spoiled(family, device, device_id):
        found, statistics = results(family, "cpu", device_id)
        found["noise"][2][3, 4, 1] ^= np.uint8(4 * (device == "gpu"))
        return found, statistics

    monkeypatch.setattr(selftest_families, "_results", spoiled)
    monkeypatch.setattr(selftest_families.Balance, "host_helps", True)
    assert selftest_families.check("effects", 0) == 1
    assert (
        capsys.readouterr().out
        == "noise: in sample 2, of shape (9, 17, 3), 1 values differ by up to 4\n"
    )


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("import os; os.kill(os.getpid(), 9)", "It crashed: Killed."),
        ("import time; time.sleep(60)", "It did not finish in 1 seconds."),
        ("raise SystemExit('a fault')", "a fault"),
    ],
)
def test_a_check_that_ends_badly_is_reported_with_the_others(
    gpu, monkeypatch, capsys, script, message
):
    scripts = {"png": script, "audio": "pass"}
    monkeypatch.setattr(
        selftest, "_command", lambda family, _: [sys.executable, "-c", scripts[family]]
    )
    assert cli.main(["selftest", "--only", "png", "audio", "--timeout", "1"]) == 1
    *_, png, detail, audio, verdict = map(str.split, capsys.readouterr().out.splitlines())
    assert (png[:2], detail, audio[:2]) == (["png", "failed"], message.split(), ["audio", "passed"])
    assert verdict[:3] == ["1", "check", "failed."]
