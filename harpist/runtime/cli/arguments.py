"""A plugin's command line, made from its signature."""

import inspect
from argparse import SUPPRESS, BooleanOptionalAction, RawDescriptionHelpFormatter
from pathlib import Path
from typing import Any

from harpist.errors import UserError, suggestion
from harpist.runtime.cli.parser import Parser
from harpist.runtime.plugins.options import REQUIRED, Option, OptionValue, split_list
from harpist.runtime.plugins.signature import Plugin

_SHORT_FLAGS = {"output": ["-o"], "workers": ["-n"], "quiet": ["-q"]}
_PLACEHOLDERS = {int: "N", float: "X", Path: "PATH"}


def parse_arguments(
    plugin: Plugin, command: str, words: list[str]
) -> tuple[list[list[str]], dict[str, OptionValue]]:
    """The inputs, and the options that were given, as text."""
    inputs = [each for each in plugin.inputs if each.is_positional]
    names = " ".join(each.name.upper() for each in inputs)
    usage, layout = f"%(prog)s {names}{'... ' * bool(names)}[options]", RawDescriptionHelpFormatter
    about = inspect.getdoc(plugin.function)
    parser = Parser(command, usage=usage, description=about, formatter_class=layout)
    helps = [f"{e.name.upper()}: {help}" for e in inputs if (help := e.option.extra(str))]
    help = ("; ".join(helps) or "files, folders or globs").replace("%", "%%") if names else SUPPRESS
    parser.add_argument("input", nargs="*", metavar=names or None, help=help)
    sections = {
        f"{plugin.name} options": [*plugin.options, *plugin.named_inputs],
        "input options": plugin.reader_options,
        "job options": plugin.job_options,
    }
    for title, options in sections.items():
        group = parser.add_argument_group(title)
        for option in options:
            spellings = [*_SHORT_FLAGS.get(option.name, ()), option.flag]
            group.add_argument(*spellings, **_details(option, option in plugin.named_inputs))

    parsed, unknown = parser.parse_known_intermixed_args(words)
    if unknown:
        flag = unknown[0].partition("=")[0]
        hint = suggestion(flag, [option.flag for option in plugin.all_options])
        raise UserError(f"{plugin.name} has no option {flag}.{hint or f' See `{command} --help`.'}")
    given = vars(parsed)
    return [[path] for path in given.pop("input")], given


def _details(option: Option, is_input: bool) -> dict[str, Any]:
    """What argparse is to know of an option."""
    help, default = option.extra(str) or "", option.default
    if default is REQUIRED:
        help += " (required)"
    elif default is not None and default is not False:
        shown = ",".join(map(str, default)) if isinstance(default, list | tuple) else default
        help += f" (default: {shown})"
    details = {"dest": option.name, "default": SUPPRESS, "help": help.strip().replace("%", "%%")}
    if option.kind is bool:
        return {**details, "action": BooleanOptionalAction}
    if is_input:
        return {**details, "action": "append", "metavar": "FILE"}
    placeholder = "DIR" if option.name == "output" else _PLACEHOLDERS.get(option.item_kind, "TEXT")
    placeholder = "|".join(map(str, option.choices)) or placeholder
    if option.is_list:
        return {**details, "action": "extend", "type": split_list, "metavar": f"{placeholder},..."}
    return {**details, "metavar": placeholder}
