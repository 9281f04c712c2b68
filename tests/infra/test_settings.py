import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from infra.model.settings import SettingsError, _bucket_prefix, load_settings, saved_options
from infra.model.settings_file import PROJECT_ID, RULES
from tests.project import ROOT

DOCS = (ROOT / "docs" / "deploying.md").read_text()


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, environment="dev"):
        (tmp_path / "settings.toml").write_text(text)
        monkeypatch.setenv("LEAGUE_ENV", environment)

    return write


def refusal(load=load_settings):
    with pytest.raises(SettingsError) as caught:
        load()
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_every_name_follows_from_the_environment_and_project(write):
    write('[prod]\nproject = "my-league"', "prod")
    settings = load_settings()
    assert settings.protect_data
    assert (settings.region, settings.dataset) == ("europe-west1", "league_prod")
    assert settings.data_bucket == "league-prod-my-league-data"
    assert settings.job_account == "league-prod-job@my-league.iam.gserviceaccount.com"
    assert settings.subnet == "projects/my-league/regions/europe-west1/subnetworks/league-prod"
    assert settings.history_server == (
        "projects/my-league/regions/europe-west1/clusters/league-prod-history"
    )
    assert str(settings.event_logs) == (
        "gs://league-prod-my-league-staging/events/*/spark-job-history"
    )


def test_without_a_file_there_is_an_unprotected_dev(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = load_settings()
    assert (settings.project, settings.protect_data) == ("league-test", False)
    assert saved_options(["squad_stat"]) == {}
    monkeypatch.setenv("LEAGUE_ENV", "prod")
    assert refusal() == "LEAGUE_ENV is 'prod', but this folder has no settings.toml."


def test_the_settings_are_found_from_a_subfolder(write, tmp_path, monkeypatch):
    write('name = "shop"\n[dev]\nproject = "my-shop"')
    (tmp_path / "job").mkdir()
    monkeypatch.chdir(tmp_path / "job")
    assert (load_settings().stack, load_settings().project) == ("shop-dev", "my-shop")


def test_saved_options_need_no_project(write):
    write('[prod.pipelines.squad_stat]\ninput = ["a.json"]\nmax-rejects = 3', "prod")
    assert saved_options(["squad_stat", "daily_prices"]) == {
        "squad_stat": {"input": ["a.json"], "max-rejects": 3}
    }


def test_options_saved_under_a_misspelt_pipeline_are_refused(write):
    write('[dev.pipelines.squad_stats]\ninput = ["a.json"]')
    assert refusal(lambda: saved_options(["squad_stat", "daily_prices"])) == (
        "settings.toml: dev.pipelines.squad_stats is not a pipeline; did you mean squad_stat?"
    )


def test_a_protected_environment_does_not_borrow_the_shells_project(write):
    write("[prod]", "prod")
    assert "prod.project is missing; with protect_data" in refusal()


@pytest.mark.parametrize("selected", ["dev", "prod"])
def test_a_protected_project_is_shared_with_no_other_environment(write, selected):
    write(
        '[dev]\nprotect_data = false\nproject = "a-league"\n[prod]\nproject = "a-league"', selected
    )
    assert "needs a project of its own" in refusal()


def test_dev_does_not_land_in_prod_through_the_shells_project(write):
    write('[dev]\nprotect_data = false\n[prod]\nproject = "league-test"')
    assert "dev.project is league-test, as is prod.project" in refusal()


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        ("", "settings.toml: dev.project is missing; set it, or GOOGLE_CLOUD_PROJECT."),
        ("My Project", "GOOGLE_CLOUD_PROJECT is 'My Project', but must be a project id"),
    ],
)
def test_a_missing_or_bad_project_is_named(write, monkeypatch, variable, message):
    write("[dev]\nprotect_data = false")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", variable)
    assert refusal().startswith(message)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"regoin": "us-east1"}, "dev.regoin is not a setting; did you mean region?"),
        ({"region": "europe-west1-b"}, "dev.region is 'europe-west1-b', but must be a region"),
        ({"protect_data": "false"}, "dev.protect_data is 'false', but must be true or false"),
        ({"runtime": 2.3}, 'dev.runtime is 2.3, but must be one of "2.2", "2.3"'),
        ({"dataset": "my-data"}, "dev.dataset is 'my-data'"),
        ({"bucket_prefix": "my-g00gle"}, "dev.bucket_prefix is"),
        ({"state_bucket": "gs://state"}, "without gs://"),
        ({"state_bucket": "league-dev-league-test-data"}, "dev.state_bucket is one of the stack's"),
        ({"submitters": ["ada@example.com"]}, "dev.submitters is"),
        ({"submitters": ["allUsers"]}, "dev.submitters is"),
        ({"submitters": "user:ada@example.com"}, "must be a list"),
        ({"labels": {"cost_centre": "a"}}, "dev.labels is"),
        ({"labels": {"environment": "prod"}}, "other than app and environment"),
        ({"pipelines": {"input": "a.json"}}, "such as [dev.pipelines.orders]"),
        ({"runtime": "3.0", "history_server": True}, "runtime 3.0 cannot use one"),
        ({"subnet": "projects/my-host/regions/us-east1/subnetworks/a"}, "must be in dev.region"),
    ],
)
def test_a_bad_setting_is_one_line_that_names_the_key(settings_with, keys, message):
    assert message in refusal(lambda: settings_with(**keys))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[dev]\nregion = europe", "settings.toml cannot be read: Invalid value (at line 2"),
        ('project = "my-league"', "'project' must be under an environment"),
        ('name = "My Shop"', "name is 'My Shop', but must be lower-case letters"),
        ("name = 1", "name is 1, but must be"),
        ('name = "google-ads"', 'without "goog"'),
        ('[dev]\nname = "shop"', "dev.name belongs at the top of the file"),
        (f'name = "{"a" * 18}"\n[dev]\n[prod]', "'prod' may have 21 characters together"),
        (f"[{'a' * 16}]", "may have 21 characters together"),
        ("[Dev_1]", "the environment name 'Dev_1' must be"),
        (
            "[prod]\n[test]",
            "no environment 'dev'; add it, or set LEAGUE_ENV to one that it has (prod",
        ),
        ("[dev]\nprotect_data = false\n[prod]\nprojekt = 1", "prod.projekt is not a setting"),
    ],
)
def test_a_bad_file_is_one_line(write, text, message):
    write(text)
    assert message in refusal()


def test_a_domain_scoped_project_has_valid_names(settings_with):
    settings = settings_with(project="example.com:league")
    assert settings.job_account == "league-dev-job@league.example.com.iam.gserviceaccount.com"
    assert re.fullmatch("league-[0-9a-f]{20}-code", settings.code_bucket)


@given(
    st.sampled_from([("league", "dev"), ("league", "a" * 15), ("a" * 20, "b"), ("a", "google")]),
    st.from_regex(PROJECT_ID, fullmatch=True) | st.sampled_from(["a" * 30, "my-g00gle-data"]),
)
def test_bucket_names_are_valid_for_any_project(stack, project):
    name = f"{_bucket_prefix(*stack, project)}-staging"
    assert re.fullmatch("[a-z0-9][a-z0-9-]{1,61}[a-z0-9]", name)
    assert not name.startswith("goog")
    assert "google" not in name.replace("0", "o")


def test_the_docs_describe_every_key_and_their_example_loads(write):
    table = DOCS.split("## Settings")[1].split("###")[0]
    assert set(re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)) == {"name", *RULES}
    write(re.search(r"```toml\n(.*?)```", table, re.DOTALL)[1], "prod")
    assert load_settings().labels == {"team": "data", "app": "shop", "environment": "prod"}


def test_settings_and_tables_import_neither_cdktf_nor_google():
    code = "import sys, infra.model.settings, infra.tables; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"cdktf", "jsii", "google.auth", "pyspark"} & set(modules)
