"""A plugin's command line, made from its signature."""

import argparse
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
    parser = Parser(
        prog=command.replace("%", "%%"),
        usage=f"%(prog)s {names}{'... ' * bool(names)}[options]",
        description=plugin.help,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    about = "; ".join(
        f"{each.name.upper()}: {each.option.help}" for each in inputs if each.option.help
    )
    about = (about or "files, folders or globs").replace("%", "%%")
    parser.add_argument(
        "input", nargs="*", metavar=names or None, help=about if names else argparse.SUPPRESS
    )
    sections = {
        f"{plugin.name} options": [*plugin.options, *plugin.named_inputs],
        "input options": plugin.reader_options,
        "job options": plugin.job_options,
    }
    flags = {option.flag: option for options in sections.values() for option in options}
    for title, options in sections.items():
        group = parser.add_argument_group(title)
        for option in options:
            _add(group, option, is_path=option in plugin.named_inputs)

    parsed, unknown = parser.parse_known_intermixed_args(_with_values_attached(words, flags))
    if unknown:
        flag = unknown[0].partition("=")[0]
        hint = suggestion(flag, flags) or f" See `{command} --help`."
        raise UserError(f"{plugin.name} has no option {flag}.{hint}")
    given = vars(parsed)
    return [[path] for path in given.pop("input")], given


def _add(group: argparse._ArgumentGroup, option: Option, is_path: bool) -> None:
    """Add an option's flag to a group of the parser."""
    help, default = option.help, option.default
    if default is REQUIRED:
        help += " (required)"
    elif default is not None and default is not False:
        shown = ",".join(map(str, default)) if isinstance(default, list | tuple) else default
        help += f" (default: {shown})"
    details: dict[str, Any] = {"dest": option.name, "default": argparse.SUPPRESS}
    if option.kind is bool:
        details["action"] = argparse.BooleanOptionalAction
    else:
        choices = "|".join(map(str, option.choices))
        placeholder = "DIR" if option.name == "output" else _PLACEHOLDERS.get(option.item_kind)
        details["metavar"] = "FILE" if is_path else choices or placeholder or "TEXT"
    if option.is_list:
        details |= {"action": "extend", "type": split_list, "metavar": details["metavar"] + ",..."}
    elif is_path:
        details["action"] = "append"
    flags = [*_SHORT_FLAGS.get(option.name, ()), option.flag]
    group.add_argument(*flags, help=help.strip().replace("%", "%%"), **details)


def _with_values_attached(words: list[str], flags: dict[str, Option]) -> list[str]:
    """Join `--missing -1e9` into one word, or argparse takes the value for a flag."""
    attached: list[str] = []
    for word in words:
        option = flags.get(attached[-1]) if attached else None
        if (
            option
            and option.kind is not bool
            and word[:1] == "-"
            and not word[1:2].isalpha()
            and word[:2] != "--"
        ):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached
