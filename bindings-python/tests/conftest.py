import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

import kuberefit

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "examples/samples/microk8s-pods/snapshot"
PARITY = json.loads((ROOT / "examples/tests/parity.json").read_text(encoding="utf-8"))

# As a background job, Python would ignore Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


def rust(example, *arguments):
    program = Path(os.environ.get("KUBEREFIT_EXAMPLES", ROOT / "target/debug/examples")) / example
    done = subprocess.run([program, *arguments], capture_output=True)
    assert done.returncode in (0, 3), done.stderr
    return done.stdout.decode()


def manual(page):
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    return text.split("```python\n")[1].split("```")[0]


@pytest.fixture
def snapshot():
    return kuberefit.Snapshot.load(SAMPLE)
