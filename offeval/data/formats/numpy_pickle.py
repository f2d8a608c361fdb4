"""NumPy arrays out of RLlib's packed values, base64(lz4(pickle)), without unpickling them.

The pickle's instructions are only parsed. What they would call is kept as a plain record, and the few records that
describe an array are turned into one by `np.frombuffer`. Nothing that the file names is imported or called.
"""

import base64
import pickletools
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from offeval.arrays import Batch
from offeval.data import limits
from offeval.errors import DataError, import_extra

MAX_BYTES = 2**30
"""Of one value, once decompressed."""
MAX_INSTRUCTIONS = 20_000
"""An array takes about 40."""
_LZ4_EXPANSION = 256  # the most that the format can reach

_KNOWN_NAME = re.compile(
    r"numpy\.(ndarray|dtype|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))|collections\.OrderedDict"
)
_LITERAL = re.compile(r"BININT[12]?|LONG1|(SHORT_)?BIN(UNICODE|BYTES)8?|BYTEARRAY8")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


@dataclass(eq=False, repr=False)
class _Call:
    name: str
    arguments: Any = ()
    state: Any = None


@dataclass(eq=False)
class Unpacker:
    """Unpacks a column's values. Those of one shape differ only in their data, so that layout is parsed once."""

    _frame: Any = field(default_factory=lambda: import_extra("lz4.frame", "rllib"))
    _layout: tuple[int, bytes, bytes, np.dtype[Any], tuple[int, ...]] | None = None

    def __call__(self, packed: str | bytes) -> Batch:
        pickled = self._decompress(base64.b64decode(packed, validate=True))
        if self._layout is not None:
            size, head, tail, dtype, shape = self._layout
            if len(pickled) == size and pickled.startswith(head) and pickled.endswith(tail):
                return np.ndarray(shape, dtype, pickled, len(head))
        value = read_arrays(pickled)
        if isinstance(value, np.ndarray) and value.flags.c_contiguous and value.size:
            data = value.tobytes()
            if (start := pickled.find(data)) == pickled.rfind(data) >= 0:
                self._layout = len(pickled), pickled[:start], pickled[start + len(data) :], value.dtype, value.shape
        return value

    def _decompress(self, compressed: bytes) -> bytes:
        most = min(MAX_BYTES, _LZ4_EXPANSION * len(compressed))
        context = self._frame.create_decompression_context()
        pickled, _, is_whole = self._frame.decompress_chunk(context, compressed, max_length=most)
        if not is_whole:
            raise DataError(f"a packed value is cut short, or holds more than the limit of {MAX_BYTES:,} bytes.")
        return pickled


def read_arrays(pickled: bytes) -> Batch:
    """The array, or the dict or tuple of arrays, that a pickle describes."""
    budget = 2 * len(pickled)  # a pickle can refer to one part many times over

    def build(node: Any, depth: int) -> Batch:
        nonlocal budget
        limits.NESTING.check(depth, "a packed value")
        if (budget := budget - 1) < 0:
            raise DataError("a packed value repeats its parts too often to be an observation.")
        if isinstance(node, dict):
            return {key: build(part, depth + 1) for key, part in node.items()}
        if isinstance(node, tuple):
            return tuple(build(part, depth + 1) for part in node)
        array = _array(node)
        budget -= array.nbytes
        return array

    return build(_parse(pickled), 0)


def _parse(pickled: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def pop(count: int) -> list[Any]:
        return [stack.pop() for _ in range(count)][::-1]

    argument: Any
    for number, (instruction, argument, _) in enumerate(pickletools.genops(pickled)):
        if number > MAX_INSTRUCTIONS:
            raise DataError(f"a packed value has more than {MAX_INSTRUCTIONS:,} parts, which is the limit.")
        match name := instruction.name:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                marks.append(len(stack))
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(pop(len(stack) - marks.pop() if name == "TUPLE" else int(name[-1]))))
            case "EMPTY_DICT":
                stack.append({})
            case "SETITEM" | "SETITEMS":
                items = pop(2 if name == "SETITEM" else len(stack) - marks.pop())
                stack[-1].update(zip(map(_text, items[::2]), items[1::2], strict=True))
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(_named(argument.replace(" ", ".") if argument else ".".join(map(_text, pop(2)))))
            case "REDUCE":
                function, arguments = pop(2)
                stack.append(
                    {} if function.name == "OrderedDict" and not arguments else _Call(function.name, arguments)
                )
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case _ if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case _ if _LITERAL.fullmatch(name):
                stack.append(argument)
            case _:
                raise _refusal(f"the instruction {name}")
    return stack.pop()


def _named(name: str) -> _Call:
    if not _KNOWN_NAME.fullmatch(name):
        raise _refusal(f"a call of {name!r:.80}")
    return _Call(name.rpartition(".")[2])


def _array(node: Any) -> Any:
    match node:
        case _Call("_reconstruct", _, (_, shape, dtype, bool(is_fortran), data)):
            order = "F" if is_fortran else "C"
        case _Call("_frombuffer", (data, dtype, shape, "C" | "F" as order)):
            pass
        case _Call("scalar", (dtype, data)):
            shape, order = (), "C"
        case _:
            raise _refusal("something other than arrays")
    match dtype:
        case _Call("dtype", (str(code), *_), (_, "<" | ">" | "|" as endian, *_)) if re.fullmatch(r"[biuf]\d+", code):
            return np.frombuffer(data, endian + code).reshape(shape, order=order)  # type: ignore[call-overload]
    raise _refusal("an array of something other than numbers")


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise _refusal("a key that is not text")
    return value


def _refusal(what: str) -> DataError:
    return DataError(
        f"a packed value is a pickle that holds {what}. Only NumPy arrays of numbers are read, and nothing was run. "
        "Record the log again with output_compress_columns=[]."
    )
