"""The examples in the docstrings and the manual run, and each public function has one."""

import doctest
import inspect
import re
import subprocess
import sys

import pytest
from conftest import ROOT, manual

import kuberefit

MODULES = [module for name, module in sorted(sys.modules.items()) if name.startswith("kuberefit.")]


def test_each_docstring_example_holds():
    results = [doctest.testmod(module) for module in MODULES]
    assert sum(result.attempted for result in results) > 25
    assert not any(result.failed for result in results)


@pytest.mark.parametrize("page", ["aws", "join"])
def test_the_manuals_program_runs(page):
    done = subprocess.run([sys.executable, "-c", manual(page)], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout, done.stderr


def test_each_public_function_has_an_example():
    programs = manual("aws") + manual("join")
    for module in [kuberefit, kuberefit.aws, kuberefit.cidr, kuberefit.join, kuberefit.taint]:
        for name in module.__all__:
            if inspect.isfunction(function := getattr(module, name)):
                call = re.escape(f"{module.__name__.split('.')[-1]}.{name}(")
                assert ">>>" in function.__doc__ or re.search(call, programs), name
