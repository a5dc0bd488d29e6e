"""The `peerloom` command, which is a program inside the package."""

import os
import signal
import sys

from ._folders import COMMAND


def main() -> None:
    # Python ignores these, and the command and its ranks would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, ["peerloom", *sys.argv[1:]])


if __name__ == "__main__":
    main()
