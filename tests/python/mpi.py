"""Runs a command under Open MPI."""

import os
import shutil
import subprocess

import pytest

from command import KILN


def mpirun(processes: int, *words):
    """Open MPI stays within this host."""
    command = ["mpirun", "--oversubscribe", "--mca", "btl", "self,vader", "-n", str(processes)]
    allowed = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return subprocess.run(
        [*command, *words], capture_output=True, text=True, timeout=120, env=os.environ | allowed
    )


needs_mpi = pytest.mark.skipif(
    not (shutil.which("ompi_info") and KILN.with_name("libkiln_mpi.so").exists()),
    reason="Open MPI is missing",
)
