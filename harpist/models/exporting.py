"""`harpist export`: writes a result's model to a file."""

import os
import sys

from harpist.errors import UserError, printable
from harpist.io.storage.base import explained
from harpist.io.storage.schemes import is_object_store, is_url, storage_for
from harpist.models.export.graph import Graph, Port
from harpist.models.plain import model_of
from harpist.runtime.console import write
from harpist.runtime.result import load

_LISTED = 30  # Of the inputs, and of the outputs.


def export(folder: str, path: str, overwrite: bool, plugin: str | None) -> None:
    """Write the model as ONNX, and show what it takes and gives."""
    result, storage, graph = load(folder, plugin), storage_for(path), Graph()
    path = storage.absolute(path)
    with explained(f"cannot write {path}"):
        if (found := storage.find(path)) and found.is_folder:
            raise UserError(f"{path} is a folder. Name a file with -o.")
        if found and not overwrite:
            raise UserError(f"{path} exists. Pass --overwrite to replace it.")
    result.verify()
    model_of(result).add_to_graph(graph)
    content = graph.serialized()
    with explained(f"cannot write {path}"):
        _write_whole(path, content)
    write(f"Wrote {path}.\n", sys.stdout)
    write(_listed("Inputs", graph.inputs) + _listed("Outputs", graph.outputs), sys.stdout)


def _write_whole(path: str, content: bytes) -> None:
    """Write a file that is either whole or not there, as an object in a store is anyway."""
    storage, folder = storage_for(path), os.path.dirname(path)
    draft = path if is_object_store(path) else f"{folder}/.export-{os.urandom(6).hex()}"
    storage.make_folder(folder)
    try:
        with storage.create(draft) as stream:
            stream.write(content)
            storage.sync(stream)
        if draft != path:
            if is_url(path):  # Only a disk's rename replaces a file.
                storage.remove(path)
            storage.rename(draft, path)
    finally:
        if draft != path:
            storage.remove(draft)


def _listed(title: str, ports: dict[str, Port]) -> str:
    """Make a line for each of the first inputs or outputs."""
    shown = [(printable(name), port) for name, port in [*ports.items()][:_LISTED]]
    lines, room = [f"{title}:"], max(len(name) for name, _ in shown)
    for name, port in shown:
        kind = {"O": "string", "f": "double"}.get(port.dtype.kind, port.dtype.name)
        shape = "[rows]" if port.width is None else f"[rows, {port.width}]"
        lines.append(f"  {name:{room}}  {kind + shape:12}  {port.about}".rstrip())
    lines += [f"  ... and {len(ports) - _LISTED:,} more"] * (len(ports) > _LISTED)
    return "\n".join(lines) + "\n"
