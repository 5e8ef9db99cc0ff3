"""Captures a cluster, plans a change, shows it, and applies it once you agree.

    python change.py TARGETS INTENT FOLDER

FOLDER keeps the plan and its journal. Run it again with the same one to resume.
"""

import sys
from pathlib import Path

import kuberefit

# The exit code for a plan that is blocked, or that has a risk that is not accepted.
EXIT_CANNOT_APPLY = 3


def main(targets: Path, intent_file: Path, folder: Path) -> int:
    cluster = kuberefit.Cluster(targets)
    plan_file = folder / "plan.json"
    # To resume, reuse the stored plan. A journal is valid only for the plan that it began with.
    if plan_file.exists():
        plan = kuberefit.Plan.from_json(plan_file.read_bytes())
    else:
        intent = kuberefit.parse_intent(intent_file.read_bytes())
        snapshot = cluster.capture(intent)
        for gap in snapshot.gaps:
            print(f"warning: could not read {gap}", file=sys.stderr)
        plan = kuberefit.plan(snapshot, intent)
    print(plan)
    if plan.is_empty:
        return 0
    if plan.is_blocked or plan.open_risks:
        return EXIT_CANNOT_APPLY
    if input("Apply this plan? [y/N] ").strip().lower() != "y":
        return 1

    if not plan_file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        plan_file.write_text(plan.to_json(), encoding="utf-8")
    status = cluster.apply(plan, folder / "journal", on_event=lambda event: print(event["text"], file=sys.stderr))
    print(status["text"])
    return 0


if __name__ == "__main__":
    if len(sys.argv) != 4:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    try:
        sys.exit(main(*map(Path, sys.argv[1:])))
    except (kuberefit.Error, OSError) as error:
        sys.exit(f"error: {error}")
    except (KeyboardInterrupt, EOFError):
        sys.exit("stopped; run it again to go on")
