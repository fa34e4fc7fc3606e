"""The simulated figures of a program. They have the names of `kiln profile --json`."""

import ctypes
from dataclasses import dataclass
from typing import Any

from kiln._library import Handle, call, named, strings

_WHOLE_ENTRY = -1
# The numbers of kiln_counter.
_COUNTERS = {"cycles": 0, "macs": 1, "dram_bytes": 2, "matrix_busy_cycles": 3}
_COUNTERS |= {"vector_busy_cycles": 4, "dram_busy_cycles": 5, "instructions": 6}


@dataclass(frozen=True)
class _Figures:
    cycles: int
    macs: int
    dram_bytes: int
    matrix_busy_cycles: int
    vector_busy_cycles: int
    dram_busy_cycles: int
    instructions: int
    energy_joules: float
    macs_by_type: dict[str, int]
    cycles_by_bound: dict[str, int]


@dataclass(frozen=True)
class KernelProfile(_Figures):
    """One kernel, with the model's `nodes` that it computes."""

    name: str
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class SystemProfile:
    """All the chips of a program together."""

    macs: int
    dram_bytes: int
    energy_joules: float
    messages: int
    sent_bytes: int


@dataclass(frozen=True)
class Profile(_Figures):
    """One run of an entry. Where there are several chips, only `system` is of them all."""

    seconds: float
    mfu: float
    assumptions: tuple[str, ...]
    kernels: tuple[KernelProfile, ...]
    system: SystemProfile | None


def _read_counts(function: str, profile: Handle, kernel: int) -> dict[str, int]:
    return {name: count.value for name, count in named(function, ctypes.c_int64, profile, kernel)}


def _read_figures(profile: Handle, kernel: int) -> dict[str, Any]:
    counts = {
        name: call("profile_counter", ctypes.c_int64, profile, kernel, number)
        for name, number in _COUNTERS.items()
    }
    return counts | {
        "energy_joules": call("profile_joules", ctypes.c_double, profile, kernel),
        "macs_by_type": _read_counts("profile_format", profile, kernel),
        "cycles_by_bound": _read_counts("profile_bound", profile, kernel),
    }


def _read_system(profile: Handle) -> SystemProfile | None:
    figures = (ctypes.c_double * 5)()
    if not call("profile_system", ctypes.c_int, profile, figures):
        return None
    macs, dram_bytes, joules, messages, sent_bytes = figures
    return SystemProfile(round(macs), round(dram_bytes), joules, round(messages), round(sent_bytes))


def read_profile(profile: Handle) -> Profile:
    kernels = [
        KernelProfile(
            name=name,
            nodes=strings("profile_kernel_node", profile, index),
            **_read_figures(profile, index),
        )
        for index, name in enumerate(strings("profile_kernel_name", profile))
    ]
    return Profile(
        seconds=call("profile_seconds", ctypes.c_double, profile),
        mfu=call("profile_mfu", ctypes.c_double, profile),
        assumptions=strings("profile_assumption", profile),
        kernels=tuple(kernels),
        system=_read_system(profile),
        **_read_figures(profile, _WHOLE_ENTRY),
    )
