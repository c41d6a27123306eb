import json
import subprocess
import sys

import pytest

import tillwise
from tillwise.cli import main

COMMANDS = ["segment", "drivers", "cluster", "assign", "track", "rename", "demo"]


def run_in_subprocess(arguments):
    """Run in a new process. Returns the modules that it loaded, and what it wrote to stderr."""
    code = (
        "import sys; from tillwise.cli import main; "
        "status = main(sys.argv[1:]); print(*sys.modules); sys.exit(status)"
    )
    process = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return set(process.stdout.splitlines()[-1].split()), process.stderr


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_help_loads_no_engine(command):
    modules, _ = run_in_subprocess([*command, "--help"])
    assert not modules & {"numpy", "numba", "polars", "scipy", "sklearn"}


def test_second_process_compiles_nothing_and_loads_no_sklearn(transactions, tmp_path):
    transactions.lines.write_csv(tmp_path / "lines.csv")
    arguments = ["segment", str(tmp_path / "lines.csv"), "--out", str(tmp_path / "out")]
    run_in_subprocess(arguments)
    modules, stderr = run_in_subprocess(arguments)
    assert stderr == ""
    assert "sklearn" not in modules


def test_demo_runs_and_prints_chosen_columns(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "customer = customer_id, product = sku, label = product_name" in printed
    assert "Vegan" in printed
    for command in ("segment", "drivers", "cluster"):
        assert (tmp_path / command / "report.html").exists()


def test_flags_reach_the_function(write_file, tmp_path, capsys):
    path = write_file("who,what,sex,age\na,tea,f,30\nb,jam,m,40\nc,bag,m,40\n")
    options = "--customer who --product what --group sex --group age --exclude bag -k 1 --quiet"
    assert main(["segment", str(path), *options.split(), "--out", str(tmp_path / "out")]) == 0
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert [group["group"] for group in summary["groups"]] == ["f / 30", "m / 40"]
    assert (summary["settings"]["k"], summary["products"]) == (1, 2)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["segment", "absent.csv"], "absent.csv does not exist"),
        (["segment", "x", "-k", "many"], "many"),
    ],
)
def test_bad_input_exits_with_2_and_a_short_message(arguments, cause, capsys):
    assert main(arguments) == 2
    message = capsys.readouterr().err
    assert cause in message
    assert len(message) < 200


def test_error_names_flag_on_command_line_and_keyword_in_python(write_file, capsys):
    path = write_file("customer,product\na,b\n")
    assert main(["segment", str(path), "--group-weight", "-1"]) == 2
    assert "--group-weight must be" in capsys.readouterr().err
    with pytest.raises(tillwise.InputError, match=r"^`group_weight` must be"):
        tillwise.segment(path, group_weight=-1)
