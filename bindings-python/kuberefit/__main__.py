"""The `kuberefit` command, which is written in Rust. `python -m kuberefit` runs it too."""

import signal
import sys

from kuberefit import _native


def main(is_kubectl_plugin: bool = False) -> int:
    # The command handles Ctrl-C itself. Python's handler would raise KeyboardInterrupt once it has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(is_kubectl_plugin, sys.argv[1:])


def main_as_kubectl_plugin() -> int:
    return main(is_kubectl_plugin=True)


if __name__ == "__main__":
    sys.exit(main())
