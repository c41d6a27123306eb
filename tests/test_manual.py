"""The manual's examples run, in the demo's data directory, and its links resolve."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tillwise.cli import main
from tillwise.commands.demo.run import write_demo_files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^    tillwise (.*?)$|^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
STATED_OUTPUT = re.compile(r"^print\(.*\)  # (.*)$", re.MULTILINE)


def check_command_output(command, printed):
    """A command prints the segments that it wrote, and `rename` the names that it was given."""
    if command.startswith("rename"):
        names = [word.partition("=")[2] for word in shlex.split(command) if "=" in word]
    elif command.startswith("track"):
        names = ["changed segment"]
    else:
        report = Path(re.findall(r"^Report: (.*)", printed, re.MULTILINE)[-1])
        summary = json.loads(report.with_name("summary.json").read_text("utf-8"))
        # A long name wraps in the terminal's table.
        names = [segment["name"].split()[0] for segment in summary["segments"][:10]]
    assert names, command
    assert all(name in printed for name in names), command


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    write_demo_files(directory, seed=0)
    return directory


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_print_stated_output(page, data_directory, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(data_directory, tmp_path / "data"))
    names = {}
    for command, code in EXAMPLE.findall(page.read_text("utf-8")):
        if command:
            assert main(shlex.split(command)) == 0, command
            check_command_output(command, capsys.readouterr().out)
        else:
            exec(code, names)
            printed_lines = capsys.readouterr().out.splitlines()
            for expected in STATED_OUTPUT.findall(code):
                assert expected in printed_lines, code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
