"""Which part of the package may import which, and what importing it needs."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

from support.recipes import python

import rocal

PACKAGE = Path(rocal.__file__).parent
OTHERS = "*"  # The public layer: pipeline, fn and the package itself.
# Lowest first. As the ops lie above `graph`, it knows none of them.
LAYERS = [
    "errors types limits _native _cache _dtypes _dlpack _public",
    "backends",
    "graph",
    "nodes",
    "loaders",
    "tensor _built _copy_out _core _ranks _state _state_v1",
    "compat",
    OTHERS,
    "views",
    "plugin cli __main__",
]
HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer.split()}
# Their methods offer the views, which they import only when one is asked for.
ON_DEMAND = {("_built", "views"), ("_core", "views"), ("tensor", "views")}


def height(part):
    return HEIGHTS.get(part, HEIGHTS[OTHERS])


def imports_of(path):
    """The part of rocal that each import is from, and whether it runs with the module."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            home = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, part, *_ = *f"{home}{alias.name}".split("."), OTHERS
                if package == "rocal":
                    yield part, node in tree.body


def test_imports_point_one_way():
    upwards, count = [], 0
    for path in PACKAGE.rglob("*.py"):
        user = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for used, at_once in imports_of(path):
            count += 1
            if height(used) > height(user) and (at_once or (user, used) not in ON_DEMAND):
                upwards.append(f"{path} imports {used}")
    assert count
    assert not upwards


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
