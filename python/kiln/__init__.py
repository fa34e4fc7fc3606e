"""Compile ONNX models for described accelerators, run the programs, and time them.

>>> program = kiln.compile("model.onnx", "systolic", dims={"batch": 8})
>>> outputs = program.run({"image": images})
>>> program.profile().cycles
"""

from kiln._compile import Diagnostic, compile, targets
from kiln._library import Error, version
from kiln._machine import Machine
from kiln._profile import KernelProfile, Profile, SystemProfile
from kiln._program import Program, load
from kiln._tensors import TensorInfo

__all__ = [
    "Diagnostic",
    "Error",
    "KernelProfile",
    "Machine",
    "Profile",
    "Program",
    "SystemProfile",
    "TensorInfo",
    "compile",
    "load",
    "targets",
    "version",
]
