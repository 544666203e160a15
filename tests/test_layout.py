"""Imports run one way, and algorithms use only what any plugin may."""

import ast
import re
import sys

from support import ROOT, run

import harpist

PACKAGE = ROOT / "harpist"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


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
import sys, harpist.runtime.launch.launcher, harpist.runtime.cli.arguments
from harpist.runtime.plugins.signature import find_plugin
from harpist.registry import PLUGINS, registered
list(map(find_plugin, registered(PLUGINS)))
print(sorted({"numba", "mpi4py", "pyarrow", "scipy", "rich"} & set(sys.modules)))
"""
    assert run(sys.executable, "-c", code).stdout == "[]\n"
