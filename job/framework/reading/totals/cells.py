"""What a cell of a report says: a label, a note, a blank or a figure."""

from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, flags, holds, matches, text_offsets
from job.framework.reading import numbers
from job.framework.reading.conventions import Conventions

_AVERAGE = "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
_SUM = (
    r"(?:tot\.|(?-i:Summary|Result)|(?:gesamt)?ergebnis|(?:vég)?össze(?:g|sen)|tổng cộng|overall"
    "|(?:sub|grand_?|zwischen|gesamt|end|eind|hoved|total)?(?:total(?:es|[seti])?|sum(?:me|a|ma)?)"
    "|(?:sub|eind)?totaal|(?:ins)?gesamt|soma|i alt|yhteensä|kokku|razem|ogółem|celkem|spolu|ukupno"
    "|skupaj|somme|toplam|jumlah|σύνολο|итого?|всего|всього|разом|общо|المجموع|الإجمالي"
    "|[合総總总小集][計计]|汇总|합계|총계)"
)
_WORDS = f"(?:{_AVERAGE}|{_SUM})"
MENTION = rf"(?i:(?:^|[^a-z0-9_]){_WORDS}(?:[^a-z0-9_]|$))"
BARE_LABEL = rf"(?i)^[[:punct:]\s]*(?:grand |sub.)?{_SUM}[[:punct:]\s：]*$"
_NO_SENTENCE = rf"(?i)^\W*{_WORDS}|total$|^\s*(\S+\s*){{1,4}}$"
_NEVER_A_NAME = r"(sub|grand).?total|zwischensumme|total(s| ?:| rows| records| g[eé](n[eé])?ral)"
_END = r"eof|end of (?:file|report|data)|trailer\W*\d+|\d+ (?:row|record)s?(?: affected| selected)?"
_NOTE = (
    r"(?i)^©|^\W*(source|note|quelle|data from|last updated|generated|applied filter).*:"
    rf"|^\W*({_END})\W*$"
)
BLANK_MARK = r"(?i)^\s*(([-*]*|null|na|\\N)$|\(?(alle?|tous|todos)\b)"
_UNIT = r"^([A-Z]{3} |R\$ ?)| ?(%|[A-Za-zÀ-ӿ]{1,3})$"
_LIKE_A_NUMBER = r"^([A-Z]{3} |R\$)?\W*\d[\d.,' \x{80}-\x{ffff}]*([eE].*|[ $)%]*|[A-zÀ-ӿ]{1,3})$"
_LONGEST_LABEL = 60
_NUMBER_TYPES = ("int", "uint", "float", "double", "decimal")


class Label(IntEnum):
    """What a row is called. Those of sums come first, from the plainest down."""

    SURE = 0
    BARE = 1
    PHRASE = 2
    LIKE_A_NAME = 3
    MEAN = 4
    COUNT = 5
    MINIMUM = 6
    LOWER_QUARTILE = 7
    MEDIAN = 8
    UPPER_QUARTILE = 9
    MAXIMUM = 10
    DEVIATION = 11
    NOTE = 12
    NONE = 13


_PATTERNS = {
    Label.SURE: rf"^\W*({_NEVER_A_NAME})\W*$",
    Label.BARE: BARE_LABEL,
    Label.PHRASE: rf"{_SUM}\s*($|[^\sa-z])",
    Label.LIKE_A_NAME: _SUM,
    Label.MEAN: "",
}
# These are labels only at the foot of a table.
STATISTICS = {
    Label.COUNT: "(?:row |record )?count|rows|records|anzahl|trailer|trl",
    Label.MINIMUM: "min(?:imum)?",
    Label.LOWER_QUARTILE: "25%",
    Label.MEDIAN: "median|50%",
    Label.UPPER_QUARTILE: "75%",
    Label.MAXIMUM: "max(?:imum)?",
    Label.DEVIATION: r"std|st(?:d|andard)?\W*dev(?:iation)?",
}
_FOOTER_WORDS = "|".join([*STATISTICS.values(), _END])
FOOTER = rf'(?i)(?:^|[\n,;\t|])[ "*(]*(?:{_FOOTER_WORDS})[ "*).:]*(?:[,;\t|].*)?\s*$'
"""A cell, or one in the last of some lines, is such a label or an end mark."""


def plain_columns(columns: list[pa.Array]) -> list[pa.Array]:
    """As numbers, text and dates. Others stay as blanks, since a chunk of JSON may type them."""
    each = (x.dictionary_decode() if pa.types.is_dictionary(x.type) else x for x in columns)
    each = (x.cast(pa.string()) if x.type in (pa.large_string(), pa.bool_()) else x for x in each)
    kinds = (*_NUMBER_TYPES, "string", "date", "timestamp")
    return [x if str(x.type).startswith(kinds) else pa.nulls(len(x), pa.string()) for x in each]


def kinds_of_label(column: pa.Array, rows: Vector) -> Vector:
    own = pc.filter(column, rows)
    kinds = np.select([matches(own, f"(?i){x}") for x in _PATTERNS.values()], list(_PATTERNS))
    # No date and no number is called Total.
    if (rows | matches(column, r"^\d[\d\W]{3,}$")).all() and not rows.all():
        kinds[kinds == Label.BARE] = Label.SURE
    return kinds


def notes(columns: list[pa.Array]) -> Vector:
    if columns[0].type != pa.string():
        return np.zeros(len(columns[0]), bool)
    return np.asarray(matches(columns[0], _NOTE) & (sum(flags(x.is_valid()) for x in columns) == 1))


def is_numeric(column: pa.Array) -> bool:
    return str(column.type).startswith(_NUMBER_TYPES)


def labelled(column: pa.Array) -> Vector:
    if column.type != pa.string() or not holds(column, f"(?i){_WORDS}"):
        return np.zeros(len(column), bool)
    short = np.diff(text_offsets(column)) <= _LONGEST_LABEL
    for pattern in (MENTION, _NO_SENTENCE):
        short[short] = matches(pc.filter(column, short), pattern)
    return short


def blanks(column: pa.Array) -> Vector:
    nulls = flags(column.is_null())
    return nulls | matches(column, BLANK_MARK) if column.type == pa.string() else nulls


def figures_of(column: pa.Array, decimal: str = ".") -> Vector:
    """Text is read with the decimal mark that explains more of it. NaN for what is no number."""
    if column.type == pa.string() and matches(column.drop_null()[:100], _LIKE_A_NUMBER).any():
        text, readings = pc.utf8_trim_whitespace(column), []
        for mark in dict.fromkeys(decimal + ".,"):
            written = Conventions(mark, "")
            readings.append(
                numbers.parse_plain(text, "FLOAT", written)
                or numbers.parse(pc.replace_substring_regex(text, _UNIT, ""), "FLOAT", written)
            )
            if readings[-1].null_count == text.null_count:
                break
        column = min(readings, key=lambda each: each.null_count)
    if not is_numeric(column):
        return np.full(len(column), np.nan)
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.abs(values) < 1e100, values, np.nan)
