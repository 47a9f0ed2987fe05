"""Snakemake as `refeval run` starts it: without its line on the profile, or a wait at the end."""

import contextlib
import io
import sys

from snakemake import cli
from snakemake.exceptions import print_exception

from refeval.core.lazy import collect_garbage_rarely


def main() -> bool:
    collect_garbage_rarely()
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said):
            parser, arguments = cli.parse_args(sys.argv[1:])
    finally:
        lines = said.getvalue().splitlines(keepends=True)
        sys.stderr.writelines(line for line in lines if "for setting default command line" not in line)
    # Local jobs never reach the default rate limit, whose timer would hold up the exit by a second.
    limit = arguments.max_jobs_per_timespan
    if arguments.executor in (None, "local") and limit.max_jobs >= 100 * limit.timespan:
        arguments.max_jobs_per_timespan = None
    return bool(cli.args_to_api(arguments, parser))


if __name__ == "__main__":
    sys.argv[0] = "snakemake"
    try:
        sys.exit(0 if main() else 1)
    except Exception as error:
        print_exception(error)
        sys.exit(1)
