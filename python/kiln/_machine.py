"""Running a program."""

import ctypes
import os
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kiln._library import Error, Handle, Monitor, attempt, call, int32, run_options, text
from kiln._profile import Profile, read_profile
from kiln._tensors import Tensor, TensorInfo, borrow

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from kiln._program import Program

    Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | NDArray[Any]


def _in_order(given: "Inputs", ports: Sequence[TensorInfo], what: str) -> list[Tensor]:
    names = [port.name for port in ports]
    if isinstance(given, Mapping):
        if set(given) != set(names):
            raise Error(f"the {what} are {names}, but {list(given)} were given")
        values = [given[name] for name in names]
    else:
        values = list(given) if isinstance(given, Sequence) else [given]
        if len(values) != len(names):
            raise Error(f"the {what} are {names}, but {len(values)} were given in a list")
    return [borrow(value, port.dtype) for value, port in zip(values, ports, strict=True)]


class Machine:
    """The simulated memories and the host's threads. It keeps a program's state from run to run.

    `threads` of 0 is one for each processor. `check` fails on a race or a read of unwritten memory,
    and `trap_nan` on the first NaN or infinity. `raw` leaves outputs that have scales as integers.
    `max_steps` bounds each run of a program that is not trusted.
    """

    def __init__(
        self,
        program: "Program",
        *,
        threads: int = 0,
        device: str = "host",
        check: bool = False,
        trap_nan: bool = False,
        raw: bool = False,
        max_steps: int = 0,
    ) -> None:
        if not hasattr(program, "_handle"):
            raise TypeError(f"a Machine takes a Program, not {type(program).__name__}")
        self._signatures = {
            entry: (program.inputs(entry), program.outputs(entry))
            for entry in (None, *program.entries)
        }
        self._states = program.states
        self._program = program._handle
        self._lock, self._process = threading.Lock(), os.getpid()
        self._monitor = Monitor()
        options = run_options(self._monitor, max_steps)
        attempt("run_options_set_threads", options, int32(threads, "threads"))
        attempt("run_options_set_device", options, text(device, "device"))
        for name, is_on in [("check", check), ("trap_nan", trap_nan), ("keep_raw", raw)]:
            call(f"run_options_{name}", None, options, bool(is_on))
        self._handle = Handle("machine", self._program, self._monitor.handle)
        self._monitor.attempt("machine_create", self._program, options, self._handle.place)

    def _turn(self) -> threading.Lock:
        if self._process != os.getpid():
            raise Error("a machine's threads do not survive a fork; make a new one in this process")
        return self._lock

    def run(self, inputs: "Inputs" = (), *, entry: str | None = None) -> "dict[str, NDArray[Any]]":
        """Takes the inputs by name, in order, or one array alone. Gives the outputs by name."""
        if entry not in self._signatures:
            raise Error(f"the entries are {list(self._signatures)[1:]}, not {entry!r}")
        input_ports, output_ports = self._signatures[entry]
        name = None if entry is None else text(entry, "entry")
        given = _in_order(inputs, input_ports, "inputs")
        taken, results = (Tensor * len(given))(*given), (Tensor * len(output_ports))()
        with self._turn():
            self._monitor.attempt(
                "machine_run", self._handle, name, taken, len(taken), results, len(results)
            )
            return {port.name: results[i].copy_out() for i, port in enumerate(output_ports)}

    def profile(self) -> Profile:
        """Simulates the last run, with its lengths, branches and turns of loops."""
        profile = Handle("profile", self._program)
        with self._turn():
            self._monitor.attempt("profile_last_run", self._handle, profile.place)
        return read_profile(profile)

    def get_state(self) -> "dict[str, NDArray[Any]]":
        """A copy of what the runs have left, such as a cache."""
        tensor, state = Tensor(), {}
        with self._turn():
            for index, port in enumerate(self._states):
                attempt("machine_get_state", self._handle, index, ctypes.byref(tensor))
                state[port.name] = tensor.copy_out()
        return state

    def set_state(self, state: "Inputs") -> None:
        """Takes all of it, and after a failure changes none."""
        given = _in_order(state, self._states, "states")
        with self._turn():
            attempt("machine_set_state", self._handle, (Tensor * len(given))(*given), len(given))

    def reset_state(self) -> None:
        """Makes it that of a new machine."""
        with self._turn():
            call("machine_reset_state", None, self._handle)
