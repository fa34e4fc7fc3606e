"""Calls into the C library, whose headers say what each function does."""

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kiln._compile import Diagnostic

StrPath = str | os.PathLike[str]
Progress = Callable[[str, float], object]

_ERROR_KINDS = ["", "input", "unsupported", "file", "memory", "execution", "internal", "cancelled"]
_PROGRESS = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_double)


class Error(Exception):
    """A call has failed.

    `kind` is "input", "unsupported", "file", "memory", "execution" or "internal". After a
    compilation, `diagnostics` has each node that was refused.
    """

    def __init__(self, message: str, kind: str = "input") -> None:
        super().__init__(message)
        self.kind = kind
        self.diagnostics: tuple[Diagnostic, ...] = ()


@functools.cache
def _library() -> ctypes.CDLL:
    bundled = Path(__file__).with_name("_native") / "libkiln.so"
    return ctypes.CDLL(os.environ.get("KILN_LIBRARY") or str(bundled))


@functools.cache
def _function(name: str, result: Any) -> Any:
    function = _library()[f"kiln_{name}"]
    function.restype = result
    return function


def _fit(value: int, bits: int) -> int:
    """ctypes would drop the bits that do not fit."""
    if not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise Error(f"{value} is out of range")
    return value


def int64(value: int) -> ctypes.c_int64:
    return ctypes.c_int64(_fit(value, 64))


def _argument(value: object) -> object:
    if isinstance(value, str | os.PathLike):
        encoded = os.fsencode(value)
        if b"\0" in encoded:
            raise Error(f"{value!r} holds a null character")
        return encoded
    if isinstance(value, float):
        return ctypes.c_double(value)
    if hasattr(value, "__index__"):
        return _fit(value.__index__(), 32)
    return value


def call(name: str, result: Any, *arguments: object) -> Any:
    """An int is passed as a C int, and a str or a path as a string."""
    return _function(name, result)(*map(_argument, arguments))


def decode(text: bytes | None) -> str | None:
    return None if text is None else os.fsdecode(text)


def string(name: str, *arguments: object) -> str | None:
    return decode(call(name, ctypes.c_char_p, *arguments))


def strings(name: str, *before: object) -> tuple[str, ...]:
    """Reads a list whose function takes an index, up to its NULL."""
    items: list[str] = []
    while (item := string(name, *before, len(items))) is not None:
        items.append(item)
    return tuple(items)


def named(name: str, structure: Any, *before: object) -> list[tuple[str, Any]]:
    """The same where the function also fills in a structure."""
    items: list[tuple[str, Any]] = []
    while True:
        value = structure()
        item = string(name, *before, len(items), ctypes.byref(value))
        if item is None:
            return items
        items.append((item, value))


def attempt(name: str, *arguments: object) -> None:
    """For a function that can fail."""
    error = ctypes.c_void_p(call(name, ctypes.c_void_p, *arguments))
    if error:
        kind = _ERROR_KINDS[call("error_status", ctypes.c_int, error)]
        message = string("error_message", error) or ""
        call("error_destroy", None, error)
        raise Error(message, kind)


def _destroy(kind: str, pointer: ctypes.c_void_p, _needed: tuple[object, ...]) -> None:
    call(f"{kind}_destroy", None, pointer)


class Handle:
    """Owns an object of the library, and keeps alive what that needs. It starts as NULL."""

    def __init__(self, kind: str, *needed: object) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        self.place = ctypes.byref(self._as_parameter_)
        # At exit, a daemon thread may still be using it.
        weakref.finalize(self, _destroy, kind, self._as_parameter_, needed).atexit = False

    def __reduce__(self) -> str:
        raise TypeError("this object cannot be pickled; save the program and load it again")


class Monitor:
    """Lets Ctrl-C, or an exception from `progress`, cancel a long call."""

    def __init__(self, progress: Progress | None = None) -> None:
        self._raised: list[BaseException] = []
        self._progress = progress
        self._callback = _PROGRESS(self._report) if progress else None
        self.handle = Handle("monitor")
        attempt("monitor_create", self._callback, None, self.handle.place)

    def _guard(self, work: Callable[..., object], *arguments: object) -> None:
        try:
            work(*arguments)
        except BaseException as exception:
            self._raised.append(exception)
            call("monitor_cancel", None, self.handle)

    def _report(self, _context: int, stage: bytes, fraction: float) -> None:
        if self._progress:
            self._guard(self._progress, stage.decode(), fraction)

    def _wait_beside(self, name: str, arguments: tuple[object, ...]) -> None:
        """Python handles signals on the main thread, and only while that is not in C."""
        done = threading.Event()

        def work() -> None:
            self._guard(attempt, name, *arguments)
            done.set()

        threading.Thread(target=work).start()
        while not done.is_set():
            self._guard(done.wait)

    def attempt(self, name: str, *arguments: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self._wait_beside(name, arguments)
        else:
            self._guard(attempt, name, *arguments)
        if self._raised:
            first, self._raised = self._raised[0], []
            call("monitor_reset", None, self.handle)
            raise first


def run_options(monitor: Monitor, max_steps: int) -> Handle:
    options = Handle("run_options", monitor.handle)
    attempt("run_options_create", options.place)
    attempt("run_options_set_max_steps", options, int64(max_steps))
    call("run_options_set_monitor", None, options, monitor.handle)
    return options


def version() -> str:
    """That of the library, such as "1.0.0"."""
    return string("version") or ""
