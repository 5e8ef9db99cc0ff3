"""Generates the Python types from the JSON Schema of the Rust types, and prints them.

`make types` runs this, and writes the output to `kuberefit/types.py`.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

HEADER = '"""The dictionaries that kuberefit takes and gives. `make types` writes this from the Rust types."""'
OPTIONS = """
    --input-file-type jsonschema --output-model-type typing.TypedDict --target-python-version 3.10
    --use-schema-description --use-field-description --use-generic-container-types --use-standard-collections
    --use-union-operator --enum-field-as-literal all --skip-root-model --no-use-closed-typed-dict --formatters builtin
"""

schema = json.loads((Path(__file__).parents[1] / "core/schema/types.json").read_text(encoding="utf-8"))
# `kuberefit/_convert.py` defines these two, so that `ipaddress` networks and paths are accepted.
for name in ("Range", "FilePath"):
    del schema["$defs"][name]
text = json.dumps(schema)
for name in ("Range", "FilePath"):
    text = text.replace(f'"$ref": "#/$defs/{name}"', f'"type": "object", "customTypePath": "kuberefit._convert.{name}"')
command = [sys.executable, "-m", "datamodel_code_generator", "--custom-file-header", HEADER, *OPTIONS.split()]
code = subprocess.run(command, input=text.encode(), check=True, stdout=subprocess.PIPE).stdout.decode()
names = re.findall(r"^(?:class )?([A-Z]\w+)(?:\(|: TypeAlias| = )", code, re.MULTILINE)
print(f"{code}\n__all__ = {sorted([*names, 'FilePath', 'Range'])}")
