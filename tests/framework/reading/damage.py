"""Seeded damage to sound files, and what comes of reading them."""

from job.framework.errors import JobError
from tests.framework.reading.reader import read

ODD_VALUES = [
    *["null", "true", "-0", "-1", "2.0", "1.5", "1e2", "1E-400", "9007199254740993.0", "NaN"],
    *[
        '"7"',
        '"n/a"',
        '""',
        '"1,5"',
        '"\\u00e9"',
        '"\\udc00"',
        '"a:b"',
        "[]",
        "{}",
        "007",
        "1" * 25,
    ],
]
DEBRIS = [*'{}[]",:;\\ \t\n\r0-.e\x00é', "\r\n", '""', "\ufeff", "\n\n", "null", '"goals":1,']


def damaged(text, draw, times):
    for _ in range(times):
        at = draw.randrange(len(text))
        text = text[:at] + draw.choice(["", *DEBRIS]) + text[at + draw.randrange(3) :]
    return text


def outcome(pipeline, path, **how):
    try:
        return read(pipeline, path, "--decimal=.", "--max-rejects=999", **how)
    except JobError as error:
        return str(error)
