"""The entry point of the command."""

import sys


def main() -> None:
    try:
        from certify import cli
    except Exception as error:  # a broken installation; Python would exit with 1, "refuted"
        print(f"certify could not start: {error!r}", file=sys.stderr)
        sys.exit(4)
    cli.main()


if __name__ == "__main__":
    main()
