"""The commands, as a user calls them."""

import json
import os
import pty
import subprocess
import sys

import pytest

from job.framework.cli.arguments import to_arguments
from job.framework.errors import UsageError
from tests.framework.running import command, environment, parse, player, team, write, write_lines


def test_the_sample_runs_with_no_java_and_no_noise(tmp_path):
    done = command(tmp_path, "job.run", PATH="", JAVA_HOME="", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, "")
    for fact in ("on its sample", "4 records read", "4 inserted, 0 updated", "Number Nine 15"):
        assert fact in done.stdout
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["sample.duckdb", "tmp"]


def test_own_input_goes_to_the_warehouse_and_json_is_one_object(tmp_path):
    write_lines(tmp_path / "t.jsonl", [team("A")])
    summary = json.loads(command(tmp_path, "job.run", "--input", "t.jsonl", "--json").stdout)
    assert summary["destination"] == "warehouse.duckdb, table squad_stat"
    assert summary["inputs"] == {"input": {"read": 1, "accepted": 1, "repeated": 0, "rejected": 0}}


@pytest.mark.spark
def test_spark_is_quiet_and_gives_utc_days_in_any_time_zone(tmp_path):
    arguments = ["--engine=spark", "--date=2024-05-01", "--json"]
    done = command(tmp_path, "job.run", *arguments, TZ="Pacific/Auckland")
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["first_rows"][0]["ingestionDate"] == "2024-05-01T00:00:00Z"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["sample.duckdb", "tmp"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--input=none.json"], 1, "No input file at none.json"),
        (["--engine=spark"], 1, "needs Java 17"),
        (["--slogans=s.json"], 2, "needs --input PATH: the sample is never mixed in"),
        (["daily_prices", "--slogans=s.json"], 2, "daily_prices takes no --slogans"),
        (["--scratch=gs://b/tmp"], 2, "needs a local --scratch"),
        (["--master=local", "--engine=embedded"], 2, "need --engine spark"),
        (["--date=yesterday"], 2, "is not a date like"),
    ],
)
def test_a_failure_is_a_message_and_a_status(tmp_path, arguments, status, message):
    done = command(tmp_path, "job.run", *arguments, PATH="", JAVA_HOME="")
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_text_does_nothing_on_a_terminal(tmp_path):
    teams = [team("\x1b[2J[red]A\u202e"), team("B", player("C", "\x1b]0;title\x07"))]
    write_lines(tmp_path / "t.jsonl", teams)
    for allowed in ("0", "1"):
        done = command(tmp_path, "job.run", "--input=t.jsonl", f"--max-rejects={allowed}")
        assert "\\x1b]0;title\\x07" in done.stdout + done.stderr
        assert "\x1b" not in done.stdout + done.stderr
    assert "\\x1b[2J[red]A\\u202e" in done.stdout


def test_a_long_run_shows_a_bar_on_a_terminal(tmp_path):
    slow = (
        "import time, job.run as r, job.framework.reading.parts as s, job.framework.progress as p;"
        "p._QUIET_SECONDS = 0; good = s.good_and_bad;"
        "s.good_and_bad = lambda *a: time.sleep(1.5) or good(*a); r.main([])"
    )
    terminal, device = pty.openpty()
    variables = environment(tmp_path, TERM="xterm")
    subprocess.run(
        [sys.executable, "-c", slow], cwd=tmp_path, env=variables, stderr=device, check=True
    )
    shown = os.read(terminal, 1 << 16).decode(errors="ignore")
    os.close(terminal), os.close(device)
    assert "Reading" in shown and "%" in shown


def test_check_holds_every_pipeline(tmp_path):
    done = command(tmp_path, "job.check")
    assert done.returncode == 0
    assert done.stdout.count("fits its table") >= 3


def test_saved_options_apply_and_the_command_line_wins(tmp_path):
    write(tmp_path / "q.csv", "Date,Close\n2021-01-01,5\n")
    saved = 'input = ["q.csv"]\nto = "x.csv"\ncolumn = {price = "Close"}\nset = ["symbol=X"]\n'
    write(tmp_path / "settings.toml", f"[dev.pipelines.daily_prices]\n{saved}")
    assert command(tmp_path, "job.run", "daily_prices", "--to=y.csv").stderr == ""
    assert (tmp_path / "y.csv").read_text() == "symbol,dt,price\nX,2021-01-01,5\n"


@pytest.mark.parametrize("saved", [{"inptu": "x"}, {"max-rejects": "many"}])
def test_a_bad_saved_option_is_named(saved):
    with pytest.raises(UsageError, match=f"settings.toml.*{next(iter(saved))}"):
        parse(saved=lambda pipelines: dict.fromkeys(pipelines, saved))


def test_options_survive_the_trip_to_a_batch():
    options = parse(
        *["--input=-a b", "--input=c", "--slogans=s", "--sum-players", "--replace-day"],
        *["--date=2024-01-02", "--column=goals=G=1", "--set=teamScore=", "--missing=--"],
        *["--decimal=,", "--date-format=%d/%m/%y", "--encoding=cp1252", "--max-rejects=3"],
    )
    assert parse(*to_arguments(options)) == options
