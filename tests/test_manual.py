"""The manual's commands and code run, and its links lead somewhere.

A page's `sh` and `python` blocks run in order in one folder. Those that need the reader's own files
or a cluster are marked `console` instead.
"""

import os
import re
import sys

import pytest
from support import BIN, ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(sh|python|toml)\n(.*?)```", re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_the_blocks_run(page, tmp_path):
    for name in ("examples", "configs"):
        (tmp_path / name).symlink_to(ROOT / name)
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"},
    }
    for name, language, code in BLOCK.findall(page.read_text()):
        if name:
            (tmp_path / name).write_text(code)
        elif language != "toml":
            run(*(["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]), code, **options)


def test_the_tutorial_builds_the_example_package():
    saved = {name: code for name, _, code in BLOCK.findall((ROOT / "docs/adding.md").read_text())}
    package = ROOT / "examples/outliers"
    for path in [*package.rglob("*.py"), package / "pyproject.toml"]:
        assert saved[str(path.relative_to(package))] == path.read_text()


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            slugs = [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
            assert not anchor or anchor in slugs, (page.name, anchor)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["als", "covariance", "kmeans", "pca"])
def test_the_config_runs(name, tmp_path):
    run(BIN / "harpist", "run", ROOT / f"configs/{name}.toml", "-o", tmp_path)
    assert (tmp_path / "_SUCCESS").exists()
