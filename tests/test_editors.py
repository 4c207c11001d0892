"""What editors and shells see of rocal. typed_program.py is for type checkers."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import stubs
from catalog import OPS, parameters

import rocal
from rocal import fn

ROOT = Path(__file__).parents[1]


def editing(line):
    """Jedi, which runs none of the code, with the cursor at the end of `line`."""
    jedi = pytest.importorskip("jedi")
    code = f"import rocal\nfrom rocal import fn\n{line}"
    return jedi.Script(code, project=jedi.Project(ROOT), environment=jedi.InterpreterEnvironment())


def completions(line):
    return {each.name for each in editing(line).complete() if not each.name.startswith("_")}


def public(names):
    return {name for name in names if not name.startswith("__")}


def test_stubs_are_current():
    for path, text in stubs.stubs().items():
        assert path.read_text() == text, "run `python tools/stubs.py`"


@pytest.mark.parametrize("group", stubs.GROUPS)
def test_an_editor_and_dir_list_a_groups_ops(group):
    ops = {name.removeprefix(f"{group}.") for name in OPS if name.startswith(f"{group}.")}
    assert completions(f"fn.{group}.") == completions(f"rocal.{group}.") == ops
    assert public(dir(getattr(fn, group))) == public(dir(getattr(rocal, group))) == ops


def test_an_editor_and_dir_list_the_ops():
    names = {name.partition(".")[0] for name in OPS}
    assert completions("fn.") == public(dir(fn)) == names


@pytest.mark.parametrize(
    "name", ["resize", "decoders.image", "random.coin_flip", "readers.video_resize"]
)
def test_an_editor_shows_an_ops_arguments_and_docstring(name):
    (signature,) = editing(f"fn.{name}(").get_signatures()
    assert [each.name for each in signature.params] == list(parameters(name))
    assert signature.docstring(raw=True).strip() == inspect.getdoc(OPS[name])


def test_an_editor_completes_a_readers_edges():
    found = completions("files, labels = fn.readers.file('data')\nfiles.")
    assert {"names", "labels", "class_names"} <= found


def test_dir_lists_only_what_is_public():
    modules = {"decoders", "errors", "pipeline", "random", "readers", "tensor"}
    assert public(dir(rocal)) == {*rocal.__all__, *modules}
    assert all(hasattr(rocal, name) for name in dir(rocal))
    with pytest.raises(AttributeError, match="module 'rocal' has no attribute 'Pipe'"):
        _ = rocal.Pipe


def test_what_is_not_used_is_not_loaded():
    code = """
import sys, rocal
assert "rocal.graph" not in sys.modules
rocal.fn.readers.file, rocal.Pipeline
assert not {"rocal.loaders.formats.coco", "rocal.loaders.formats.records"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
