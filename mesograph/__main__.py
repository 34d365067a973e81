"""`python -m mesograph` is the `mesograph` command."""

from mesograph.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
