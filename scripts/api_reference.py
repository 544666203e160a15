"""Writes docs/api.md from the docstrings of the public names: python scripts/api_reference.py"""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from docstring_parser import Docstring, DocstringStyle, parse

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/api.md"


def _with_public_names(*patterns: str) -> list[str]:
    """The modules of the package whose paths match, and that have an `__all__`."""
    return [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for pattern in patterns
        for path in sorted(ROOT.glob(f"harpist/{pattern}"))
        if "\n__all__ = " in path.read_text()
    ]


# The names in each one's `__all__` are public.
STABLE = [
    "harpist",
    "harpist.collective",
    "harpist.report",
    "harpist.sklearn",
    "harpist.testing",
    "harpist.text",
    "harpist.io.formats",
    "harpist.io.storage",
    "harpist.kernels",
    "harpist.algorithms.covariance",
    "harpist.algorithms.flocking.model",
    "harpist.algorithms.kmeans",
    "harpist.algorithms.lda",
    "harpist.algorithms.recommenders.model",
    "harpist.algorithms.sgd",
]
PROVISIONAL = [
    *_with_public_names("models/__init__.py", "learn/**/*.py", "kernels/[!_]*.py"),
    "harpist.spill",
]
MODULES = STABLE + PROVISIONAL

# Members that the framework's own modules call, and that may change.
INTERNAL = {
    "Dense": "concatenate is_numbered",
    "Sparse": "concatenate is_numbered",
    "Table": "block bundle hold like",
    "File": "of open_raw",
    "Result": "declaration origin stored_files",
    "NewRows": "id_column kept",
    "Source": "codes features names row_ids stage targets",
    **dict.fromkeys(
        ["CorpusOptions", "DocumentOptions", "TableOptions", "ColumnOptions", "LearnerOptions"],
        "quote_sign separator_sign",
    ),
}

INTRODUCTION = """\
# Public API

The built-in algorithms use only these names, and so may any plugin. Anything that is not on this
page may change without notice. `scripts/api_reference.py` makes the page from the docstrings.

| Part | Promise |
|---|---|
| [Stable](#stable) | These names, the commands and flags, and the [result format](results.md) \
keep working in later releases. Any exception has its upgrade step in \
[the changelog](../CHANGELOG.md) |
| [Provisional](#provisional) | The toolbox: what learners share, helpers for kernels, and the \
spill store. Any release may change these names |
"""


class Entry(NamedTuple):
    """A public name, or a member of a public class."""

    name: str
    parameters: list[str] | None  # As the source spells them, without types. None if not callable.
    gives_value: bool
    doc: Docstring
    members: list["Entry"]

    def gaps(self) -> Iterator[str]:
        """What its docstring, or a member's, leaves unexplained."""
        explained = {item.arg_name.lstrip("*") for item in self.doc.params}
        names = {p.partition("=")[0].lstrip("*") for p in self.parameters or ()} - {"", "/"}
        yield from [f"{self.name}: no docstring"] * (not self.doc.short_description)
        yield from (f"{self.name}: parameter {name}" for name in sorted(names - explained))
        yield from [f"{self.name}: its result"] * (self.gives_value and not self.doc.returns)
        yield from (gap for member in self.members for gap in member.gaps())


def entries(module_name: str) -> list[Entry]:
    """A module's public names."""
    module = importlib.import_module(module_name)
    return [_entry(name, getattr(module, name), module_name) for name in module.__all__]


def page() -> str:
    """The text of docs/api.md."""
    return "\n".join([INTRODUCTION, _part("Stable", STABLE), _part("Provisional", PROVISIONAL)])


def _part(title: str, modules: list[str]) -> str:
    """A part of the page, with a section for each module."""
    parts, seen = [f"# {title}\n"], set()
    parts.append(" ·\n".join(f"[`{name}`](#{name.replace('.', '')})" for name in modules) + "\n")
    for name in modules:
        module = importlib.import_module(name)
        about = (module.__doc__ or "").replace(" docs/api.md lists what is public.", "")
        parts.append(f"## {name}\n\n{about.strip()}\n")
        for entry in entries(name):
            key = entry.name, id(getattr(module, entry.name))
            is_repeated = key in seen and entry.members
            seen.add(key)
            text = f"The same as `harpist.{entry.name}`.\n" if is_repeated else _described(entry)
            parts.append(f"### {_call(entry)}\n\n{text}")
    return "\n".join(parts)


def _entry(name: str, value: Any, module: str) -> Entry:
    """Describe a function, a kernel, a class, a property or a constant."""
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)
    if isinstance(value, property | cached_property):
        return Entry(name, None, False, _parsed(value.__doc__), [])
    if inspect.isclass(value) and value.__module__.startswith("harpist"):
        return _class_entry(name, value)
    if not inspect.isroutine(value):
        return Entry(name, None, False, _parsed(_constant_doc(name, module)), [])
    node = ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]
    assert isinstance(node, ast.FunctionDef)
    gives_value = node.returns is not None and ast.unparse(node.returns) != "None"
    gives_value &= "types.void" not in ast.unparse(node)  # An intrinsic that only has an effect.
    doc = _parsed(inspect.getdoc(value))
    if "job" in (argument.arg for argument in node.args.args[:1]) and value.__module__.endswith(
        ".plugin"
    ):
        about = f"{doc.short_description} This is a plugin, whose options its `--help` lists."
        return Entry(name, None, False, _parsed(about), [])
    return Entry(name, _parameters(node), gives_value, doc, [])


def _class_entry(name: str, kind: type) -> Entry:
    """Describe a class and its members. It has parameters if users make it themselves."""
    doc, hidden = _parsed(inspect.getdoc(kind)), INTERNAL.get(name, "").split()
    members: dict[str, Entry] = {}
    for owner in (each for each in kind.__mro__ if each.__module__.startswith("harpist")):
        for member, value in vars(owner).items():
            value = getattr(value, "__func__", value)
            is_code = inspect.isfunction(value) or isinstance(value, property | cached_property)
            if is_code and member[0] != "_" and member not in (*hidden, *members):
                members[member] = _entry(f"{name}.{member}", value, kind.__module__)
    arguments = [item.arg_name for item in doc.params if item.args[0] == "param"]
    return Entry(name, arguments or None, False, doc, list(members.values()))


def _parameters(node: ast.FunctionDef) -> list[str]:
    """A function's parameters, less `self`, `cls` and an intrinsic's typing context."""
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    node.args.posonlyargs = [each for each in node.args.posonlyargs if each.arg != "self"]
    is_bound = node.args.args and node.args.args[0].arg in ("self", "cls")
    is_intrinsic = any("intrinsic" in ast.unparse(mark) for mark in node.decorator_list)
    node.args.args = node.args.args[bool(is_bound or is_intrinsic) :]
    return [part for part in re.split(r", (?![^(]*\))", ast.unparse(node.args)) if part]


def _constant_doc(name: str, module: str) -> str | None:
    """The string that follows a name's assignment, in its module or wherever that has it from."""
    nodes = list(ast.walk(ast.parse(inspect.getsource(importlib.import_module(module)))))
    for node, after in pairwise(nodes):
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(after, ast.Expr):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if ast.unparse(target) == name and isinstance(after.value, ast.Constant):
                return inspect.cleandoc(str(after.value.value))
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return _constant_doc(name, node.module or "")
    return None


def _parsed(text: str | None) -> Docstring:
    """A docstring in Google's style."""
    return parse(text or "", DocstringStyle.GOOGLE)


def _call(entry: Entry) -> str:
    """The name as code, with its parameters."""
    return (
        f"`{entry.name}`"
        if entry.parameters is None
        else f"`{entry.name}({', '.join(entry.parameters)})`"
    )


def _described(entry: Entry, indent: str = "") -> str:
    """An entry's description, parameters, result and members, as Markdown."""
    doc = entry.doc
    items = [
        f"`{'.' * (p.args[0] == 'attribute')}{p.arg_name}`: {p.description}" for p in doc.params
    ]
    if doc.returns and (text := doc.returns.description):
        text = f"{doc.returns.type_name}: {text}" if doc.returns.type_name else text
        items.append(f"{'Yields' if doc.returns.is_generator else 'Returns'}: {text}")
    about = " ".join(f"{doc.short_description} {doc.long_description or ''}".split())
    lines = [about, *[""] * (not indent and bool(items or entry.members))]
    lines += [f"{indent}- {' '.join(item.split())}" for item in items]
    lines += [
        f"- **{_call(member)}**: {_described(member, '  ')}".rstrip() for member in entry.members
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
