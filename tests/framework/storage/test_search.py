from pathlib import Path

import pytest

from job.framework.errors import JobError
from job.framework.storage.search import find_files, search
from tests.framework.running import write


@pytest.fixture
def found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = ["in/a.csv", "in/sub/b.csv", "my [2024]/данные [1].csv", "my [2024]/данные 1.csv"]
    for name in [*data, "in/_SUCCESS", "in/.a.csv.crc", "in/~$a.csv", "in/_temporary/c.csv"]:
        write(tmp_path / name, "x")
    return lambda *paths: [Path(file.path).name for file in find_files(paths)]


@pytest.mark.parametrize("path", ["in", "in/", "./in", "in/*", "in/**/*.csv", "i[mn]"])
def test_folders_and_globs_skip_markers_and_hidden_files(found, path):
    assert found(path) == ["a.csv", "b.csv"]


def test_brackets_in_a_real_name_are_no_pattern(found):
    assert found("my [2024]/данные [1].csv") == ["данные [1].csv"]
    assert found("my [2024]/*.csv") == ["данные 1.csv", "данные [1].csv"]


def test_a_file_named_twice_is_read_once(found):
    assert found("in/sub/../a.csv", "in") == ["a.csv", "b.csv"]


@pytest.mark.parametrize("path", ["nowhere.csv", "in/*.json", ""])
def test_a_path_that_finds_nothing_is_an_error(found, path):
    with pytest.raises(JobError, match="No input file at"):
        found("in", path)


@pytest.mark.parametrize("path", ["in", "in/**"])
def test_what_is_skipped_for_its_name_is_told_unless_it_is_a_marker(found, path):
    rejects = "in/rejects/orders-20250531-020000-1a2b3c.jsonl"
    for name in ["in/_late.csv", "in/_2024/a.csv", "in/_2024/b.csv", "in/.git/HEAD", rejects]:
        write(Path(name), "x")

    assert found(path) == ["a.csv", "b.csv"]
    assert search([path]).skipped == {
        "in/_2024": "its name starts with _",
        "in/_late.csv": "its name starts with _",
        rejects: "it holds a run's rejects",
    }
    assert "in/_late.csv" not in search([path, "in/_late.csv"]).skipped


@pytest.mark.parametrize("ending", ["", "-20260101", "-checks", "-20260101-checks"])
def test_the_rows_that_a_run_set_aside_are_no_input(found, tmp_path, ending):
    write(tmp_path / f"in/rejects/orders-20260102-030405-0a1b2c{ending}.jsonl", "x")
    assert found("in") == ["a.csv", "b.csv"]
