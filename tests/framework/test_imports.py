from tests.framework.running import command
from tests.shop import lay_out_shop


def test_a_run_with_nothing_to_do_imports_no_engine_and_no_parser(tmp_path):
    def imported():
        done = command(tmp_path, "job.run", "--all", code=tmp_path, PYTHONPROFILEIMPORTTIME="1")
        assert done.returncode == 0, done.stderr
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    lay_out_shop(tmp_path)
    slow = {"pyspark", "pysail", "numpy", "pyarrow"}
    first_build = imported()
    assert slow <= first_build
    assert not {"pandas.core", "distutils"} & first_build
    assert not slow & imported()


def test_a_transform_of_a_file_imports_no_pandas(tmp_path):
    done = command(tmp_path, "job.run", "squad_stat", PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0, done.stderr
    assert "pysail" in done.stderr
    assert "pandas.core" not in done.stderr
