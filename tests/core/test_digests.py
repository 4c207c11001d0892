"""The batches and saved states of pipelines over every reader never change.

To record a new pipeline, run this file with `tests` on PYTHONPATH. An old record may change only
with an upgrade step in CHANGELOG.md.
"""

import contextlib
import json
import tempfile
from pathlib import Path

import pytest
from support import FIXTURES, pipeline
from support.recorded_pipelines import GRAPHS, digest, write_data

RECORDS = FIXTURES / "digests.json"
pytestmark = [
    pytest.mark.filterwarnings("ignore:.*samples are left out"),
    pytest.mark.usefixtures("quick_workers"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("recorded"))


@pytest.fixture(scope="module")
def records():
    return json.loads(RECORDS.read_text())


def opened(name, root, **options):
    pipe = pipeline(lambda: GRAPHS[name](root), 4, seed=7, on_error="skip", **options)
    return contextlib.closing(pipe)


def two_epochs(pipe):
    return [digest(batch) for _ in range(2) for batch in pipe]


@pytest.mark.parametrize("name", GRAPHS)
def test_batches(name, root, records, backend):
    with opened(name, root, **backend) as pipe:
        assert two_epochs(pipe) == records[name]["batches"]


@pytest.mark.parametrize("name", GRAPHS)
def test_a_state_from_after_the_first_batch_resumes(name, root, records):
    state, batches = records[name]["state"], records[name]["batches"]
    with opened(name, root) as pipe:
        pipe.load_state_dict(state)
        # Loading has checked the graph. A later release may say more than the stored state does.
        again = pipe.state_dict()
        assert all(again[key] == state[key] for key in state.keys() - {"graph"})
        if first_version := records[name].get("graph_in_version_1"):
            pipe.load_state_dict(state | {"version": 1, "graph": first_version})
        assert two_epochs(pipe) == batches[1:]


def record(name, root):
    with opened(name, root) as pipe, opened(name, root) as stopped:
        next(iter(stopped))
        return {"batches": two_epochs(pipe), "state": stopped.state_dict()}


if __name__ == "__main__":
    known = json.loads(RECORDS.read_text())
    with tempfile.TemporaryDirectory() as folder:
        data = write_data(Path(folder))
        known |= {name: record(name, data) for name in GRAPHS if name not in known}
    lines = (f"  {json.dumps(name)}: {json.dumps(each)}" for name, each in known.items())
    RECORDS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
