"""Snakemake as `refeval run` starts it: without its line on the profile, which precedes any Snakefile."""

import contextlib
import io
import sys

from snakemake import cli

parse_args = cli.parse_args


def parse_quietly(arguments):
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said):
            return parse_args(arguments)
    finally:
        lines = said.getvalue().splitlines(keepends=True)
        sys.stderr.writelines(line for line in lines if "for setting default command line" not in line)


if __name__ == "__main__":
    sys.argv[0], cli.parse_args = "snakemake", parse_quietly
    cli.main()
