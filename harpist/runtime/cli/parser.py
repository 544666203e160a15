"""The argument parser that all subcommands and plugins use."""

import argparse
from typing import NoReturn

from harpist.errors import UserError


class Parser(argparse.ArgumentParser):
    """A parser whose errors are shown as any other fault of the user's is."""

    def error(self, message: str) -> NoReturn:
        """Raise the message, with a pointer to the help."""
        raise UserError(f"{message}. See `{self.prog} --help`.")
