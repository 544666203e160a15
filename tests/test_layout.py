"""Algorithms use only what any plugin may, and all of that is documented.

The order of the layers is held by import-linter, whose contracts are in pyproject.toml.
"""

import ast
import importlib
import re
import sys

import api_reference
from support import ROOT, run

from harpist.registry import PLUGINS, registered

PACKAGE = ROOT / "harpist"
PLUGIN_FILES = [*PACKAGE.glob("algorithms/**/*.py"), *ROOT.glob("examples/**/*.py")]


def nodes(path):
    return ast.walk(ast.parse(path.read_text()))


def test_algorithms_and_examples_import_only_public_names():
    public = {name: importlib.import_module(name).__all__ for name in api_reference.MODULES}
    for path in PLUGIN_FILES:
        own = "harpist.algorithms" if PACKAGE in path.parents else "harpist_"
        for node in nodes(path):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("harpist.") for alias in node.names), path
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("harpist"):
                names = {alias.name for alias in node.names}
                assert node.module.startswith(own) or names <= set(public[node.module]), path


def test_algorithms_and_examples_use_only_the_public_members_of_a_job():
    [job] = (entry for entry in api_reference.entries("harpist") if entry.name == "Job")
    public = {m.name.removeprefix("Job.") for m in job.members} | {
        p.arg_name for p in job.doc.params
    }
    for path in PLUGIN_FILES:
        assert set(re.findall(r"(?:\b|_)job\.(\w+)", path.read_text())) <= public, path


def test_no_code_outside_the_algorithms_names_one():
    names = {
        name for name, point in registered(PLUGINS).items() if "harpist.algorithms" in point.module
    }
    assert {"lda", "moments"} <= names
    command = re.compile(rf"harpist ({'|'.join(names)})\b")
    for path in set(PACKAGE.rglob("*.py")) - {*PLUGIN_FILES, *PACKAGE.glob("sklearn/*.py")}:
        for node in nodes(path):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert node.value not in names and not command.search(node.value), path


def test_a_folders_listing_fits_on_a_screen():
    for folder in {path.parent for path in PACKAGE.rglob("*.py")}:
        assert len([*folder.glob("[!_]*.*")]) <= 15, folder


def test_the_launcher_imports_no_kernel_and_no_mpi():
    code = """
import sys, harpist.runtime.launch.launcher, harpist.runtime.cli.batch
from harpist.registry import PLUGINS, registered
from harpist.runtime.plugins.signature import find_plugin
list(map(find_plugin, registered(PLUGINS)))
print(sorted({"numba", "mpi4py", "pyarrow", "scipy", "rich"} & set(sys.modules)))
"""
    assert run(sys.executable, "-c", code).stdout == "[]\n"


def test_every_public_name_explains_its_parameters_and_its_result():
    entries = [entry for name in api_reference.MODULES for entry in api_reference.entries(name)]
    assert [gap for entry in entries for gap in entry.gaps()] == []


def test_the_reference_is_that_of_the_docstrings():
    assert api_reference.PAGE.read_text() == api_reference.page(), "run scripts/api_reference.py"
