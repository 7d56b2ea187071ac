"""The `idadv` program. It imports nothing until Ctrl-C can be caught."""

import sys


def main() -> None:
    try:
        from idadv import cli

        cli.main()
    except KeyboardInterrupt:
        print("idadv: Stopped.", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()
