"""A table's columns, guessed from a survey of its input. In doubt, a column is text."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from infra.model.tables import TypeName
from job.framework.arrow_text import holds, matches
from job.framework.reading.conventions import Conventions
from job.framework.reading.names import MONEY_WORDS, fold, words_of
from job.framework.reading.values import clean_text, convert, passes_as, shown_conventions
from job.framework.scaffolding.survey import FIRST_RECORDS, Survey
from job.framework.schemas import NUMERIC_DIGITS, NUMERIC_SCALE
from job.pipeline import Field

_CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "plz", "phone", "mobile", "fax", "tel"}
_CODE_WORDS |= {"telephone", "isbn", "ean", "upc", "iban", "sku", "fips", "version"}
_DATE_WORDS = {"date", "day", "dt"}
_TIME_WORDS = {"time", "timestamp", "datetime", "ts", "hour"}
_COORDINATE_WORDS = {"lat", "latitude", "lon", "lng", "longitude"}
_NOT_MIDNIGHT = r"[1-9]\d?:\d\d|:0?[1-9]|:00[.,]0*[1-9]"
_COMMA_OR_DAY_FIRST = r",(\d\d?|\d{4,})\b|\..*,|^\s*(1[3-9]|[23]\d)[-/.]\d+[-/.]\d{4}"
_EXACT_DECIMALS = 6
_WIDENINGS = (["INTEGER", "NUMERIC", "FLOAT"], ["DATE", "TIMESTAMP"])


class Guess(NamedTuple):
    type: TypeName
    why: str = ""


def guess_fields(survey: Survey, conventions: Conventions) -> Iterator[tuple[Field, str]]:
    """Each column's field, and what its reader should know about the guess.

    One that no table can hold has none. Every run names it as unread.
    """
    names = legal_names(list(survey.members))
    for (header, column), name in zip(survey.members.items(), names, strict=True):
        members = [member for member, _ in guess_fields(column, conventions)]
        if not (guess := Guess("RECORD") if members else _widest(name, column, conventions)):
            continue
        aliases = [header] if fold(header) != fold(name) else []
        member = Field(
            name,
            guess.type,
            optional=column.is_rare,
            repeated=column.repeated,
            aliases=aliases,
            fields=members,
        )
        yield member, guess.why


def missing_marks(survey: Survey) -> Iterator[str]:
    """Python's marks among numbers or dates, unless --missing would also blank a Nan or a Nat."""
    texts = [x.values[pa.string()] for x in survey.leaves() if pa.string() in x.values]
    texts = [text for text in texts if holds(text, "(?i)na[nt]")]
    for mark, kind in (("NaN", "FLOAT"), ("NaT", "TIMESTAMP")):
        found = [(text, matches(text, f"(?i)^{mark}$")) for text in texts]
        spellings = {x for text, at in found for x in pc.filter(text, at).unique().to_pylist()}
        others = (pc.filter(text, ~at) for text, at in found if at.any())
        if spellings == {mark} and any(holds(x, r"\d") and _all_pass_as(x, kind) for x in others):
            yield mark


def legal_names(headers: list[str]) -> list[str]:
    """A legal name stays as it is. Another must be like no header but its own."""
    names: dict[str, str] = {}
    for place, header in enumerate(headers, 1):
        name = header.strip()
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            plain = unicodedata.normalize("NFKD", name.casefold().replace("%", " percent "))
            plain = "".join(each for each in plain if not unicodedata.combining(each))
            name = "_".join(re.findall(r"[a-z0-9]+", plain))[:60]
            name = name if name[:1].isalpha() else f"column_{name or place}"
        others = {fold(other) for other in headers if other != header}
        while words_of(name) in names or (fold(name) in others and fold(name) != fold(header)):
            name = f"{name}_{place}"
        names[words_of(name)] = name
    return list(names.values())


def _widest(name: str, column: Survey, conventions: Conventions) -> Guess | None:
    """Parquet files may each have their own type for it. One with no values says little."""
    parts = [x for x in column.values.values() if len(x)] or [*column.values.values()][:1]
    guesses = [_guess(name, values, conventions) for values in parts]
    if guesses == [Guess("STRING")] and (text := parts[0]).type == pa.string():
        first = _guess(name, text[: column.in_first_batch], conventions)
        if first and first.type != "STRING":  # each file has its own decimal mark and day order
            differs = matches(text, _COMMA_OR_DAY_FIRST)
            halves = (pc.filter(text, x) for x in (differs, ~differs) if x.any())
            guesses = [_guess(name, values, conventions) for values in halves]
    by_type = {guess.type: guess for guess in guesses if guess}
    if None in guesses or len(by_type) == 1:
        return None if None in guesses else guesses[0]
    order = next((x for x in _WIDENINGS if by_type.keys() <= set(x)), None)
    return by_type[max(by_type, key=order.index)] if order else Guess("STRING")


def _guess(name: str, values: pa.Array, conventions: Conventions) -> Guess | None:
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    kind = values.type
    if pa.types.is_floating(kind):
        is_money = words & MONEY_WORDS and _keeps_its_digits(values.cast(pa.string()))
        return Guess("NUMERIC", "money") if is_money else Guess("FLOAT")
    if getattr(kind, "extension_name", None) == "arrow.uuid":
        return Guess("STRING")
    if pa.types.is_duration(kind):
        return Guess("STRING", "durations, such as PT90.5S")
    if pa.types.is_nested(kind) or pa.types.is_fixed_size_binary(kind):
        return None
    if pa.types.is_uint64(kind) and not passes_as(values, "INTEGER"):
        return Guess("STRING", "has more digits than INTEGER holds")
    if pa.types.is_decimal(kind):
        fits = kind.scale <= NUMERIC_SCALE and passes_as(values, "NUMERIC")
        return Guess("NUMERIC") if fits else Guess("STRING", "has more digits than NUMERIC holds")
    for is_native, native in (
        (pa.types.is_boolean, Guess("BOOLEAN")),
        (pa.types.is_integer, Guess("INTEGER")),
        (pa.types.is_date, Guess("DATE")),
        (pa.types.is_timestamp, Guess("TIMESTAMP")),
    ):
        if is_native(kind):
            return native
    try:
        text = clean_text(values).drop_null().unique()
    except pa.ArrowInvalid:  # bytes that are no text
        return None
    text = text.filter(
        pc.invert(pc.is_in(pc.utf8_lower(text), pa.array(conventions.missing, pa.string())))
    )
    if not len(text):
        return Guess("STRING", "is empty so far")
    if name in conventions.date_formats:
        moments = convert(Field(name, "TIMESTAMP"), text, conventions)[0].drop_null()
        at_midnight = pc.all(pc.equal(moments, pc.floor_temporal(moments, unit="day"))).as_py()
        return Guess("DATE" if at_midnight else "TIMESTAMP")
    return _guess_from_text(text, words, conventions)


def _guess_from_text(text: pa.Array, words: set[str], conventions: Conventions) -> Guess:
    def some(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())

    if not some(r"\d"):
        # A lone N may be a direction, and F a sex.
        is_flag = some("(?i)^(true|false|yes)$") or (some("(?i)^[ty]$") and some("(?i)^[fn]$"))
        return Guess("BOOLEAN" if is_flag and passes_as(text, "BOOLEAN") else "STRING")
    is_number = _all_pass_as(text, "FLOAT")
    if (words & _DATE_WORDS or not is_number) and _is_moment(text, conventions):
        # Many programs write their dates with a time of midnight.
        has_time = some(_NOT_MIDNIGHT if words & _DATE_WORDS else r"\d:\d\d")
        # And pandas leaves out the time where it is midnight throughout, as in a day's first hour.
        has_time |= bool(words & _TIME_WORDS or ("at" in words and not words & _DATE_WORDS))
        return Guess("TIMESTAMP" if has_time else "DATE")
    if not is_number:
        return Guess("STRING")
    if some(r"^0\d"):
        return Guess("STRING", "has leading zeros")
    if words & _CODE_WORDS or some(r"^\+\d{7}") or _has_codes_with_an_e(text):
        return Guess("STRING", "looks like a code")
    if (some("[$€£¥₹]") or words & MONEY_WORDS) and _keeps_its_digits(text):
        return Guess("NUMERIC", "money")
    if some(r"^\d{19}") and not passes_as(text, "INTEGER"):
        return Guess("STRING", "has more digits than INTEGER holds")
    if _is_whole(text, conventions):
        return Guess("INTEGER")
    long_digits = NUMERIC_DIGITS - NUMERIC_SCALE + 1
    is_exact = not some(rf"[.,]\d{{{_EXACT_DECIMALS + 1}}}|[eE]|\d{{{long_digits}}}")
    return Guess("NUMERIC" if is_exact and not words & _COORDINATE_WORDS else "FLOAT")


def _has_codes_with_an_e(text: pa.Array) -> bool:
    """R writes 1000 as 1e3. Codes have a capital, or one length and no fractions beside them."""
    if not len(powers := pc.filter(text, matches(text, r"^\d+[eE]\d+$"))):
        return False
    is_odd = matches(powers, r"e\d\d").any() or len(pc.binary_length(text).unique()) == 1
    return holds(powers, "E") or (is_odd and not holds(text, r"\."))


def _keeps_its_digits(text: pa.Array) -> bool:
    """As NUMERIC, whose nine decimals would leave little of a price such as 0.00000001234."""
    is_tiny = matches(text, r"^\D*0?[.,]000\d{7}|\d[eE]-").any()
    return not is_tiny and passes_as(text, "NUMERIC")


def _is_moment(text: pa.Array, conventions: Conventions) -> bool:
    member = Field("value", "TIMESTAMP")
    given = conventions.date_formats.get("*")
    if given and not convert(member, text, Conventions(date_formats={member.name: given}))[1]:
        return True
    return _all_pass_as(text, "TIMESTAMP")


def _all_pass_as(text: pa.Array, kind: str) -> bool:
    """Each value that fails is explained, which is slow, so a few are tried first."""
    return passes_as(text[:FIRST_RECORDS], kind) and passes_as(text, kind)


def _is_whole(text: pa.Array, conventions: Conventions) -> bool:
    """Written without a fraction: a column of 8.0 may hold 8.5 tomorrow."""
    member = Field("value", "INTEGER")
    shown = shown_conventions([(member, text)], conventions)
    has_fraction = pc.any(pc.match_substring(text, shown.decimal)).as_py()
    return not has_fraction and not convert(member, text, shown)[1]
