"""What a release made public still takes the same calls and flags."""

import json

import api_reference
import pytest
from formats import surface
from support import ROOT

from harpist.runtime.cli.arguments import parse_arguments
from harpist.runtime.plugins.signature import find_plugin

SURFACES = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(ROOT.glob("tests/formats/*/surface.json"))
}
POSITIONAL = "POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"

# Released names that are gone, with their members. Each has an upgrade step in the changelog.
REMOVED = [
    "harpist.algorithms.sgd:Recommender",
    "harpist.kernels.blocks:BlockSchedule",
    "harpist.kernels.dealing:chances",
]


def is_kept(name):
    return not any(f"{name}.".startswith(f"{gone}.") for gone in REMOVED)


def takes_the_same_calls(now, then):
    in_order = [[p[0] for p in each if p[1] in POSITIONAL] for each in (then, now)]
    added = {name: (kind, has_default) for name, kind, has_default in now}
    for name, kind, had_default in then:
        if added.pop(name, None) not in ((kind, had_default), (kind, True)):
            return False
    are_optional = all(has_default or "VAR" in kind for kind, has_default in added.values())
    return are_optional and in_order[1][: len(in_order[0])] == in_order[0]


@pytest.mark.parametrize("release", SURFACES)
def test_every_released_name_is_there_and_a_stable_one_takes_the_calls_that_it_took(release):
    broken = []
    for name, then in SURFACES[release].items():
        if ":" in name and is_kept(name):
            now = surface.parameters(surface.found(name))
            is_stable = name.partition(":")[0] not in api_reference.PROVISIONAL
            if is_stable and then is not None and not takes_the_same_calls(now, then):
                broken.append(name)
    assert broken == []


@pytest.mark.parametrize("name", REMOVED)
def test_a_removed_name_has_its_upgrade_step(name):
    parts = (ROOT / "CHANGELOG.md").read_text().split("\n### Upgrading\n")[1:]
    assert any(f"`{name.replace(':', '.')}`" in part.split("\n#")[0] for part in parts)


@pytest.mark.parametrize("release", SURFACES)
def test_every_released_flag_and_choice_is_still_there(release, capsys):
    for command, then in SURFACES[release].items():
        if plugin := command.partition("harpist ")[2]:
            with pytest.raises(SystemExit):
                parse_arguments(find_plugin(plugin), plugin, ["--help"])
            now = surface.flags(capsys.readouterr().out)
            lost = [flag for flag in then if flag not in now or set(then[flag]) - set(now[flag])]
            assert lost == [], command


def test_the_next_release_stores_only_its_stable_names():
    names = set(surface.stable_names(api_reference.page()))
    assert {
        "harpist:run",
        "harpist:Job.steps",
        "harpist:Job.rank",
        "harpist.kernels:kernel",
    } < names
    assert not {"harpist.kernels.simd:load", "harpist.spill:SpillStore"} & names
