import functools
import gc
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import emulator
import forked_workers
import pytest

from rocal.backends.gpu.balance import Balance
from rocal.backends.memory import Pool
from rocal.runtime import processes

ROOT = Path(__file__).parents[1]
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX takes most of the GPU.
os.environ.setdefault("ROCAL_CACHE_DIR", str(ROOT / "build/test-cache"))
# In an install without bytecode, every child process would compile NumPy or PyTorch afresh.
if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
    os.environ.setdefault("PYTHONPYCACHEPREFIX", str(ROOT / "build/test-bytecode"))
# Slow to install and to import. Tests get them with pytest.importorskip.
FRAMEWORKS = (
    *("accelerate", "datasets", "jax", "keras"),
    *("lightning", "ray", "tensorflow", "transformers"),
)


@functools.cache
def gpu_kind():
    """Real, emulated or None. A child process looks, as hip-python loads its library once."""
    probe = "from rocal.backends.gpu.device import open_gpu; print(open_gpu(0).driver.architecture)"
    found = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    if found.returncode == 0:
        return "emulated" if found.stdout.strip() == "emulator" else "real"
    if not importlib.util.find_spec("hip"):
        return None
    os.environ["ROCM_PATH"] = str(emulator.build())
    return "emulated"


def import_framework(policy, importorskip, name, *arguments, **options):
    if name.partition(".")[0] not in FRAMEWORKS:
        return importorskip(name, *arguments, **options)
    if policy == "skip":
        pytest.skip(f"needs {name}: run `make test-all`", allow_module_level=True)
    return importlib.import_module(name)


def pytest_addoption(parser):
    parser.addoption(
        "--exact-buffers",
        action="store_true",
        help="give each buffer its own allocation of its own size, so that sanitizers see overruns",
    )
    parser.addoption(
        "--frameworks",
        choices=["skip", "require"],
        help=f"for tests that need {', '.join(FRAMEWORKS)}. By default they run if they can",
    )


def pytest_configure(config):
    if frameworks := config.getoption("--frameworks"):
        pytest.importorskip = functools.partial(import_framework, frameworks, pytest.importorskip)
    # Each worker has one core. NumPy's threads would spin there, and can starve each other.
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    gpu_kind()
    if config.getoption("--exact-buffers"):
        Pool._capacity_for = lambda self, needed: needed
        Pool._reuse = lambda self, needed: self.trim()


def pytest_report_header():
    return f"GPU: {gpu_kind()}; data: {os.environ.get('ROCAL_TEST_DATA')}"


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("--frameworks") == "skip":
        terminalreporter.write_line(
            f"Tests that need {', '.join(FRAMEWORKS)} were left out: `make test-all` runs them."
        )


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """The frameworks have millions of objects, which every later collection would go through."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def gpu():
    """A real GPU if there is one, and else the emulated one."""
    if not gpu_kind():
        pytest.skip("needs a GPU, or hip-python for the emulated one")
    return "gpu"


@pytest.fixture
def gpu_takes_all(monkeypatch):
    """The host then decodes no file that the GPU can decode, however much sooner it would be."""
    monkeypatch.setattr(Balance, "host_helps", False)


@pytest.fixture
def quick_workers(monkeypatch):
    """The processes that decode video and audio then start at once. See forked_workers.py."""
    monkeypatch.setattr(processes, "subprocess", forked_workers)


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    """The test runs in `tmp_path`, with a cache of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def real_gpu():
    if gpu_kind() != "real":
        pytest.skip("needs a real GPU")
    return "gpu"


@pytest.fixture
def emulated_gpu():
    if gpu_kind() != "emulated":
        pytest.skip("needs the emulated GPU")
    return "gpu"


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else "cpu"


@pytest.fixture(params=[True, False], ids=["fused", "unfused"])
def backend(request, device):
    """Pipeline keywords for each device, fused and unfused."""
    return {"device": device, "optimize": request.param}


@pytest.fixture
def data():
    """Finds a third-party data set by name, or skips the test."""

    def find(name):
        root = os.environ.get("ROCAL_TEST_DATA")
        if not root or not (path := Path(root) / name).exists():
            pytest.skip(f"needs {name} under ROCAL_TEST_DATA")
        return path

    return find
