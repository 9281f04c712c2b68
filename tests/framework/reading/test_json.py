import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from job.framework.errors import JobError
from job.framework.reading import chunks
from job.framework.reading.json import tokens as json_tokens
from job.framework.reading.json.stencil import OrderedStencil
from job.pipeline import Field, Layout
from tests.framework.reading.reader import read
from tests.framework.running import player, team, write, write_lines

TEAMS = [
    team('A {"}\\', player("Ødegaard", 8, 10, 35, "Martin"), player("Rice", 7), score=-3),
    team("B", player("Son", 17)),
    team("C"),
]
LINES = "".join(json.dumps(each) + "\n" for each in TEAMS)
ORDINARY = {
    "lines": LINES,
    "untidy lines": "\ufeff\r\n  " + LINES.replace("\n", " \r\n\r\n"),
    "joined files": "\ufeff" + LINES.replace("\n{", "\n\ufeff{") + "\x1a",
    "array": json.dumps(TEAMS),
    "indented array": json.dumps(TEAMS, indent=2, ensure_ascii=False),
    "array of lines": "[\n" + ",\n".join(map(json.dumps, TEAMS)) + ",\n]",
    "indented objects": "\n".join(json.dumps(each, indent="\t") for each in TEAMS),
    "wrapped objects": LINES.replace(' "scorers"', '\n  "scorers"'),
    "objects on one line": LINES.replace("\n", ""),
    "keys": LINES.replace('"goals"', '" Goals "').replace("teamName", "team_name"),
    "keys of one record": LINES.replace('"goals": 17', '"GOALS": 17'),
    "numbers": LINES.replace(": 8,", ': "8",').replace(": 7,", ": 7.0,").replace("17", "1.7e1"),
    "extra keys": LINES.replace('"games"', '"x": [{"y": 1.5}], "games"'),
}


def teams(tmp_path, content, *options):
    return read("squad_stat", write(tmp_path / "t.json", content), *options)


@pytest.mark.parametrize("block", [7, 1 << 20])
@pytest.mark.parametrize("content", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_file_reads_like_a_clean_one(tmp_path, monkeypatch, content, block):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 400)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", block)
    result = teams(tmp_path, content)
    assert (result.records, result.rejects) == (TEAMS, [])


@pytest.mark.parametrize(
    ("goals", "value", "reason"),
    [
        ("-1", "-1", "is negative"),
        ("1.5", "1.5", "is not a whole number"),
        ("8.0000000000000001", "8.0000000000000001", "is not a whole number"),
        ("1e30", "1" + "0" * 30, "is out of range: above 2,147,483,647"),
        ('"x"', "x", "is not a number"),
        ('"0x10"', "0x10", "is not a number"),
        ("true", "true", "is not a number"),
        ("NaN", "NaN", "is not a number; if it means none, name it with --missing"),
        ("[1]", "[…]", "is not a single value"),
    ],
)
def test_a_bad_count_is_named_with_its_line_field_and_value(tmp_path, goals, value, reason):
    result = teams(tmp_path, LINES + LINES.replace('"goals": 7', f'"goals": {goals}'))
    assert result.rejects == [(4, "scorers[1].goals", value, reason)]
    assert len(result.records) == 5


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"teamName": "X", "scorers": [', "is not valid JSON"),
        ('{"teamName": "X"} {"teamName": "Y"}', "is not valid JSON"),
        ("null", "is not a JSON object"),
        ('{"teamName": " "}', "is blank"),
        ('{"teamName": "X", "teamname": "Y"}', "is given more than once"),
        ('{"teamName": "X", "teamName": "Y"}', "is given more than once"),
        ('{"teamName": "X", "scorers": [null]}', "is blank"),
        ('{"teamName": "X", "scorers": {}}', "is not a list"),
        ('{"teamName": "\\udc00"}', "holds half of a character"),
        ('{"teamName": "X", "x": ' + "[" * 70 + "]" * 70 + "}", "limit of 64 levels"),
        ('{"teamName": "X", "x": ' + "[" * 99_999 + "]" * 99_999 + "}", "limit of 64 levels"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_spoils_no_other(tmp_path, line, reason):
    result = teams(tmp_path, f"{LINES}{line}\n{LINES}")
    [(number, _, _, given)] = result.rejects
    assert number == 4
    assert reason in given
    assert result.records == TEAMS * 2


def test_a_broken_first_line_leaves_the_file_json_lines(tmp_path):
    result = teams(tmp_path, '{"teamName": "X", "scorers": [\n' + LINES)
    assert (result.records, [line for line, *_ in result.rejects]) == (TEAMS, [1])


def test_bad_elements_of_an_array_are_bad_records(tmp_path):
    result = teams(tmp_path, '[\n{"teamName": "A",\n},\n7,\n{"teamName": "B"}\n]')
    assert [line for line, *_ in result.rejects] == [2, 4]
    assert [record["teamName"] for record in result.records] == ["B"]


@pytest.mark.parametrize("cut", [1, 9])
def test_a_document_that_is_cut_short_is_refused(tmp_path, cut):
    with pytest.raises(JobError, match="never closed"):
        teams(tmp_path, json.dumps(TEAMS)[:-cut], "--max-rejects=9")


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("scorers", "players", "scorers"),
        ("goals", "gls", "goals"),
        ("teamName", "club", "teamName"),
    ],
)
def test_a_key_of_another_name_is_never_read_as_null(tmp_path, old, new, field):
    content = LINES.replace(f'"{old}"', f'"{new}"')
    with pytest.raises(JobError, match=f"no column for {field}. Found: .*{new}"):
        teams(tmp_path, content)
    assert teams(tmp_path, content, f"--column={field}={new}").records == TEAMS


@pytest.mark.parametrize("form", ["{}", "[{}]"])
def test_a_record_past_the_size_limit_is_refused(tmp_path, monkeypatch, form):
    monkeypatch.setattr(chunks, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(JobError, match="larger than the limit"):
        teams(tmp_path, form.format(json.dumps(team("A" * (9 << 20)))))


def test_parquet_reads_like_json(tmp_path):
    squad = pa.struct(
        [
            ("games", pa.int8()),
            ("age", pa.int8()),
            ("scorerFirstName", pa.large_string()),
            ("scorerLastName", pa.string()),
            ("goalAssists", pa.float64()),
            ("goals", pa.uint16()),
        ]
    )
    schema = pa.schema(
        [("teamName", pa.string()), ("teamScore", pa.int32()), ("scorers", pa.large_list(squad))]
    )
    table = pa.Table.from_pylist([*TEAMS, team("D", player("X", 1, 0.5))], schema)
    pq.write_table(
        table.rename_columns(["TEAMNAME", "teamScore", "scorers"]), tmp_path / "t.parquet"
    )
    result = read("squad_stat", tmp_path / "t.parquet")
    assert result.records == TEAMS
    assert result.rejects == [(None, "scorers[0].goalAssists", "0.5", "is not a whole number")]


@pytest.mark.parametrize(
    "record",
    [
        {"teamName": "A", "Player": "P", "Gls": 4},
        {"teamName": "A", "scorers": [{"lastName": "P", "stats": {"goals": 4}}]},
        {"teamName": "A", "scorers": [{"name": "P", "goals": 4, "goalAssists": 0, "games": 1}]},
    ],
)
def test_a_file_in_another_shape_is_never_read_as_nulls(tmp_path, record):
    with pytest.raises(JobError, match="no column for"):
        teams(tmp_path, json.dumps(record))


def test_one_run_takes_one_layout(tmp_path):
    players = write(tmp_path / "p.jsonl", json.dumps({"teamName": "B"} | player("P", 4)))
    with pytest.raises(JobError, match=r"p\.jsonl: no column for scorers"):
        teams(tmp_path, LINES, "--input", players)


@pytest.mark.parametrize("mark", ["-999", "-999.0", '"-999"'])
def test_a_numeric_missing_mark_applies_however_it_is_written(tmp_path, mark):
    result = teams(tmp_path, f'{{"teamName": "A", "teamScore": {mark}}}\n' * 3, "--missing=-999")
    assert [record["teamScore"] for record in result.records] == [None] * 3


def test_a_parquet_date_beyond_the_calendar_is_a_bad_record(tmp_path):
    dates = pa.array([0, 1577836800000000], pa.timestamp("ms"))
    pq.write_table(
        pa.table({"symbol": ["A", "B"], "date": dates, "price": [1, 2]}), tmp_path / "q.parquet"
    )
    result = read("daily_prices", tmp_path / "q.parquet")
    assert (len(result.records), [field for _, field, *_ in result.rejects]) == (1, ["date"])


def test_a_key_that_changes_its_name_half_way_makes_bad_records(tmp_path):
    content = LINES.replace('"teamScore"', '"city": "X", "teamScore"')
    renamed, without = content.replace("scorers", "players"), '{"teamName": "D", "city": "X"}'
    result = teams(tmp_path, content + renamed + without)
    reason = "is absent beside the unknown key players (see --column, or --verbatim)"
    assert result.rejects == [(line, "scorers", None, reason) for line in (4, 5, 6)]
    assert result.records[-1] == {"teamName": "D", "teamScore": None, "scorers": None}


SALES = Layout(fields=[Field("shop", "STRING"), Field("sold", "INTEGER")])


@pytest.mark.parametrize(
    ("earlier", "key", "value", "is_bad"),
    [
        ({"sold": 1}, "note", "closed", False),
        ({"sold": 1}, "count", 3, True),
        ({"sold": 1}, "sould", "closed", True),
        ({}, "count", 3, False),
        ({}, "sould", 3, True),
    ],
)
def test_an_unknown_key_stands_in_for_an_absent_one_by_its_name_or_its_value(
    tmp_path, earlier, key, value, is_bad
):
    records = [{"shop": "A", "sold": 5}, {"shop": "B"} | earlier, {"shop": "C", key: value}]
    result = read(SALES, write(tmp_path / "s.jsonl", "\n".join(map(json.dumps, records))))
    assert [line for line, *_ in result.rejects] == [3] * is_bad


def test_a_null_in_a_list_of_records_is_bad_however_usual(tmp_path):
    item = [Field("sku", "STRING")]
    layout = Layout(fields=[Field(x, "RECORD", repeated=True, fields=item) for x in ("a", "b")])
    good = {"a": [{"sku": "x"}, {"sku": "y"}], "b": [{"sku": "z"}]}
    path = write_lines(tmp_path / "t.jsonl", [good, *[good | {"b": [None]}] * 9] * 1000)
    result = read(layout, path, "--max-rejects=9000")
    assert (result.records, len(result.rejects)) == ([good] * 1000, 9000)


def test_escapes_are_read_beside_a_nul_and_a_bad_one(tmp_path):
    names = ["é😀\n\\u0000x", "a\0b", "a\udc00", "/"]
    result = teams(tmp_path, "\n".join(json.dumps(team(name)) for name in names))
    assert result.column("teamName") == [*names[:2], "/"]
    assert [line for line, *_ in result.rejects] == [3]


def test_one_enormous_squad(tmp_path):
    squad = team("A", *[player(f"P{number}", number) for number in range(9000)])
    assert teams(tmp_path, json.dumps(squad)).records == [squad]


COUNTED = Layout(fields=[Field("id", "STRING"), Field("count", "INTEGER")])


def test_an_envelope_that_has_the_fields_itself_asks_which_is_meant(tmp_path):
    items = [{"id": "a", "count": 5}, {"id": "b", "count": 7}]
    path = write(tmp_path / "c.json", json.dumps({"id": "page", "count": 2, "items": items}))
    with pytest.raises(JobError, match=r"so have those under items.*--records KEY.*--verbatim"):
        read(COUNTED, path)
    assert read(COUNTED, path, "--records=items").records == items
    assert read(COUNTED, path, "--verbatim").records == [{"id": "page", "count": 2}]


def test_a_count_of_pages_before_the_records_is_no_record_of_nulls(tmp_path):
    items = [{"id": "a", "count": None}, {"id": "b"}, {"id": "c", "count": 7}]
    result = read(COUNTED, write(tmp_path / "c.json", json.dumps([{"pages": 1}, items])))
    assert result.column("id") == ["a", "b", "c"]
    assert [reject[3].partition(" (")[0] for reject in result.rejects] == [
        "is absent beside the unknown key pages"
    ]


def test_a_list_is_found_by_its_name_in_one_record_and_by_a_path_in_the_next(tmp_path):
    layout = Layout(fields=[Field("tags", "STRING", repeated=True, aliases=["meta.tags"])])
    records = [{"tags": ["a"]}, {"meta": {"tags": ["b", "c"]}}, {"tags": ["d"]}]
    found = read(layout, write_lines(tmp_path / "t.jsonl", records)).column("tags")
    assert found == [["a"], ["b", "c"], ["d"]]


@pytest.mark.parametrize(
    ("rest", "is_cut"),
    [
        (lambda _: {"tills": [{"n": 1}], "note": "x" * 2000}, True),
        (lambda _: {f"day{n}": n for n in range(300)}, False),
        (lambda row: {"byReceipt": {f"{row}-{n}": n for n in range(300)}}, False),
        (lambda _: {f"till{n}": [{"n": n}, {"n": 0}] for n in range(60)}, False),
    ],
    ids=["ordinary", "many keys", "keys that are data", "many lists"],
)
def test_records_that_a_stencil_would_slow_down_go_to_the_parser(
    tmp_path, monkeypatch, rest, is_cut
):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 8000)
    cuts, cut = [], OrderedStencil.cut
    monkeypatch.setattr(OrderedStencil, "cut", lambda *given: cuts.append(1) or cut(*given))
    records = [{"shop": "A", **rest(row), "sold": row} for row in range(80)]
    assert read(SALES, write_lines(tmp_path / "s.jsonl", records)).column("sold") == [*range(80)]
    assert bool(cuts) == is_cut


def test_the_keys_of_a_part_that_nothing_reads_are_checked_but_not_decoded(tmp_path, monkeypatch):
    lines = [json.dumps({"id": "a", "count": n, "by": {f"k{n}": 1}}) for n in range(200)]
    lines[7] = lines[7].replace("k7", "k\\7")
    decoded, read_lead = [], json_tokens._read_lead
    monkeypatch.setattr(json_tokens, "_read_lead", lambda x: decoded.append(x) or read_lead(x))
    result = read(COUNTED, write(tmp_path / "c.jsonl", "\n".join(lines)))
    assert result.column("count") == [n for n in range(200) if n != 7]
    assert [reject[0] for reject in result.rejects] == [8]
    assert len(set(decoded)) < 20


@pytest.mark.parametrize("name", ["one.jsonl", "one.ndjson"])
@pytest.mark.parametrize("lines", [1, 2])
def test_one_line_of_json_lines_is_read_as_each_of_several_is(tmp_path, name, lines):
    line = '{"id": "order", "count": 2, "items": [{"id": "ball", "count": 7}]}\n'
    path = write(tmp_path / name, line * lines)
    assert read(COUNTED, path).records == [{"id": "order", "count": 2}] * lines
    assert read(COUNTED, path, "--records=items").records == [{"id": "ball", "count": 7}] * lines
