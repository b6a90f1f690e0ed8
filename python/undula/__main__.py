"""The `undula` command."""

import signal
import sys

from ._undula import _run_command


def main() -> int:
    # The command handles Ctrl-C itself, and Python must not raise it as well.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _run_command(["undula", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
