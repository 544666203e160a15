"""`python -m harpist` is the `harpist` command."""

from harpist.runtime.cli.command import main

main()
