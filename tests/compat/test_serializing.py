"""serialize, deserialize, checkpoint and restore_checkpoint.

The fixture was written by running this file with `tests` on PYTHONPATH. It must never change.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from catalog import OPS
from support import FIXTURES, class_folders, outputs, pipeline, trial_data, trial_runs
from support.recorded_pipelines import GRAPHS, digest, write_data

from rocal import ArgumentError, DataError, GraphError, Pipeline, RocalError, fn, samplers, types

FIXTURE = FIXTURES / "pipelines-v1.json"
WITH_PYTHON = [name for name in GRAPHS if name.startswith("python")]
pytestmark = [
    pytest.mark.filterwarnings("ignore:.*samples are left out"),
    pytest.mark.usefixtures("quick_workers"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("recorded"))


@pytest.fixture
def folder(tmp_path):
    return class_folders(tmp_path / "images")


def declared(name, root):
    return pipeline(lambda: GRAPHS[name](root), 4, seed=7, on_error="skip")


@pytest.mark.parametrize("name", [name for name in GRAPHS if name not in WITH_PYTHON])
def test_stored_and_fresh_pipelines_give_the_recorded_batches(root, name):
    recorded = json.loads((FIXTURES / "digests.json").read_text())[name]
    stored = json.dumps(json.loads(FIXTURE.read_text())[name]).replace("/ROOT", str(root))
    for serialized in (stored.encode(), declared(name, root).serialize()):
        with contextlib.closing(Pipeline.deserialize(serialized)) as pipe:
            assert [digest(batch) for _ in range(2) for batch in pipe] == recorded["batches"]
            pipe.load_state_dict(recorded["state"])


def test_every_op_is_stored_with_its_arguments(tmp_path):
    root = trial_data.write_data(tmp_path)
    with_code = {"pointwise", "python_function", "external_source", "as_boxes", "as_keypoints"}
    for op in sorted(OPS.keys() - with_code):
        for call in trial_runs.settings(op):
            with contextlib.suppress(TypeError, RocalError):  # Some settings are wrong for the op.
                pipe = pipeline(lambda op=op, call=call: trial_runs.declare(root, op, call))
                stored, described = pipe.serialize(), pipe.engine.program.description
                break
        else:
            pytest.fail(f"no call of {op} can be stored")
        assert Pipeline.deserialize(stored).engine.program.description == described, op


def training(folder, **reader):
    files, labels = fn.readers.file(folder, random_shuffle=True, **reader)
    images = fn.random_resized_crop(fn.decoders.image(files), size=8)
    return {"images": fn.cast(images, np.float16), "more": [labels, labels * np.eye(2)]}


def test_another_process_gets_the_same_batches(folder, tmp_path):
    def graph():
        rows = fn.readers.table(
            {"file": sorted(map(str, folder.glob("*/*"))), "class": list("ab" * 5)}
        )
        mixed = [
            (rows.files("{file}"), fn.class_ids(rows["class"])),
            fn.readers.file(folder, subset=range(3)),
        ]
        files, labels = fn.interleave(mixed)
        return fn.shapes(fn.decoders.image(files)), labels

    pipe = pipeline(graph)
    pipe.serialize(path := tmp_path / "pipeline.json")
    script = (
        "import rocal, sys; pipe = rocal.Pipeline.deserialize(filename=sys.argv[1]);"
        "print([t.numpy().tolist() for b in pipe for t in b])"
    )
    printed = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert printed.stdout.strip() == str([t.numpy().tolist() for b in pipe for t in b]), (
        printed.stderr
    )


def test_arguments_are_kept_and_may_be_replaced(folder):
    pipe = pipeline(
        lambda: training(folder), 3, seed=5, tensor_layout=types.NHWC, read_timeout=None
    )
    pipe.set_seed(6)
    copy = Pipeline.deserialize(stored := pipe.serialize())
    assert copy.engine.settings == pipe.engine.settings
    assert copy.compat.conversion == pipe.compat.conversion
    first, second = (next(iter(each)) for each in (pipe, copy))
    assert np.array_equal(first["images"], second["images"])
    assert np.array_equal(first["more"][1], second["more"][1])
    assert len(Pipeline.deserialize(stored, batch_size=5, rocal_cpu=True)) == 2
    with pytest.raises(TypeError, match="batchsize"):
        Pipeline.deserialize(stored, batchsize=5)


def test_parameters_keep_their_values_and_stay_shared(folder):
    with Pipeline(2, device="cpu") as pipe:
        gain = pipe.create_float_param(1.0)
        images = fn.decoders.image(fn.readers.file(folder)[0])
        pipe.set_outputs(fn.brightness(fn.exposure(images, exposure=gain), brightness=gain))
    pipe.update_float_param(0.5, gain)
    copy = Pipeline.deserialize(pipe.serialize())
    assert (
        len(
            {
                id(node.arguments["parameter"])
                for node in copy.engine.graph.nodes
                if "parameter" in node.arguments
            }
        )
        == 1
    )
    assert np.array_equal(outputs(copy)[0][0], outputs(pipe)[0][0])


@pytest.mark.parametrize(
    ("ops", "reader", "message"),
    [
        (lambda x: fn.python_function(x, function=np.copy), {}, "its function has a"),
        (lambda x: fn.pointwise(x, "pixel[0] = 1;"), {}, "code of your own"),
        (fn.copy, {"where": lambda fields: fields["label"] > 0}, "its where has a function"),
        (fn.copy, {"sampler": samplers.Balanced()}, "its sampler has a Balanced"),
        (fn.copy, {"storage_options": {"secret": "hunter2"}}, "may hold credentials"),
        (fn.copy, {"file_root": "https://me:hunter2@127.0.0.1/a"}, "URL with credentials"),
    ],
)
def test_code_and_secrets_are_refused(folder, ops, reader, message):
    def graph():
        return ops(fn.decoders.image(fn.readers.file(**{"file_root": folder} | reader)[0]))

    with pytest.raises(GraphError, match=message) as refusal:
        pipeline(graph).serialize()
    assert "hunter2" not in str(refusal.value)


def test_loading_runs_no_code_and_names_what_is_wrong(folder, tmp_path):
    stored = pipeline(lambda: training(folder)).serialize().decode()
    path = tmp_path / "pipeline.json"
    for text, message in [
        (stored.replace('"op": "cast"', '"op": "pointwise"'), "the op 'pointwise'"),
        (stored.replace('"op": "cast"', '"op": "os.system"'), "the op 'os.system'"),
        (stored.replace('"constant"', '"pickle"'), "it is damaged"),
        (stored.replace('"<f8"', '"O"'), "it is damaged"),
        (stored.replace('"version": 1', '"version": 2'), "version 2.*Upgrade rocal"),
        (stored[:-9], "not rocal's JSON"),
        ("[]", "not what rocal writes"),
        ("{}", "not what Pipeline.serialize writes"),
    ]:
        path.write_text(text)
        with pytest.raises(DataError, match=rf"pipeline\.json: .*{message}"):
            Pipeline.deserialize(filename=path)
    for sources in ({}, {"serialized_pipeline": b"", "filename": path}):
        with pytest.raises(ArgumentError, match="give one of"):
            Pipeline.deserialize(**sources)


@pytest.mark.parametrize("by_file", [True, False])
def test_a_checkpoint_resumes_rocals_loop(folder, tmp_path, by_file):
    def built():
        return pipeline(lambda: training(folder)["images"], 2, enable_checkpointing=True).build()

    pipe, resumed, path = built(), built(), tmp_path / "position.json"
    pipe.run()
    stored = pipe.checkpoint(filename=path)
    assert json.loads(path.read_bytes()) == pipe.state_dict()
    resumed.restore_checkpoint(**{"filename": path} if by_file else {"serialized_ckpt": stored})
    for _ in range(4):
        assert np.array_equal(pipe.run().at(0), resumed.run().at(0))
    assert resumed.run() is None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        data = write_data(Path(scratch))
        texts = {
            name: declared(name, data).serialize().decode()
            for name in GRAPHS
            if name not in WITH_PYTHON
        }
        lines = (f'"{name}": {text.replace(scratch, "/ROOT")}' for name, text in texts.items())
        FIXTURE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
