"""Runs a job on workers, and again if asked after losing one. It never initialises MPI."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import cloudpickle

from harpist.errors import WORTH_RETRYING, Interrupted, JobError, UserError
from harpist.runtime.events import Listener, Note
from harpist.runtime.launch.capacity import planned
from harpist.runtime.launch.crew import Crew
from harpist.runtime.launch.spare import Spare
from harpist.runtime.plugins.request import Request
from harpist.runtime.worker.link import Order


def launch(
    request: Request,
    listener: Listener,
    standing_crew: Callable[[], Crew] | None = None,
    datasets: Sequence[str] = (),
    spare: Spare | None = None,
) -> None:
    """Run the job to its end, or raise the error of the first worker that fails.

    It starts workers for this job alone, from the command's `spare` if it can, unless a session has
    a `standing_crew`, which is then to go on keeping these `datasets`.
    """
    folder = ""
    with suppress(FileNotFoundError):  # It has been deleted.
        folder = os.getcwd()
    for attempt in range(request.settings.restarts + 1):
        count, request = (0, request) if standing_crew else planned(request)
        settings = request.settings
        with request.output.exclusively():
            if request.is_done(listener):
                return
            order = Order(_pickled(request), sys.path, folder, list(datasets), not standing_crew)
            crew = standing_crew() if standing_crew else Crew(count, settings, spare)
            try:
                crew.run(order, settings, listener)
                return
            except JobError as error:
                was_asked = crew.was_interrupted or isinstance(error, Interrupted)
                if was_asked or error.status != WORTH_RETRYING or attempt == settings.restarts:
                    raise
                listener(Note(f"Restart {attempt + 1} of {settings.restarts}, because {error}"))
        request = replace(request, is_restart=True)


def _pickled(request: Request) -> bytes:
    """The request as it travels to the workers."""
    try:
        return cloudpickle.dumps(request)
    except Exception as error:
        problem = "cannot be sent to the workers, because of something that it refers to"
        raise UserError(f"{request.plugin.name} {problem}: {error}") from error
