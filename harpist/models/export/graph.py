"""An ONNX graph in the making. Only writing it out needs the extra `onnx`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from harpist.errors import UserError, printable
from harpist.version import __version__

_OPSETS, _IR_VERSION = {"": 21, "ai.onnx.ml": 5}, 10
_ML_OPERATORS = {"LabelEncoder", "TreeEnsemble"}
_MOST_BYTES = 2_000_000_000  # Protocol Buffers end at 2 GiB.


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph. `+ - * / < > & | ~` and `@` add nodes, with arrays as constants.

    Both sides must have one type, as in ONNX: write `2.0` beside doubles, and `2` beside int64.

    Attributes:
        graph: The graph that it belongs to.
        number: Which of that graph's tensors it is.
    """

    graph: Graph
    number: int

    __array_ufunc__ = None  # NumPy must not take it for a cell.

    def cast(self, dtype: DTypeLike) -> Value:
        """Convert the tensor.

        Args:
            dtype: A NumPy type.

        Returns:
            The tensor of that type.
        """
        return self.graph.op("CastLike", self, np.zeros(1, dtype))

    def column(self, place: int | Sequence[int] | np.ndarray) -> Value:
        """Take from a matrix what `matrix[:, place]` would.

        Args:
            place: A column's position, or several.

        Returns:
            A vector, or a matrix.
        """
        return self.graph.op("Gather", self, np.array(place, np.int64), axis=1)

    def __add__(self, other: Operand) -> Value:
        return self.graph.op("Add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self.graph.op("Sub", self, other)

    def __mul__(self, other: Operand) -> Value:
        return self.graph.op("Mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return self.graph.op("Div", self, other)  # Of whole numbers, it drops the remainder.

    def __matmul__(self, other: Operand) -> Value:
        return self.graph.op("MatMul", self, other)

    def __lt__(self, other: Operand) -> Value:
        return self.graph.op("Less", self, other)

    def __gt__(self, other: Operand) -> Value:
        return self.graph.op("Greater", self, other)

    def __and__(self, other: Operand) -> Value:
        return self.graph.op("And", self, other)

    def __or__(self, other: Operand) -> Value:
        return self.graph.op("Or", self, other)

    def __invert__(self) -> Value:
        return self.graph.op("Not", self)


Operand = Value | ArrayLike


class Port(NamedTuple):
    """An input or an output: a row for each of the user's rows, of one cell or `width` cells."""

    value: Value
    dtype: np.dtype
    about: str = ""
    width: int | None = None


class _Node(NamedTuple):
    """One use of an operator."""

    operator: str
    operands: Sequence[Value]
    result: Value
    attributes: dict[str, Any]
    name: str | None = None


class Graph:
    """Collects the inputs, nodes and outputs of an ONNX model, in opset 21 and `ai.onnx.ml` 5.

    Attributes:
        inputs: The inputs so far, by name.
        outputs: The outputs so far, by name.
    """

    def __init__(self) -> None:
        self.inputs, self.outputs = dict[str, Port](), dict[str, Port]()
        self._nodes, self._constants = list[_Node](), dict[Value, np.ndarray]()
        self._numbers = count()

    def input(self, name: str, dtype: DTypeLike, about: str, width: int | None = None) -> Value:
        """Add an input.

        Args:
            name: Its name.
            dtype: Its NumPy type, or `object` for strings.
            about: What to feed it.
            width: Its number of columns, if it is a matrix and not a vector.

        Returns:
            Its tensor.
        """
        self.inputs[name] = Port(self._value(), np.dtype(dtype), about, width)
        return self.inputs[name].value

    def output(self, name: str, value: Value, dtype: DTypeLike = float) -> None:
        """Add an output, after all inputs.

        Args:
            name: Its name. If an input has that name, it gets `_output`.
            value: A vector with a cell for each row.
            dtype: Its NumPy type, or `object` for strings.
        """
        while name in self.inputs or name in self.outputs:
            name += "_output"
        self.outputs[name] = Port(self.op("Identity", value), np.dtype(dtype))

    def op(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        """Add a node.

        Args:
            operator: The name of an ONNX operator, such as `Where` or `TreeEnsemble`.
            *operands: Its inputs. Numbers, texts and arrays become constants.
            **attributes: Its attributes. A NumPy array becomes a tensor, and a list stays one.

        Returns:
            Its first output.
        """
        self._nodes.append(_Node(operator, [*map(self._of, operands)], self._value(), attributes))
        return self._nodes[-1].result

    def stacked(self, vectors: Sequence[Value]) -> Value:
        """Put vectors side by side.

        Args:
            vectors: At least one, all of one type.

        Returns:
            Rows x the vectors.
        """
        return self.op("Concat", *(self.op("Unsqueeze", each, [1]) for each in vectors), axis=1)

    def unless(self, is_wrong: Value, message: str, value: Value) -> Value:
        """Let a run fail on input that the model would refuse.

        Args:
            is_wrong: Marks the cells that it would refuse.
            message: What the runtime's error shows as the name of the node.
            value: A tensor that the outputs depend on.

        Returns:
            That tensor, to be used in its place.
        """
        # ONNX has no assertion, but taking an element that is not there is an error.
        wrong = self.op("ReduceSum", is_wrong.cast(np.int64), keepdims=0)
        alone = self.op("Gather", self.op("Unsqueeze", value, [0]), wrong)
        self._nodes[-1] = self._nodes[-1]._replace(name=message)
        return alone

    def serialized(self) -> bytes:
        """Finish the model. It needs the extra `onnx`.

        Returns:
            The content of an `.onnx` file.
        """
        try:
            from onnx import helper, numpy_helper
        except ModuleNotFoundError as error:
            raise UserError(f"export needs an extra: pip install '.[onnx]' ({error})") from None
        ports = {port.value: name for name, port in (self.inputs | self.outputs).items()}
        prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in ports.values()))

        def name(value: Value) -> str:
            return ports.get(value, f"{prefix}{value.number}")

        def node(made: _Node) -> Any:
            attributes = {
                key: numpy_helper.from_array(it) if isinstance(it, np.ndarray) else it
                for key, it in made.attributes.items()
            }
            results = [name(made.result)]
            results += [f"{results[0]} counts"] if made.operator == "StringSplit" else []
            return helper.make_node(
                made.operator,
                [*map(name, made.operands)],
                results,
                made.name and printable(made.name, 300),
                domain="ai.onnx.ml" if made.operator in _ML_OPERATORS else "",
                **attributes,
            )

        def described(port: Port) -> Any:
            kind = helper.np_dtype_to_tensor_dtype(port.dtype)
            shape: list[str | int] = ["rows"] if port.width is None else ["rows", port.width]
            return helper.make_tensor_value_info(name(port.value), kind, shape, port.about)

        nodes, constants = self._needed()
        arrays = [it for each in nodes for it in each.attributes.values()] + [*constants.values()]
        if (size := sum(getattr(it, "nbytes", 0) for it in arrays)) > _MOST_BYTES:
            raise UserError(f"the model takes {size / 1e9:.1f} GB, past the 2 GB of an ONNX file")
        graph = helper.make_graph(
            [*map(node, nodes)],
            "harpist",
            [*map(described, self.inputs.values())],
            [*map(described, self.outputs.values())],
            [numpy_helper.from_array(array, name(value)) for value, array in constants.items()],
        )
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="harpist",
            producer_version=__version__,
        ).SerializeToString()

    def _needed(self) -> tuple[list[_Node], dict[Value, np.ndarray]]:
        """Give the nodes and the constants that the outputs depend on."""
        nodes, needed = [], {port.value for port in self.outputs.values()}
        for node in reversed(self._nodes):
            if node.result in needed:
                nodes.append(node)
                needed.update(node.operands)
        return nodes[::-1], {value: it for value, it in self._constants.items() if value in needed}

    def _value(self) -> Value:
        """Make a new tensor."""
        return Value(self, next(self._numbers))

    def _of(self, operand: Operand) -> Value:
        """Give an operand's tensor, which may be a new constant."""
        if isinstance(operand, Value):
            return operand
        array, value = np.asarray(operand), self._value()
        self._constants[value] = array.astype(object) if array.dtype.kind == "U" else array
        return value
