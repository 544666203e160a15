"""Lists the public names, parameters and flags. `python surface.py` prints them as JSON."""

import importlib
import inspect
import json
import re
import subprocess
import sys

PLUGINS = "corpus flock lda lda-infer linear linear-predict mf mf-predict mf-recommend moments"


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


if __name__ == "__main__":
    helps = {
        plugin: subprocess.check_output([sys.executable, "-m", "harpist", plugin, "-h"], text=True)
        for plugin in PLUGINS.split()
    }
    names = {name: parameters(found(name)) for name in sys.stdin.read().split()}
    lines = [f'"{key}": {json.dumps(value)}' for key, value in names.items()]
    lines += [f'"harpist {plugin}": {json.dumps(flags(text))}' for plugin, text in helps.items()]
    print("{\n" + ",\n".join(lines) + "\n}")
