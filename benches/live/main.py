"""Times the moves and the rename on the lab, beside earlier commits. See `make bench-live`."""

import argparse
import itertools
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass

from lab import Cluster, kubectl, lab
from release import BUILT, Release

FIRST_RELEASE = "4977ee7"
# The last commit that took one step at a time. The first release cannot move the pods under Flannel.
LAST_SERIAL = "c9d1ff0"
CALL_TIMEOUT_SECONDS = 3
# Each run gets a range or a name that no earlier run has used.
NUMBERS = itertools.count(50)


@dataclass
class Case:
    workers: int
    intent: Callable[[int], dict[str, object]]
    #: The commit to compare with. Without one, the same checkout runs with `maxUnavailable: 1`.
    baseline: str | None
    #: The share of the baseline's time that the checkout may take.
    target: float
    allows_failed_calls: bool = False


def rename(number: int) -> dict[str, object]:
    first_worker = kubectl(
        "get nodes -o jsonpath={.items[?(@.status.addresses[0].address=='172.30.0.11')].metadata.name}"
    )
    return {"kind": "RenameNode", "node": first_worker, "newName": f"w1-{number}"}


CASES = {
    "pods": Case(2, lambda number: {"kind": "ChangeCidr", "pods": f"10.{number}.0.0/16"}, LAST_SERIAL, 1 / 2),
    "services": Case(
        2,
        lambda number: {"kind": "ChangeCidr", "services": f"10.{number}.0.0/20"},
        FIRST_RELEASE,
        1 / 2,
        allows_failed_calls=True,
    ),
    "rename": Case(2, rename, FIRST_RELEASE, 2 / 3),
    "batches": Case(
        6, lambda number: {"kind": "ChangeCidr", "pods": f"10.{number}.0.0/16", "maxUnavailable": 3}, None, 0.6
    ),
}


def measure(title: str, cluster: Cluster, release: Release, intent: dict[str, object]) -> tuple[float, int]:
    """Prints one run's figures, and returns its seconds and its number of failed calls."""
    folder = BUILT / "bench-live/runs" / title.replace(" ", "-").replace(",", "")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    cluster.settle()
    release.plan(intent, folder)
    earlier_requests = cluster.request_count()
    start = int(time.time())
    timeline = release.apply(folder)
    time.sleep(CALL_TIMEOUT_SECONDS)
    calls = cluster.calls_since(start)
    failures = sorted(call.second for call in calls if call.has_failed)
    print(
        f"{title}: {timeline.seconds:.0f} s, {cluster.request_count() - earlier_requests} requests, "
        f"{timeline.logins} logins, {len(failures)} of {len(calls)} calls failed"
    )
    if failures:
        print(f"  The failed calls began between seconds {failures[0]} and {failures[-1]}.")
    for step, seconds in sorted(timeline.by_step.items(), key=lambda entry: -entry[1]):
        print(f"  {seconds:6.1f} s  {step}")
    return timeline.seconds, len(failures)


def compare(name: str, case: Case, with_baseline: bool) -> bool:
    """Runs a case and its baseline on one cluster, and returns whether the target is met."""
    checkout = Release.of_checkout()
    baseline = Release.of_commit(case.baseline) if case.baseline and with_baseline else checkout
    cluster = Cluster(case.workers)
    limit = float("inf")
    if with_baseline:
        intent = case.intent(next(NUMBERS))
        intent.pop("maxUnavailable", None)
        baseline_seconds, _ = measure(f"{name}, {case.baseline or 'one at a time'}", cluster, baseline, intent)
        limit = baseline_seconds * case.target
    seconds, failed_calls = measure(f"{name}, now", cluster, checkout, case.intent(next(NUMBERS)))
    is_met = seconds <= limit and (case.allows_failed_calls or failed_calls == 0)
    if with_baseline:
        verdict = "met" if is_met else "MISSED"
        print(f"{name}: {seconds / baseline_seconds:.2f} of the baseline; the target of {case.target:.2f} is {verdict}")
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--no-baseline", action="store_true", help="only profile the checkout")
    arguments = parser.parse_args()
    lab("down")
    try:
        are_met = [compare(name, CASES[name], not arguments.no_baseline) for name in arguments.cases or CASES]
    finally:
        lab("down")
    raise SystemExit(0 if all(are_met) else 1)


main()
