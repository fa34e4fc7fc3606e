"""Run a command that prints JSON; print its output, wall time and peak memory as one object.

Linux counts the memory of the process that started a command towards the command's peak. This
script therefore stays small (about 10 MB), and the benchmarks start commands through it.
"""

import json
import resource
import subprocess
import sys
import time

MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


def main() -> None:
    start = time.perf_counter()
    try:
        result = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    report = {
        "seconds": time.perf_counter() - start,
        "peak_bytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * MAXRSS_UNIT_BYTES,
        "output": json.loads(result.stdout),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
