"""What editors, type checkers and `help()` see of the public names."""

import doctest
import inspect
import subprocess
import sys

import pytest

import tillwise

COMMANDS = ["segment", "drivers", "cluster", "assign", "track"]
CALLABLES = [
    *COMMANDS,
    "rename",
    "linkage",
    "JointNMF",
    "OutcomeClustering",
    "AgglomerativeClustering",
]


def test_options_module_loads_after_plain_import():
    code = "import tillwise; print(tillwise.options.ReadOptions().encoding)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "None"


@pytest.mark.parametrize("name", COMMANDS)
def test_docstring_explains_every_parameter(name):
    function = getattr(tillwise, name)
    lines = function.__doc__.splitlines()
    for parameter in inspect.signature(function).parameters:
        (index,) = (i for i, line in enumerate(lines) if line.startswith(f"{parameter} : "))
        assert lines[index + 1].startswith("    "), parameter


@pytest.mark.parametrize("name", CALLABLES)
def test_docstring_example_prints_its_stated_output(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(getattr(tillwise, name).__doc__, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted > 0
    assert failed == 0


def test_mypy_checks_keywords_and_result_types(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import tillwise\n"
        "tillwise.segment('a.csv', k=4, group='store').segments.height\n"
        "tillwise.segment('a.csv', gruop='store')\n"
        "tillwise.track('out', 'a.csv', period='decade')\n"
        "tillwise.drivers('a.csv', outcome='y').customers\n"
    )
    output = subprocess.run(
        [sys.executable, "-m", "mypy", script], capture_output=True, text=True
    ).stdout
    error_lines = [line.split(":")[1] for line in output.splitlines() if ": error:" in line]
    assert error_lines == ["3", "4", "5"], output
