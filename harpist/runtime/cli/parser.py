"""The argument parser that all subcommands and plugins use."""

import argparse
import re
from typing import Any, NoReturn

from harpist.errors import UserError


class Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations, and whose errors are the user's."""

    def __init__(self, prog: str, **details: Any) -> None:
        super().__init__(prog.replace("%", "%%"), allow_abbrev=False, **details)
        # A dash before no letter starts a value, as in `--missing -1e9,-1`, and not only in -1.5.
        self._negative_number_matcher = re.compile(r"-(?!-|[^\W\d_])")

    def error(self, message: str) -> NoReturn:
        """Raise the message, with a pointer to the help."""
        raise UserError(f"{message}. See `{self.prog} --help`.")
