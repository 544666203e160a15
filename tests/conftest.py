import gc
import os
import shutil
import sys

import pytest
from hypothesis import HealthCheck, settings
from standing import StandingWorkers
from workers import YOUNG_OBJECTS, count_of

from harpist.testing import scenarios

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

QUICK_WORKERS = 3

gc.set_threshold(YOUNG_OBJECTS)

os.environ["HARPIST_VENV"] = sys.prefix  # The scripts use the environment that runs the tests.

# Each test process keeps to its own share of the cores. A worker that waits then yields to its own
# peers, and not for a whole time slice to the other test.
if (name := os.getenv("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(
        0, cores[int(name[2:]) :: int(os.environ["PYTEST_XDIST_WORKER_COUNT"])] or cores
    )


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.getenv("CI") else pytest.skip)("Chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def standing():
    with StandingWorkers() as workers:
        yield workers


@pytest.fixture
def check(standing, monkeypatch):
    """`harpist.testing.check`, which starts workers only in the place of those that it kills."""
    monkeypatch.setattr(scenarios, "run", standing.run)
    return scenarios.check


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")


def is_quick(item):
    return count_of(item) in (None, QUICK_WORKERS) and not item.get_closest_marker("slow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A process takes a whole file, or all the cases of one launch. The longest go first."""
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)
    longest = ["on-2", "on-1", "on-5", "on-3", "test_hdfs", "test_survival"]
    groups = {item: f"on-{n}" if (n := count_of(item)) else item.path.stem for item in items}
    for item, group in groups.items():
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: [*longest, groups[item]].index(groups[item]))
