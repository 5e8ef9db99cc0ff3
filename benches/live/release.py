"""Builds the examples of a commit, and plans and applies an intent with them."""

import json
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from lab import FOLDER, ROOT

BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
EXAMPLES = ["capture", "plan", "apply"]
TARGETS = {"nodes": {"*": {"ssh": "ubuntu@{address}", "sudo": True}}}
# Counts each login, and then runs the ssh that comes next on the PATH.
COUNTING_SSH = """#!/bin/sh
echo >>logins
PATH=${PATH#*:} exec ssh "$@"
"""


@dataclass
class Timeline:
    """What one apply took."""

    seconds: float
    logins: int
    #: For each step's name, the seconds for which such a step was the latest to have started.
    by_step: dict[str, float]


@dataclass
class Release:
    name: str
    examples: Path

    @staticmethod
    def of_checkout() -> "Release":
        return Release("now", BUILT / "debug/examples")

    @staticmethod
    def of_commit(commit: str) -> "Release":
        folder = BUILT / "bench-live" / commit
        if not (folder / "apply").exists():
            source = folder / "source"
            source.mkdir(parents=True, exist_ok=True)
            archive = subprocess.run(["git", "-C", ROOT, "archive", commit], check=True, stdout=subprocess.PIPE)
            # The files get today's date, or cargo would take another commit's build for this one's.
            subprocess.run(["tar", "--extract", "--touch", "-C", source], input=archive.stdout, check=True)
            shared = BUILT / "bench-live/target"
            options = [f"--example={name}" for name in EXAMPLES]
            subprocess.run(["cargo", "build", "--quiet", "--target-dir", shared, *options], cwd=source, check=True)
            for name in EXAMPLES:
                shutil.copy(shared / "debug/examples" / name, folder)
        return Release(commit, folder)

    def _in_lab(self, example: str, *arguments: str) -> list[str]:
        with_counting_ssh = ["sh", "-c", 'PATH=$PWD/bin:$PATH exec "$@"', "sh"]
        return [str(FOLDER / "lab"), "run", *with_counting_ssh, str(self.examples / example), *arguments]

    def plan(self, intent: dict[str, object], folder: Path) -> None:
        """Writes a plan that accepts all of its risks."""
        (folder / "bin").mkdir()
        (folder / "bin/ssh").write_text(COUNTING_SSH)
        (folder / "bin/ssh").chmod(0o755)
        (folder / "targets.yaml").write_text(json.dumps(TARGETS))
        (folder / "intent.yaml").write_text(json.dumps(intent))
        subprocess.run(self._in_lab("capture", "targets.yaml", "intent.yaml", "snapshot"), cwd=folder, check=True)
        plan = [str(self.examples / "plan"), "snapshot", "intent.yaml", "--json"]
        findings = json.loads(subprocess.check_output(plan, cwd=folder))["findings"]
        risks = [finding["code"] for finding in findings if finding["severity"] == "risk"]
        (folder / "intent.yaml").write_text(json.dumps({**intent, "accept": risks}))
        (folder / "plan.json").write_bytes(subprocess.check_output(plan, cwd=folder))

    def apply(self, folder: Path) -> Timeline:
        """Applies the plan. It keeps the progress in the file `progress`, with the time of each line."""
        (folder / "logins").write_text("")
        command = self._in_lab("apply", "targets.yaml", "plan.json", "journal")
        by_step: dict[str, float] = {}
        step = "(checks before the run)"
        start = last_line_at = time.monotonic()
        with (
            subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run,
            (folder / "progress").open("w", buffering=1) as progress,
        ):
            assert run.stdout is not None
            for line in run.stdout:
                now = time.monotonic()
                progress.write(f"{now - start:6.1f} {line}")
                by_step[step] = by_step.get(step, 0) + now - last_line_at
                last_line_at = now
                if started := re.search(r"^ +\d+/\d+ .*\[([^@/\]]+)[^\]]*\]$", line):
                    step = started[1]
        if run.returncode != 0:
            raise SystemExit(f"The run failed. Its progress is in {folder}/progress.")
        logins = len((folder / "logins").read_text())
        return Timeline(last_line_at - start, logins, by_step)
