"""Moves the lab's pods with the command, and saves the terminal as a picture for the README.

`make picture` runs this inside the lab. The picture is the screen at one moment of the run, from the heading
of its phase downwards.
"""

import sys
import tempfile
from html import escape
from pathlib import Path

from terminal import Terminal

COLUMNS, ROWS = 110, 24
CHARACTER_WIDTH, LINE_HEIGHT, MARGIN = 8.4, 18, 14


def to_svg(screen: str) -> str:
    rows = screen[max(screen.rfind("Phase "), 0) :].splitlines()
    width, height = COLUMNS * CHARACTER_WIDTH + 2 * MARGIN, len(rows) * LINE_HEIGHT + 2 * MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}" width="{width:.0f}">',
        '<rect width="100%" height="100%" rx="6" fill="#1c2128"/>',
        '<g font-family="monospace" font-size="14" fill="#d1d7e0" style="white-space: pre" xml:space="preserve">',
    ]
    for number, line in enumerate(rows, start=1):
        lines.append(f'<text x="{MARGIN}" y="{MARGIN + number * LINE_HEIGHT - 4}">{escape(line)}</text>')
    return "\n".join([*lines, "</g>", "</svg>", ""])


def main(picture: Path) -> None:
    folder = Path(tempfile.mkdtemp())
    intent, plan = folder / "intent.yaml", folder / "plan.json"
    intent.write_text("kind: ChangeCidr\npods: 10.50.0.0/16\naccept: network-outage\n")
    planning = Terminal(["kuberefit", "plan", str(intent), "--ssh", "ubuntu", "--out", str(plan)])
    if planning.wait_for_exit() != 0:
        sys.exit(planning.text())

    applying = Terminal(["kuberefit", "apply", str(plan)], COLUMNS, ROWS)
    applying.wait_for("[y/N]")
    applying.type("y\n")
    applying.wait_for("node w2")
    applying.wait_for("Waiting:")
    screen = applying.text()
    if applying.wait_for_exit() != 0:
        sys.exit(applying.text())
    picture.write_text(to_svg(screen), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
