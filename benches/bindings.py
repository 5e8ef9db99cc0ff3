"""The Python side of `make compare-bindings`.

It times one edit with kuberefit and then with ruamel.yaml, and prints the fastest call of each in
milliseconds.
"""

import io
import sys
import timeit
from pathlib import Path

from ruamel.yaml import YAML

import kuberefit

file, patch_text, target, variable, value, calls = sys.argv[1:]
text = Path(file).read_text(encoding="utf-8")


def with_kuberefit() -> str:
    return kuberefit.patch(text, patch_text)


def with_ruamel() -> str:
    yaml = YAML()
    out = io.StringIO()
    yaml.preserve_quotes = True
    documents = [document for document in yaml.load_all(text) if document]
    daemon_set = next(each for each in documents if each["kind"] == "DaemonSet" and each["metadata"]["name"] == target)
    containers = daemon_set["spec"]["template"]["spec"]["containers"]
    container = next(each for each in containers if each["name"] == target)
    env_entry = next(each for each in container["env"] if each["name"] == variable)
    env_entry["value"] = value
    yaml.dump_all(documents, out)
    return out.getvalue()


for edit, repeat in ((with_kuberefit, int(calls)), (with_ruamel, 1)):
    if edit().replace('"', "").count(f"value: {value}\n") != 1:
        sys.exit(f"{edit.__name__} did not make exactly one edit")
    print(min(timeit.repeat(edit, number=1, repeat=repeat)) * 1000)
