"""Compiling a model."""

import ctypes
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex

from kiln._library import (
    Error,
    Handle,
    Monitor,
    Progress,
    StrPath,
    attempt,
    call,
    decode,
    int32,
    int64,
    pairs,
    real,
    strings,
    text,
)
from kiln._program import Program
from kiln._tensors import borrow

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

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


def _each(items: object, what: str) -> list[bytes]:
    """A lone name or path stands for a list of one."""
    if isinstance(items, Iterable) and not isinstance(items, str):
        return [text(item, what) for item in items]
    return [text(items, what)]


def _bind_dim(options: Handle, name: bytes, size: object) -> None:
    if isinstance(size, str) and "+" in size:
        addends = [text(part.strip(), "dims") for part in size.split("+", 1)]
        attempt("options_bind_sum", options, name, *addends)
    elif isinstance(size, tuple | list) and len(size) == 2:
        attempt("options_bind_range", options, name, *(int64(end, "dims") for end in size))
    elif isinstance(size, SupportsIndex):
        attempt("options_bind_dim", options, name, int64(size, "dims"))
    else:
        raise TypeError(f"dims takes such as 8, (0, 2047) or 'a+b', not {size!r}")


def _bind_shape(options: Handle, name: bytes, shape: Sequence[SupportsIndex]) -> None:
    if not isinstance(shape, Sized):
        raise TypeError(f"shapes takes such as (1, 3, 224, 224), not {shape!r}")
    dims = (ctypes.c_int64 * len(shape))(*(int64(size, "each size in shapes") for size in shape))
    attempt("options_bind_shape", options, name, len(dims), dims)


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)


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
        monitor.attempt("compile", text(model, "model"), options, program.place)
    except Error as error:
        error.diagnostics = tuple(heard)
        raise
    return Program(program, tuple(heard))


def compile(
    model: StrPath,
    target: StrPath,
    *,
    settings: Mapping[str, object] | None = None,
    dims: Mapping[str, object] | None = None,
    shapes: Mapping[str, Sequence[SupportsIndex]] | None = None,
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
    attempt("options_create", text(target, "target"), options.place)
    for name, setting in pairs(settings, "settings"):
        attempt("options_set_attribute", options, name + b"=" + text(_spell(setting), "settings"))
    for name, size in pairs(dims, "dims"):
        _bind_dim(options, name, size)
    for name, shape in pairs(shapes, "shapes"):
        _bind_shape(options, name, shape)
    for name, value in pairs(constants, "constants"):
        attempt("options_bind_constant", options, name, ctypes.byref(borrow(value)))
    way = None if parallel is None else text(parallel, "parallel")
    attempt("options_set_chips", options, int32(chips, "chips"), way)
    for function, convert, what, argument in [
        ("set_level", int32, "level", level),
        ("set_threads", int32, "threads", threads),
        ("set_precision", text, "precision", precision),
        ("set_calibration", text, "calibrate", calibrate),
        ("set_range_method", text, "range_method", range_method),
        ("load_ranges", text, "ranges", ranges),
        ("save_ranges", text, "save_ranges", save_ranges),
        ("set_outliers", text, "outliers", outliers),
        ("set_group_size", int64, "group_size", group_size),
        ("set_max_error", real, "max_error", max_error),
        ("set_pruning", text, "prune", prune),
        ("set_arrangement", text, "arrange", arrange),
        ("set_dump_directory", text, "dump_ir", dump_ir),
        ("set_dot_file", text, "dot", dot),
    ]:
        if argument is not None:
            attempt(f"options_{function}", options, convert(argument, what))
    for function, what, items in [
        ("cut_input", "inputs", inputs),
        ("cut_output", "outputs", outputs),
        ("add_op_library", "op_libraries", op_libraries),
        ("disable_pass", "disable", disable),
        ("dump_after", "dump_after", dump_after),
    ]:
        for item in _each(items, what):
            attempt(f"options_{function}", options, item)
    for function, what, table in [
        ("keep_state", "state", None if state == "none" else state),
        ("set_node_precision", "node_precisions", node_precisions),
        ("pin_tile", "tiles", tiles),
    ]:
        for name, value in pairs(table, what):
            attempt(f"options_{function}", options, name, text(value, what))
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
