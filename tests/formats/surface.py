"""Lists the public names, parameters and flags of the Harpist that is installed."""

import importlib
import inspect
import re
import subprocess
import sys
from importlib.metadata import distribution


def found(name):
    """The object of a name like harpist:Job.steps, or None for an attribute of instances."""
    module, _, rest = name.partition(":")
    value = importlib.import_module(module)
    *owners, last = rest.split(".")
    for owner in owners:
        value = getattr(value, owner)
    if not hasattr(value, last):
        source = "".join(inspect.getsource(k) for k in value.__mro__ if "harpist" in k.__module__)
        assert re.search(rf"self\.{last}\b|^    {last}:", source, re.MULTILINE), name
    return getattr(value, last, None)


def parameters(value):
    """Each one's name and kind, and whether it has a default."""
    try:
        given = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[p.name, p.kind.name, p.default is not p.empty] for p in given]


def flags(help_text):
    """Each flag of a plugin's --help, with the choices that it lists."""
    pairs = re.findall(r"(?:^  |, )(--?[a-z][\w-]*)(?: ([^\s,]*\|\S*))?", help_text, re.MULTILINE)
    return {flag: choices.split("|") if choices else [] for flag, choices in pairs}


def stable_names(reference):
    """The names like harpist:Job.steps in the text of docs/api.md, less its provisional part."""
    for section in reference.split("\n# Provisional\n")[0].split("\n## ")[1:]:
        heading, *entries = section.split("\n### `")
        for entry in entries:
            name = heading.split()[0] + ":" + re.match(r"\w+", entry)[0]
            members = re.findall(r"^- (?:`|\*\*`\w+)(\.\w+)", entry, re.MULTILINE)
            yield from (name + member for member in ["", *members])


def of_release(reference):
    """The parameters of each stable name, and the flags of each command like `harpist lda`."""
    surface = {name: parameters(found(name)) for name in stable_names(reference)}
    for point in distribution("harpist").entry_points.select(group="harpist.plugins"):
        command = [sys.executable, "-m", "harpist", point.name, "--help"]
        surface[f"harpist {point.name}"] = flags(subprocess.check_output(command, text=True))
    return surface
