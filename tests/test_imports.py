"""Which part of the package may import which, and what importing it needs."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path
from types import UnionType

from support.recipes import python

import rocal
from rocal.graph import actions

PACKAGE = Path(rocal.__file__).parent
OTHERS = "*"  # The public modules, such as pipeline and fn, and the package itself.
# Lowest first. As the ops lie above `graph`, it knows none of them.
LAYERS = [
    "errors types limits _native _cache _dtypes _dlpack _public _interrupts _shortage _extras",
    *("backends", "graph", "compiler", "runtime", "nodes.support", "nodes"),
    *("loaders.stores", "loaders.sampling", "loaders.decoders", "loaders.formats loaders"),
    *("views", "tensor _copy_out", "core", "compat", OTHERS, "plugin", "cli", "__main__"),
]
HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer.split()}


def height(module):
    parts = module.split(".")[1:]
    return HEIGHTS.get(".".join(parts[:2]), HEIGHTS.get("".join(parts[:1]), HEIGHTS[OTHERS]))


def modules():
    for path in PACKAGE.rglob("*.py"):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        yield name.removesuffix(".__init__"), ast.parse(path.read_text())


def imports_of(tree):
    """All that it imports from rocal, in functions and for type checkers too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports must not be relative"
            home = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{home}{alias.name}" for alias in node.names)
            yield from (name for name in names if name.partition(".")[0] == "rocal")


def test_imports_point_one_way():
    imports = [(user, used) for user, tree in modules() for used in imports_of(tree)]
    assert imports
    assert not [(user, used) for user, used in imports if height(used) > height(user)]


def test_only_the_lower_layers_know_the_classes_of_actions():
    """Others go by an edge's info, so that a new action needs no change in them."""
    classes = {name for name, value in vars(actions).items() if _is_action(value)}
    asking = [
        f"{name}:{node.lineno}"
        for name, tree in modules()
        for node in ast.walk(tree)
        if height(name) > HEIGHTS["runtime"]
        and isinstance(node, ast.Call)
        and getattr(node.func, "id", "") == "isinstance"
        and classes & {each.id for each in ast.walk(node.args[1]) if isinstance(each, ast.Name)}
    ]
    assert "Decode" in classes
    assert len(asking) <= 1, asking  # rocAL's getters look into fn.box_encoder's.


def _is_action(value):
    return getattr(value, "__module__", "") == actions.__name__ or isinstance(value, UnionType)


def test_importing_rocal_imports_no_optional_or_heavy_package():
    code = """
        import sys
        before = set(sys.modules)
        from rocal import *
        import rocal.plugin.generic
        loaded = [name for name in sys.modules.keys() - before if "." not in name]
        print(*(name for name in loaded if hasattr(sys.modules[name], "__file__")))
    """
    packages = {name for name in python(code).split() if not name.startswith("_")}
    assert {"numpy"} <= packages - sys.stdlib_module_names <= {"numpy", "rocal", "msgspec"}


def test_a_checkout_without_the_compiled_part_says_so(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "rocal", ignore=shutil.ignore_patterns("_native.*"))
    command = [sys.executable, "-E", "-S", "-c", "import rocal"]
    error = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert f"{tmp_path / 'rocal'} is a source checkout" in error
    assert "pip install -e ." in error
