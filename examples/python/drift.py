"""For a cron job: is silent while the cluster matches an intent, and otherwise prints the plan.

    python drift.py TARGETS INTENT

Exits 0 if it matches, 4 if there is something to do, 3 if the plan is blocked and 1 on an error.
"""

import sys
from pathlib import Path

import kuberefit

EXIT_BLOCKED = 3
EXIT_CHANGES_NEEDED = 4


def main(targets: Path, intent_file: Path) -> int:
    intent = kuberefit.parse_intent(intent_file.read_bytes())
    snapshot = kuberefit.Cluster(targets).capture(intent)
    # Fail if anything could not be read, because drift in that part would go unnoticed.
    if snapshot.gaps:
        sys.exit("\n".join(f"error: could not read {gap}" for gap in snapshot.gaps))
    plan = kuberefit.plan(snapshot, intent)
    if plan.is_empty:
        return 0
    print(plan)
    return EXIT_BLOCKED if plan.is_blocked else EXIT_CHANGES_NEEDED


if __name__ == "__main__":
    if len(sys.argv) != 3:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    try:
        sys.exit(main(*map(Path, sys.argv[1:])))
    except (kuberefit.Error, OSError) as error:
        sys.exit(f"error: {error}")
