"""`python -m mesograph` is the `mesograph` command."""

from mesograph.jobs.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
