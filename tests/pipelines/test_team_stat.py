import csv
import random

import pytest

from job.framework.errors import JobError
from job.framework.running import slices
from job.framework.summary import Counts
from tests.framework.running import player, run, team, write, write_lines

HEADER = "teamName,playerName,goals,goalAssists,games\n"


def test_the_sample_gives_psg_48_goals_mbappe_and_verrati(engine, tmp_path):
    result = run(engine, tmp_path, "--date", "2024-05-31")
    assert result.by_team()["PSG"] == {
        "teamName": "PSG",
        "teamScore": 30,
        "teamTotalGoals": 48,
        "teamSlogan": "Paris est magique",
        "topScorerStats": {"firstName": "Kylian", "lastName": "Mbappe", "goals": 15, "games": 13},
        "bestPasserStats": {
            "firstName": "Marco",
            "lastName": "Verrati",
            "goalAssists": 10,
            "games": 13,
        },
        "ingestionDate": "2024-05-31T00:00:00Z",
    }
    assert result.by_team()["Lyon"]["teamSlogan"] is None
    assert result.summary.null_counts == {"teams without a slogan": 1}


def test_ties_empty_squads_and_unknown_counts(engine, tmp_path):
    teams = [
        team("tie", player("Z", 1, 0), player("Y", 3, 2), player("A", 3, 2)),
        team("goalless", player("A", 0, 0), score=-10),
        team("empty"),
        {"teamName": "missing"},
        team("unknown", player("A", None, None)),
        team("partly", player("A", None, 1), player("B", 2, None)),
    ]
    rows = run(engine, tmp_path, "--input", write_lines(tmp_path / "t.jsonl", teams)).rows

    def last_name(stats):
        return stats and stats["lastName"]

    assert {
        row["teamName"]: (
            row["teamTotalGoals"],
            last_name(row["topScorerStats"]),
            last_name(row["bestPasserStats"]),
        )
        for row in rows
    } == {
        "tie": (7, "Y", "Y"),
        "goalless": (0, None, None),
        "empty": (0, None, None),
        "missing": (None, None, None),
        "unknown": (None, None, None),
        "partly": (2, "B", "A"),
    }


def oracle(record, slogans):
    squad = record.get("scorers")

    def best(count):
        winner = None
        for each in squad or []:
            if (each[count] or 0) > (winner[count] if winner else 0):
                winner = each
        return winner and {
            "firstName": winner["scorerFirstName"],
            "lastName": winner["scorerLastName"],
            count: winner[count],
            "games": winner["games"],
        }

    known = [each["goals"] for each in squad or [] if each["goals"] is not None]
    return {
        "teamName": record["teamName"],
        "teamScore": record["teamScore"],
        "teamTotalGoals": sum(known) if known or squad == [] else None,
        "teamSlogan": slogans.get(record["teamName"]),
        "topScorerStats": best("goals"),
        "bestPasserStats": best("goalAssists"),
    }


def random_league(seed):
    draw = random.Random(seed)

    def count():
        return draw.choice([None, 0, 0, 1, 2, 2, 3])

    teams = []
    for number in range(400):
        names = [f"P{index}" for index in draw.sample(range(99), draw.randrange(6))]
        squad = [player(n, count(), count(), count(), draw.choice([None, "Zoë"])) for n in names]
        teams.append(team(f"T{number:03}", *squad, score=draw.choice([None, -3, 40])))
        if draw.random() < 0.05:
            teams[-1]["scorers"] = None
    return teams, {each["teamName"]: f"Go {each['teamName']}" for each in draw.sample(teams, 200)}


@pytest.mark.parametrize("seed", [1, 2])
def test_random_leagues_equal_a_plain_python_oracle(engine, tmp_path, several_partitions, seed):
    teams, slogans = random_league(seed)
    pairs = [{"teamName": name, "slogan": text} for name, text in slogans.items()]
    result = run(
        engine,
        tmp_path,
        *("--input", write_lines(tmp_path / "teams.jsonl", teams)),
        *("--slogans", write_lines(tmp_path / "slogans.jsonl", pairs)),
    )
    assert result.undated() == [oracle(each, slogans) for each in teams]


def test_two_spellings_of_a_team_meet_in_one_slice(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(slices, "RECORDS_IN_A_SLICE", 3)
    names = [*"ABCDEFGHIJKLM", "PSG", "p.s.g."]
    path = write(tmp_path / "p.csv", HEADER + "".join(f"{name},One,1,0,1\n" for name in names))
    with pytest.raises(JobError, match=r"differ in teamName: PSG and p\.s\.g\."):
        run(embedded, tmp_path, "--input", path)


@pytest.mark.parametrize("count", [1, 4], ids=["at once", "in slices"])
def test_shuffled_player_rows_equal_the_oracle(
    engine, tmp_path, several_partitions, monkeypatch, count
):
    teams = [each for each in random_league(3)[0] if each["scorers"]]
    rows = [(each, one) for each in teams for one in each["scorers"]]
    random.Random(3).shuffle(rows)
    monkeypatch.setattr(slices, "RECORDS_IN_A_SLICE", len(rows) // count)
    for each in teams:
        each["scorers"] = [one for owner, one in rows if owner is each]
    with (tmp_path / "players.csv").open("w") as file:
        writer = csv.writer(file)
        writer.writerow(["teamName", "teamScore", *player("")])
        writer.writerows([t["teamName"], t["teamScore"], *one.values()] for t, one in rows)
    result = run(engine, tmp_path, "--input", tmp_path / "players.csv")
    assert result.undated() == [oracle(each, {}) for each in teams]


def test_a_full_name_is_split_at_its_first_space(engine, tmp_path):
    rows = "A,Angel Di Maria,1,0,1\nB,Rodri,1,0,1\nC,Kylian \u00a0Mbappe,1,0,1\n"
    result = run(engine, tmp_path, "--input", write(tmp_path / "p.csv", HEADER + rows))
    names = [tuple(row["topScorerStats"].values())[:2] for row in result.rows]
    assert names == [("Angel", "Di Maria"), (None, "Rodri"), ("Kylian", "Mbappe")]


def test_a_bad_player_withholds_the_whole_team(engine, tmp_path, several_partitions):
    rows = "A,One,1,0,1\nB,Two,2,0,1\nA,Three,x,0,1\nB,Two,2,0,1\nA,One,1,0,1\n"
    path = write(tmp_path / "p.csv", HEADER + rows)
    result = run(engine, tmp_path, "--input", path, "--max-rejects", 3)
    assert [(row["teamName"], row["teamTotalGoals"]) for row in result.rows] == [("B", 2)]
    assert result.summary.inputs["input"] == Counts(read=5, accepted=1, repeated=1, rejected=3)
    withheld = f"is withheld with its bad record at {path}:4"
    assert [(each["line"], each["reason"]) for each in result.rejects()] == [
        (4, "is not a number"),
        (2, withheld),
        (6, withheld),
    ]


@pytest.mark.parametrize("row", ["A,Two,2,0", ",Two,2,0,1"])
def test_a_row_of_no_known_team_stops_the_run_whatever_max_rejects_says(embedded, tmp_path, row):
    path = write(tmp_path / "p.csv", HEADER + f"A,One,1,0,1\n{row}\n")
    with pytest.raises(JobError, match="could leave any total short"):
        run(embedded, tmp_path, "--input", path, "--max-rejects", 9)


MATCHES = "match," + HEADER + "1,A,One,1,0,1\n1,A,Two,2,0,1\n2,A,One,1,0,1\n"


def test_a_row_per_match_is_refused_even_where_the_counts_are_equal(embedded, tmp_path):
    with pytest.raises(JobError, match=r"(?s)repeated with different values.*--sum-players"):
        run(embedded, tmp_path, "--input", write(tmp_path / "m.csv", MATCHES))


def test_sum_players_adds_up_the_matches(engine, tmp_path):
    path = write(tmp_path / "m.csv", MATCHES)
    [row] = run(engine, tmp_path, "--input", path, "--sum-players").rows
    assert row["teamTotalGoals"] == 4
    assert row["topScorerStats"] == {"firstName": None, "lastName": "One", "goals": 2, "games": 2}


def test_player_rows_that_disagree_on_the_score_are_refused(engine, tmp_path):
    path = write(tmp_path / "p.csv", "teamScore," + HEADER + "3,A,One,1,0,1\n4,A,Two,1,0,1\n")
    with pytest.raises(JobError, match=r"^The rows of A differ in teamScore: 3 and 4"):
        run(engine, tmp_path, "--input", path)


def test_two_spellings_of_a_team_are_refused_instead_of_splitting_its_total(engine, tmp_path):
    path = write(tmp_path / "p.csv", HEADER + "PSG,One,1,0,1\npsg.,Two,1,0,1\n")
    with pytest.raises(JobError, match=r"^The rows of PSG differ in teamName: PSG and psg\."):
        run(engine, tmp_path, "--input", path)


def test_a_total_row_is_no_team(embedded, tmp_path):
    path = write(tmp_path / "p.csv", HEADER + "A,One,1,0,1\nTotal,,1,0,1\n")
    with pytest.raises(JobError, match=r"p\.csv:3: record is a total of other rows"):
        run(embedded, tmp_path, "--input", path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.csv", "Team Name;Slogan\n Mu\u0308nchen ;Mia san mia\n"),
        ("s.json", '{"München": "Mia san mia"}'),
        ("s.json", '{\n  "Other": null,\n  "München": "Mia san mia"\n}\n'),
        ("s.json", '{"teamName": "München", "slogan": "Mia san mia"}'),
    ],
)
def test_a_team_meets_its_slogan_in_any_form(embedded, tmp_path, name, content):
    teams = write_lines(tmp_path / "t.jsonl", [team("München")])
    result = run(embedded, tmp_path, "--input", teams, "--slogans", write(tmp_path / name, content))
    assert result.rows[0]["teamSlogan"] == "Mia san mia"
