"""Calls into the C library, whose headers say what each function does."""

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsFloat, SupportsIndex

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


def _whole(value: object, what: str, bits: int) -> int:
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise TypeError(f"{what} takes an integer, not {type(value).__name__}")
    number = value.__index__()
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise Error(f"{what}: {number} is out of range")
    return number


# ctypes checks nothing, so a caller's value goes to the library only through one of these.


def int32(value: object, what: str) -> int:
    return _whole(value, what, 32)


def int64(value: object, what: str) -> ctypes.c_int64:
    return ctypes.c_int64(_whole(value, what, 64))


def real(value: object, what: str) -> ctypes.c_double:
    if not isinstance(value, SupportsFloat):
        raise TypeError(f"{what} takes a number, not {type(value).__name__}")
    return ctypes.c_double(float(value))


def text(value: object, what: str) -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{what} takes a string or a path, not {type(value).__name__}")
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise Error(f"{what}: {value!r} holds a null character")
    return encoded


def pairs(value: object, what: str) -> list[tuple[bytes, Any]]:
    """The items of a dictionary that may be None, by name."""
    if value is not None and not isinstance(value, Mapping):
        raise TypeError(f"{what} takes a dictionary, not {type(value).__name__}")
    return [(text(name, f"a key of {what}"), item) for name, item in (value or {}).items()]


def call(name: str, result: Any, *arguments: object) -> Any:
    return _function(name, result)(*arguments)


def decode(found: bytes | None) -> str | None:
    return None if found is None else os.fsdecode(found)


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


def _destroy(kind: str, pointer: ctypes.c_void_p, process: int, _needed: object) -> None:
    if process == os.getpid():  # a forked child would wait for threads that it does not have
        call(f"{kind}_destroy", None, pointer)


class Handle:
    """Owns an object of the library, and keeps alive what that needs. It starts as NULL."""

    def __init__(self, kind: str, *needed: object) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        self.place = ctypes.byref(self._as_parameter_)
        # At exit, a daemon thread may still be using it.
        finalizer = weakref.finalize(self, _destroy, kind, self._as_parameter_, os.getpid(), needed)
        finalizer.atexit = False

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
        turn, done = threading.Lock(), threading.Event()

        def work() -> None:
            if turn.acquire(blocking=False):
                self._guard(attempt, name, *arguments)
                done.set()

        self._guard(threading.Thread(target=work).start)
        if self._raised and turn.acquire(blocking=False):
            return  # it was interrupted before it began, and now never will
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
    attempt("run_options_set_max_steps", options, int64(max_steps, "max_steps"))
    call("run_options_set_monitor", None, options, monitor.handle)
    return options


def version() -> str:
    """That of the library, such as "1.0.0"."""
    return string("version") or ""
