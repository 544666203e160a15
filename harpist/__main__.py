"""`python -m harpist` is the `harpist` command."""

from harpist.runtime.cli import main

main()
