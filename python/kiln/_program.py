"""A compiled program."""

import ctypes
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kiln._library import (
    Error,
    Handle,
    Monitor,
    Progress,
    StrPath,
    attempt,
    call,
    int64,
    named,
    pairs,
    run_options,
    string,
    strings,
    text,
)
from kiln._machine import Machine
from kiln._profile import Profile, read_profile
from kiln._tensors import TensorInfo, describe_all

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from kiln._compile import Diagnostic
    from kiln._machine import Inputs


class Program:
    """Comes from `kiln.compile` or `kiln.load`, and keeps that file mapped. Threads may share it.

    An `entry` of None is the first. `diagnostics` are those of its compilation.
    """

    def __init__(self, handle: Handle, diagnostics: "tuple[Diagnostic, ...]" = ()) -> None:
        if not isinstance(handle, Handle):
            raise TypeError("a Program comes from kiln.compile or kiln.load")
        self._handle = handle
        self._idle: dict[tuple[object, ...], Machine] = {}
        self.diagnostics = diagnostics
        self.target = string("program_target_name", handle) or ""
        self.chips: int = call("program_chip_count", ctypes.c_int, handle)
        self.entries = strings("program_entry_name", handle)
        self.notes = strings("program_note", handle)
        self.states = describe_all("program_state", handle)

    def __repr__(self) -> str:
        return f"<kiln.Program for {self.target!r} with the entries {self.entries}>"

    def _known(self, entry: str | None) -> bytes | None:
        if entry is not None and entry not in self.entries:
            raise Error(f"the entries are {list(self.entries)}, not {entry!r}")
        return None if entry is None else text(entry, "entry")

    def inputs(self, entry: str | None = None) -> tuple[TensorInfo, ...]:
        return describe_all("program_input", self._handle, self._known(entry))

    def outputs(self, entry: str | None = None) -> tuple[TensorInfo, ...]:
        return describe_all("program_output", self._handle, self._known(entry))

    def lengths(self, entry: str | None = None) -> dict[str, tuple[int, int]]:
        """The least and the most of each size that is left to a run."""
        ranges = named("program_length", ctypes.c_int64 * 2, self._handle, self._known(entry))
        return {name: (least, most) for name, (least, most) in ranges}

    def save(self, path: StrPath, *, progress: Progress | None = None) -> None:
        """An existing file is replaced only once the new one is whole."""
        monitor = Monitor(progress)
        monitor.attempt("program_save", self._handle, text(path, "path"), monitor.handle)

    def run(
        self,
        inputs: "Inputs" = (),
        *,
        entry: str | None = None,
        threads: int = 0,
        device: str = "host",
        check: bool = False,
        trap_nan: bool = False,
        raw: bool = False,
        max_steps: int = 0,
    ) -> "dict[str, NDArray[Any]]":
        """As `Machine.run` on a new machine, so from an empty state."""
        key = (os.getpid(), threads, device, check, trap_nan, raw, max_steps)
        machine = self._idle.pop(key, None) or Machine(
            self,
            threads=threads,
            device=device,
            check=check,
            trap_nan=trap_nan,
            raw=raw,
            max_steps=max_steps,
        )
        machine.reset_state()
        outputs = machine.run(inputs, entry=entry)
        self._idle = {key: machine}
        return outputs

    def profile(
        self,
        *,
        entry: str | None = None,
        lengths: Mapping[str, int] | None = None,
        max_steps: int = 0,
    ) -> Profile:
        """Simulates one run. A length that is not given is at its most."""
        monitor = Monitor()
        options = run_options(monitor, max_steps)
        for name, value in pairs(lengths, "lengths"):
            attempt("run_options_set_length", options, name, int64(value, "lengths"))
        profile = Handle("profile", self._handle)
        monitor.attempt("profile_create", self._handle, self._known(entry), options, profile.place)
        return read_profile(profile)


def load(path: StrPath) -> Program:
    """Opens a .kiln file, which must not change while the program exists."""
    handle = Handle("program")
    attempt("program_load", text(path, "path"), handle.place)
    return Program(handle)
