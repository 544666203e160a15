"""Imports run one way, and algorithms use only what any plugin may."""

import ast
import re
import sys

from support import ROOT, run

import harpist

PACKAGE = ROOT / "harpist"
BASE = {"errors", "clock", "folders", "stack", "__version__"}
MAY_IMPORT = {
    "collective": BASE,
    "kernels": BASE,
    "io": BASE | {"kernels", "report"},  # A result shows its report in a notebook.
    "runtime": BASE | {"kernels", "io", "collective", "report"},
    "report": BASE | {"io"},
    "algorithms": {"kernels", *harpist.__all__},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    for layer, allowed in MAY_IMPORT.items():
        for path in (PACKAGE / layer).rglob("*.py"):
            used = {name.split(".")[1] for name in imports(path) if name.startswith("harpist.")}
            assert used <= allowed | {layer}, path


def test_one_file_imports_mpi4py():
    users = [p.name for p in PACKAGE.rglob("*.py") if any("mpi4py" in name for name in imports(p))]
    assert users == ["transport.py"]


def test_algorithms_and_examples_use_no_private_part_of_a_job():
    for path in [*PACKAGE.glob("algorithms/**/*.py"), *ROOT.glob("examples/**/*.py")]:
        assert not re.search(r"\bjob\._", path.read_text()), path
    for path in ROOT.glob("examples/**/*.py"):
        used = {
            name.removeprefix("harpist.") for name in imports(path) if name.startswith("harpist.")
        }
        assert used <= set(harpist.__all__), path


def test_the_launcher_imports_no_kernel_and_no_mpi():
    code = """
import sys, harpist.runtime.launcher, harpist.runtime.arguments
from harpist.runtime.plugin import find_plugin, installed
list(map(find_plugin, installed()))
print(sorted({"numba", "mpi4py", "pyarrow", "scipy", "rich"} & set(sys.modules)))
"""
    assert run(sys.executable, "-c", code).stdout == "[]\n"


def test_the_public_names_exist_and_are_listed():
    listed = (ROOT / "docs/api.md").read_text()
    for name in harpist.__all__:
        assert getattr(harpist, name) and f"`{name}" in listed
