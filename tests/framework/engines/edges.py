"""Edge values of every type, and the arguments that stand for each kind of parameter."""

import datetime as dt
import random
from decimal import Decimal

import pyarrow as pa

ROWS = 441
NAN, INF = float("nan"), float("inf")
_seeded = random.Random(12)


def _integers(bits):
    top, root = 2 ** (bits - 1), int(2 ** ((bits - 1) / 2))
    return [0, 1, -1, 2, 3, -7, 15, -25, 100, root, root + 1, top // 2, top - 1, -top, 1 - top]


def _decimals(precision, scale):
    unit = Decimal(f"1e-{scale}")
    largest = Decimal(f"{'9' * precision}e-{scale}")
    any_size = [
        Decimal(f"{_seeded.randrange(-(10**size), 10**size)}e-{scale}")
        for size in (scale, scale + 2, scale + 4, precision // 2 + 2, precision - 1)
    ]
    usual = [
        Decimal(each) for each in ("0", "1", "-1", "3", "0.5", "-2.5", "1.25", "-0.05", "19.99")
    ]
    return [*usual, unit, -5 * unit, largest, largest.copy_negate(), *any_size]


def _moments(*texts):
    return [dt.datetime.fromisoformat(each).replace(tzinfo=dt.UTC) for each in texts]


_DAYS = [
    "0001-01-01",
    "1582-10-10",
    "1900-02-28",
    "1969-12-31",
    "1970-01-01",
    "1999-12-31",
    "2000-02-29",
    "2019-12-30",
    "2020-12-31",
    "2021-01-03",
    "2023-01-31",
    "2023-02-28",
    "2024-02-29",
    "2024-03-31",
    "2024-11-15",
    "9999-12-31",
]
_DOUBLES = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -2.5, 1.005, 0.285, 1e-4, 1234567.891, 1e7, 0.1 + 0.2]
_PLAYER = pa.struct([("n", pa.int64()), ("s", pa.string())])
_PLAYERS = [{"n": n, "s": s} for n in (2, None, 1) for s in ("b", None, "a")]

VALUES = {
    "boolean": (pa.bool_(), [True, False]),
    "byte": (pa.int8(), _integers(8)),
    "short": (pa.int16(), _integers(16)),
    "int": (pa.int32(), _integers(32)),
    "long": (pa.int64(), _integers(64)),
    "small": (pa.int32(), [0, 1, -1, 2, -2, 3, 5, 12, 13, -13, 29, 31, 365, 2024]),
    "big": (pa.int64(), [0, 1, -1, 7, 2**53 + 1, -(2**40), 86_399, 1_709_251_199, -(10**9)]),
    "float": (pa.float32(), [*_DOUBLES, 3e38, NAN, INF, -INF]),
    "double": (pa.float64(), [*_DOUBLES, 2.0**63, -1.7e308, 5e-324, NAN, -NAN, INF, -INF]),
    "measure": (
        pa.float64(),
        [n / 1000 for n in range(-995, 30_000, 310)]
        + [_seeded.uniform(-10, 10) * 10.0 ** _seeded.randrange(-6, 15) for _ in range(300)],
    ),
    "tame": (pa.float64(), [0.0, 1.5, -2.25, 0.1, 1e6, 19.99, 7.0, 1 / 3]),
    "price": (pa.decimal128(10, 2), _decimals(10, 2)),
    "rate": (pa.decimal128(18, 6), _decimals(18, 6)),
    "numeric": (pa.decimal128(38, 9), _decimals(38, 9)),
    "amount": (pa.decimal128(38, 9), _decimals(30, 9)),
    "text": (
        pa.string(),
        [
            *[
                "",
                " ",
                "a",
                "A b",
                "  padded\t ",
                "a,b,,c,",
                "o'neil mc-DONALD",
                "12px 3px",
                "ab\n",
            ],
            *[
                "a\r\nb",
                "Straße ßa",
                "İı ΟΔΟΣ",
                "été\u00a0à",
                "日本語 ٣",
                "😀a\uffff",
                "50%_\\",
                "a.b@c.fr",
            ],
            *["banana", "an", "\uffff"],
        ],
    ),
    "digits": (pa.string(), ["1", " 42 ", "-7"]),
    "iso": (pa.string(), ["2024-02-29", "1969-12-31 23:59:59.5"]),
    "numeral": (
        pa.string(),
        [
            "",
            "1",
            "+1",
            "-0",
            "007",
            " 5\t",
            "1.0",
            "1.",
            ".5",
            ".",
            "-",
            "1.005",
            "-2.675",
            "127",
            "128",
            "2147483648",
            "9223372036854775807",
            "1e3",
            "1E-2",
            "9223372036854775808",
            "1,000",
            "1_0",
            "0x10",
            "0x1p3",
            "1d",
            "1.5F",
            "1L",
            "NaN",
            "nan",
            "-NaN",
            "inf",
            "-Infinity",
            "+INF",
            "٣",
            "1 2",
            "0.1234567890123456789",
            "99999999.995",
            "1e400",
            "true",
            "T",
            " yes",
            "No",
            "f",
            "on",
            "0",
            "2",
            "\xa01",
            "--1",
            "1\n",
            "1\x7f",
        ],
    ),
    "written": (
        pa.string(),
        [
            "",
            "2024",
            "2024-2",
            "2024-02-29",
            "2023-02-29",
            "2024-1-5",
            " 2024-01-05 ",
            "2024-13-01",
            "2024-00-10",
            "20240105",
            "24-01-05",
            "0001-01-01",
            "1582-10-10",
            "+12024-01-05",
            "2024-01-05T",
            "2024-01-05 x",
            "2024-01-05x",
            "2024/01/05",
            "05/01/2024",
            "5/1/2024",
            "31/02/2024",
            "05/01/24",
            "2024-01-05 10:20:30",
            "2024-01-05T10:20:30Z",
            "2024-01-05 1:2:3",
            "10:20:30",
            "2024-01-05 10:20",
            "2024-01-05 10",
            "2024-01-05 24:00:00",
            "2024-01-05 10:60:00",
            "2024-01-05 23:59:60",
            "1969-12-31 23:59:59.9999999",
            "2024-01-05 10:20:30.",
            "2024-01-05 10:20:30.12",
            "2024-01-05T10:20:30.123",
            "2024-01-05T10:20:30+05:30",
            "2024-01-05 10:20:30-0800",
            "2024-01-05 10:20:30 UTC",
            "2024-01-05T10:20:30",
            "2024-01-05 10:20:30 Europe/Paris",
            "1/5/2024 7:05",
            "epoch",
            "today",
            "2024-01-05\n",
            "202401",
            "0000-01-01",
        ],
    ),
    "binary": (pa.binary(), [b"", b"a", b"\x00\xff", "é".encode() * 20, b"a" * 57, b"b" * 120]),
    "date": (pa.date32(), [dt.date.fromisoformat(each) for each in _DAYS]),
    "timestamp": (
        pa.timestamp("us", "UTC"),
        _moments(*_DAYS[::2], *(f"{day} 23:59:59.999999" for day in _DAYS[1::2]))
        + _moments("2024-03-31 12:00:00.12", "1969-07-20 02:56:15.5", "2024-01-31 00:30:00"),
    ),
    "longs": (pa.list_(pa.int64()), [[], [None], [1], [3, 1, 2], [2, None, 2, -7], [2**63 - 1, 1]]),
    "texts": (pa.list_(pa.string()), [[], [None], [""], ["an", "a", "B", "é"], ["a", None, "a"]]),
    "player": (_PLAYER, _PLAYERS),
    "players": (pa.list_(_PLAYER), [[], [None], _PLAYERS, [_PLAYERS[0], None, _PLAYERS[4]]]),
    "nines": (
        pa.decimal128(38, 9),
        [Decimal(f"{'-' * (n % 2)}{'9' * n}.{'9' * 9}") for n in (0, 1, *range(6, 22), 28, 29)],
    ),
}


def _column(kind, values, place):
    """The first two columns of a type meet in every pair of values, as far as the rows allow."""
    values = [*values, None]
    if place < 2 and len(values) ** (place + 1) <= ROWS:
        size = 21 if len(values) <= 21 else len(values)
        return pa.array(
            [values[row // size**place % size % len(values)] for row in range(ROWS)], kind
        )
    return pa.array(_seeded.choices(values, k=ROWS), kind)


EDGES = pa.table(
    {"id": pa.array(range(ROWS), pa.int32())}
    | {f"{name}{n}": _column(*each, n) for name, each in VALUES.items() for n in range(3)}
)


def _columns(names):
    """`#` becomes the argument's place."""
    return [f"{name}#" for name in names.split()]


def _texts(*texts):
    return ["'" + each.replace("\\", "\\\\").replace("'", "\\'") + "'" for each in texts]


_INTEGERS = [*_columns("long int short byte"), "3", "-1"]
_DECIMALS = [*_columns("numeric price rate"), "1.5"]
_FLOATING = [*_columns("double float measure"), "2.5D"]
_KEYS = [*_columns("long text numeric price date timestamp boolean int binary"), "'a'", "1"]
ARGUMENTS = {
    "boolean": ["boolean#", "NULL", "1 / small# > 0"],
    "string": [*_columns("text text long price date timestamp"), "'an'", "''", "NULL"],
    "binary": _columns("binary text"),
    "int": ["small#", "byte#", "1", "0", "-2", "NULL"],
    "bigint": _columns("big int"),
    "double": [*_FLOATING, *_columns("long price numeric digits")],
    "date": [*_columns("date timestamp iso"), "'2024-01-31'"],
    "timestamp": [*_columns("timestamp date iso"), "'2024-01-31 10:00:00'"],
    "texts": ["texts#"],
    "any": [*_KEYS, *_columns("double longs player players")],
    "atom": [*_KEYS, *_columns("double float rate")],
    "key": _KEYS,
    "integer": _INTEGERS,
    "decimal": _DECIMALS,
    "exact": _DECIMALS + _INTEGERS,
    "number": _DECIMALS + _INTEGERS + _FLOATING,
    "hashed": _KEYS,
    "float": ["float#"],
    "fraction": ["0.5", "0.9D", "0.0"],
    "floating": _FLOATING,
    "text": ["written#", "text#"],
    "day": ["date#"],
    "moment": ["timestamp#"],
    "array": _columns("longs texts players"),
    "keys": _columns("longs texts"),
    "arrays": ["array(longs0, longs1)", "array(texts0)"],
    "structs": ["players#"],
    "struct": ["player#"],
    "ordered": ["player#", "struct(date#, text#)"],
    "iso": _texts("9999-12-31", "1900-01-01 10:00:00"),
    "zone": _texts("America/New_York"),
    "format": _texts("%s", "n°%d!", "%05d", "%02d", "%s-%03d", "{0}%s%s"),
    "item": ["small#", "text#", "2", "'a'"],
    "months": ["INTERVAL 1 MONTH", "INTERVAL '-2' YEARS"],
    "days": ["INTERVAL 90 DAYS", "INTERVAL '1 week'"],
    "interval": [
        "INTERVAL 1 DAY",
        "INTERVAL 13 MONTHS",
        "INTERVAL 36 HOURS",
        "INTERVAL -5 MINUTE",
        "INTERVAL 1 SECOND",
    ],
    "places": ["2", "0", "1", "-1", "4", "9", "12", "-3"],
    "count": ["1", "2", "7"],
    "flag": ["true", "false"],
    "name": ["'n'", "'S'"],
    "letters": _texts(",", "an", "", " ", "é日a", "aab"),
    "like": _texts("a%", "%an_", "_", "", "%\\%\\_%", "%.%", "a_b", "ÉT%", "%ß%", "%οσ"),
    "regex": _texts(
        *[
            ",",
            r"\s+",
            r"(\d+)px",
            r"(\w+)\W(\w)?",
            r"^(a|an).",
            r"[^a-z\d]",
            r"(.)$",
            r"^\S*$",
            r"\.",
        ],
        *[
            r"(a.*?)n",
            r"[\s\p{Z}\x85]+",
            r"(\p{L}{2,3})",
            r"(?:an)+(a)",
            r"[\w.-]+@([^.]+)",
            r"\||\\",
        ],
        *[
            r"^\s+|\s+$",
            r"[^\x00-\x7F]",
            r"(\D)[]a]",
            r"a*",
            r"\bb",
            r"(?i)a",
            r"(b)$",
            r"[^a]$",
            r"[\W_]",
            "}]",
        ],
    ),
    "replacement": _texts("", "-", "$1px", "<$0>", r"\$"),
    "pattern": _texts(
        *["yyyy-MM-dd", "yyyy-MM-dd HH:mm:ss", "dd/MM/yyyy", "d/M/yyyy", "yyyyMMdd", "dd/MM/yy"],
        *["yyyy-MM-dd'T'HH:mm:ss.SSS", "M/d/yyyy H:mm", "yyyy-MM-dd HH:mm:ss.SSSSSS", "yyyyMM"],
        *["MMM MMMM E EE EEE EEEE", "hh h a D m s y", "yyyy"],
    ),
    "(item)any": ["x -> x", "x -> struct(x AS x, small1 AS y)", "x -> x + 1"],
    "(item int)any": ["(x, i) -> i"],
    "(item)boolean": ["x -> x IS NULL", "x -> x > small1", "x -> length(x) = 1"],
    "(second item)second": ["(a, x) -> a", "(a, x) -> a + x", "(a, x) -> concat(a, x)"],
}
MIXED = [
    *[("long#", each) for each in ("double#", "float#", "numeric#", "digits#", "NULL")],
    *[("double#", each) for each in ("price#", "numeric#", "1", "1.1", "digits#")],
    *[("date#", each) for each in ("timestamp#", "iso#", "'2024-02-29'")],
    *[("price#", "digits#"), ("int#", "float#"), ("numeric#", "rate#"), ("text#", "NULL")],
]
"""Pairs that Spark brings to one type."""
