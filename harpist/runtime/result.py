"""A finished job as Python sees it: its files, its model and its report."""

import inspect
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from harpist.errors import UserError, listing
from harpist.io.data.frame import Frame
from harpist.io.results.checksums import Manifest
from harpist.io.results.folder import ResultFolder, damaged_manifest, read_manifest
from harpist.registry import PLUGINS, registered
from harpist.runtime.declaration import Declaration, PluginFunction, declaration_of
from harpist.runtime.discovery import find_function, package_of


class Result(ResultFolder):
    """A finished job. `result[name]` reads the file that the plugin returned under `name`.

    It is a mapping of those names, and shows as its report in a notebook.

    Attributes:
        path: The result's folder.
        plugin: The name of the plugin that made it.
        version: The version of Harpist that made it.
        options: The plugin's and its readers' options, defaults included.
        seed: The job's seed.
        workers: Its number of workers.
        threads: The threads in each worker.
        inputs: The files that it follows from.
        metrics: The numbers that the plugin returned, by name.
        history: A row for each step that reported.
        notes: What the run detected, skipped or changed.
        timings: The seconds of each phase, and the total.
        profile: Each worker's time and bytes.
    """

    def __init__(
        self, path: str, manifest: Manifest, function: PluginFunction | None = None
    ) -> None:
        super().__init__(path, manifest)
        self._function = function

    @cached_property
    def model(self) -> Any:
        """An instance of the model class that the plugin declares, made from this result."""
        if (kind := self.declaration.model) is None:
            raise UserError(
                f"{self.path} has no model: {self.plugin} declares no model class, or is not "
                "installed. For a plugin in a file, pass --plugin, or `plugin` to harpist.load."
            )
        return kind(self)

    def rows(self) -> Frame:
        """Read the table that a later job gets if this result is its input.

        Returns:
            A row for each row of the job's input, with its id and kept columns: predictions,
            scores, clusters, or the shares of all topics.
        """
        return Frame.concatenate([*self.row_batches()])

    def row_batches(self) -> Iterator[Frame]:
        """Read `rows` without holding all of them.

        Yields:
            The rows in order, some thousands at a time.
        """
        if self.declaration.read_rows:
            yield from self.declaration.read_rows(self)
        elif self.rows_name:
            yield from self.batches(self.rows_name)
        else:
            hint = f"Name one of its files: {listing([*self._entries])}."
            if self.declaration.model:
                hint = f"`harpist predict {self.path} INPUT -o FOLDER` writes one."
            problem = "which has no table with a row for each row"
            raise UserError(f"{self.path} is a result of {self.plugin}, {problem}. {hint}")

    @property
    def rows_name(self) -> str | None:
        """The name of the table behind `rows`, or None if there is none."""
        tables = [entry["name"] for entry in self._entries.values() if entry["kind"] == "table"]
        if self.declaration.rows in tables:
            return self.declaration.rows
        return tables[0] if len(tables) == 1 and not self.declaration.model else None

    def require(self, plugin: str, package: str | None = None) -> None:
        """Raise `UserError` if this is the result of any other plugin.

        Args:
            plugin: The name of the plugin that must have made it.
            package: The top-level package of that plugin, to refuse others of the same name.
        """
        if self.plugin != plugin:
            raise UserError(f"{self.path} is a result of {self.plugin}, not of {plugin}")
        if package and self.manifest.get("package", package) != package:
            raise UserError(f"{self.path} is a result of another {plugin} than that of {package}")

    def report_page(self) -> str:
        """Check the files, and make the report that `harpist report` would write.

        Returns:
            The text of one HTML page.
        """
        from harpist.report.common import Declared
        from harpist.report.page import page

        self.verify()
        declared = self.declaration
        own = declared.report(self) if declared.report else None
        return page(self, Declared(own, declared.curves_by, declared.title, declared.metrics or {}))

    def _repr_html_(self) -> str:
        from harpist.report.page import framed

        return framed(self.report_page())

    @property
    def origin(self) -> str | None:
        """`file.py:function` of the plugin that it was opened with, if that is no installed one."""
        function = self._function
        if not function or function.__module__ == "__main__" or self.plugin in registered(PLUGINS):
            return None
        file, name = inspect.getfile(function), function.__name__
        return f"{file}:{name}" if function.__qualname__ == name and os.path.isfile(file) else None

    @property
    def declaration(self) -> Declaration:
        """That of the plugin that made this. Code that only the result names is never run."""
        function = self._function
        if function is None and (point := registered(PLUGINS).get(self.plugin)):
            installed = point.load()
            package = self.manifest.get("package", package_of(installed))
            function = installed if package == package_of(installed) else None
        return declaration_of(function)


def load(path: str | os.PathLike[str], plugin: str | PluginFunction | None = None) -> Result:
    """Open the result of a finished job, with neither MPI nor the job's input.

    Args:
        path: The result's folder, on a disk or at a URL.
        plugin: The function or `file.py:function` that made it, if that is not installed and its
            model class or report sections are wanted.

    Returns:
        The result. Each of its files is read when first asked for.
    """
    function = find_function(plugin)[0] if plugin else None
    whole_path, manifest = read_manifest(path)
    try:
        return Result(whole_path, manifest, function)
    except (KeyError, TypeError, AttributeError) as error:
        raise damaged_manifest(os.fspath(path), error) from error
