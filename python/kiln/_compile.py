"""Compiling a model."""

import ctypes
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from kiln._library import (
    Error,
    Handle,
    Monitor,
    Progress,
    StrPath,
    attempt,
    call,
    decode,
    int64,
    strings,
)
from kiln._program import Program
from kiln._tensors import borrow

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Dim = int | tuple[int, int] | str
_KINDS = ["note", "refusal", "omission", "decision", "choice", "runner-up"]


@dataclass(frozen=True)
class Diagnostic:
    """`kind` is "note", "refusal", "omission", "decision", "choice" or "runner-up"."""

    kind: str
    node: str | None
    subject: str | None
    message: str
    cycles: int


class _Diagnostic(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int),
        ("node", ctypes.c_char_p),
        ("subject", ctypes.c_char_p),
        ("message", ctypes.c_char_p),
        ("cycles", ctypes.c_int64),
    )


_LISTENER = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(_Diagnostic))


def targets() -> list[str]:
    """The names of the shipped descriptions."""
    return list(strings("target_name"))


def _each(items: StrPath | Iterable[StrPath]) -> Iterable[StrPath]:
    """A lone name or path stands for a list of one."""
    return [items] if isinstance(items, str | os.PathLike) else items


def _bind_dim(options: Handle, name: str, size: Dim) -> None:
    if isinstance(size, str) and "+" in size:
        attempt("options_bind_sum", options, name, *map(str.strip, size.split("+", 1)))
    elif isinstance(size, tuple) and len(size) == 2:
        attempt("options_bind_range", options, name, *map(int64, size))
    elif hasattr(size, "__index__"):
        attempt("options_bind_dim", options, name, int64(size.__index__()))
    else:
        raise Error(f"the size of {name!r} is {size!r}, expected such as 8, (0, 2047) or 'a+b'")


def _bind_shape(options: Handle, name: str, shape: Sequence[int]) -> None:
    dims = (ctypes.c_int64 * len(shape))(*map(int64, shape))
    attempt("options_bind_shape", options, name, len(dims), dims)


def _spell(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _compile(model: StrPath, options: Handle, progress: Progress | None) -> Program:
    heard = []

    def listen(_context: int, pointer: Any) -> None:
        found = pointer.contents
        texts = decode(found.node), decode(found.subject), decode(found.message) or ""
        heard.append(Diagnostic(_KINDS[found.kind], *texts, found.cycles))

    listener, monitor, program = _LISTENER(listen), Monitor(progress), Handle("program")
    call("options_set_listener", None, options, listener, None)
    call("options_set_monitor", None, options, monitor.handle)
    try:
        monitor.attempt("compile", model, options, program.place)
    except Error as error:
        error.diagnostics = tuple(heard)
        raise
    return Program(program, tuple(heard))


def compile(
    model: StrPath,
    target: StrPath,
    *,
    settings: Mapping[str, str | int | float] | None = None,
    dims: Mapping[str, Dim] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: "Mapping[str, ArrayLike] | None" = None,
    state: Mapping[str, str] | Literal["none"] | None = None,
    inputs: Iterable[str] = (),
    outputs: Iterable[str] = (),
    op_libraries: Iterable[StrPath] = (),
    level: int = 2,
    disable: Iterable[str] = (),
    precision: str | None = None,
    node_precisions: Mapping[str, str] | None = None,
    calibrate: StrPath | None = None,
    range_method: str | None = None,
    ranges: StrPath | None = None,
    save_ranges: StrPath | None = None,
    outliers: str | None = None,
    group_size: int | None = None,
    max_error: float | None = None,
    prune: str | None = None,
    tiles: Mapping[str, str] | None = None,
    arrange: str | None = None,
    chips: int = 1,
    parallel: str | None = None,
    dump_ir: StrPath | None = None,
    dump_after: Iterable[str] = (),
    dot: StrPath | None = None,
    keep_values: bool = False,
    no_weights: bool = False,
    skip_unsupported: bool = False,
    assume_ranges: bool = False,
    explain: bool = False,
    threads: int = 0,
    progress: Progress | None = None,
) -> Program:
    """Compiles an ONNX file, or IR text, for a shipped description's name or an XML file.

    The options are those of `kiln compile`. One of `dims` is a size, a pair (least, most) that
    leaves it to each run, or a sum such as "past+tokens". `progress` gets the name of a stage and
    the share of it that is done. The model's file must not change while the program exists.
    """
    options = Handle("options")
    attempt("options_create", target, options.place)
    for name, setting in (settings or {}).items():
        attempt("options_set_attribute", options, f"{name}={_spell(setting)}")
    for name, size in (dims or {}).items():
        _bind_dim(options, name, size)
    for name, shape in (shapes or {}).items():
        _bind_shape(options, name, shape)
    for name, value in (constants or {}).items():
        attempt("options_bind_constant", options, name, ctypes.byref(borrow(value)))
    attempt("options_set_chips", options, chips, parallel)
    for function, argument in {
        "set_level": level,
        "set_threads": threads,
        "set_precision": precision,
        "set_calibration": calibrate,
        "set_range_method": range_method,
        "load_ranges": ranges,
        "save_ranges": save_ranges,
        "set_outliers": outliers,
        "set_group_size": None if group_size is None else int64(group_size),
        "set_max_error": None if max_error is None else float(max_error),
        "set_pruning": prune,
        "set_arrangement": arrange,
        "set_dump_directory": dump_ir,
        "set_dot_file": dot,
    }.items():
        if argument is not None:
            attempt(f"options_{function}", options, argument)
    for function, items in {
        "cut_input": inputs,
        "cut_output": outputs,
        "add_op_library": op_libraries,
        "disable_pass": disable,
        "dump_after": dump_after,
    }.items():
        for item in _each(items):
            attempt(f"options_{function}", options, item)
    for function, pairs in {
        "keep_state": None if state == "none" else state,
        "set_node_precision": node_precisions,
        "pin_tile": tiles,
    }.items():
        for pair in dict(pairs or {}).items():
            attempt(f"options_{function}", options, *pair)
    for function, is_on in {
        "find_state": state != "none",
        "keep_values": keep_values,
        "omit_weights": no_weights,
        "skip_unsupported": skip_unsupported,
        "assume_ranges": assume_ranges,
        "explain": explain,
    }.items():
        call(f"options_{function}", None, options, bool(is_on))
    return _compile(model, options, progress)
