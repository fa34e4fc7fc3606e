"""The kiln command, which is a native program inside this package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    command = Path(__file__).with_name("_native") / "kiln"
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
    os.execv(command, [str(command), *sys.argv[1:]])


if __name__ == "__main__":
    main()
