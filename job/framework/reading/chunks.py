"""A text file however it is packed, or a split of one, as UTF-8 with one kind of line end."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any, BinaryIO, cast

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import Vector, as_one_value
from job.framework.errors import JobError
from job.framework.reading.merged_cells import filled_down, merges_in
from job.framework.reading.names import listed
from job.framework.reading.options import ReadOptions

HEAD_BYTES = 256 << 10
CHUNK_BYTES = 8 << 20
"""Enough that Python's share of the work is small."""
MAX_RECORD_BYTES = 128 << 20

_SCAN_BYTES = 64 << 10
_SHEET_ROWS = 2000
_UNPACKERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(_KeptOpen(file), "zstd"),
}
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_UNCOMPUTED_FORMULA = rb'<c (?![^>]*t="str")[^>]*><f[^<]*</f>(<v ?/>|<v>%s</v>)?</c>'
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def too_large() -> JobError:
    return JobError(
        f"a line or record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB. "
        "Check that the file is whole, and that it has a record per line or array element."
    )


def is_plain(start: bytes, options: ReadOptions) -> bool:
    """Whether a file that starts so is UTF-8 text as it stands."""
    other = start.startswith((_ZIP, _OLD_WORKBOOK, *_UTF16_MARKS)) or _unpacker(start)
    return not other and not options.encoding


def whole_file(file: BinaryIO, options: ReadOptions) -> Iterator[bytes]:
    """Blocks that may end anywhere but between CR and LF. The first is the file's head."""
    start = file.read(16)
    file.seek(0)
    if start.startswith(_OLD_WORKBOOK):
        raise JobError("it is an old or locked Excel workbook. Save it as .xlsx or CSV.")
    unpack = _unpacker(start)
    try:
        if start.startswith(_ZIP):
            yield from _one_line_end(_from_zip(zipfile.ZipFile(file), file, options))
        else:
            yield from _one_line_end(_decoded(unpack(file) if unpack else file, options.encoding))
    except UnicodeError:
        raise _undecodable(options.encoding) from None
    except _DAMAGE as error:
        if not unpack and not start.startswith(_ZIP):
            raise
        raise JobError(
            f"its packed data is cut short or damaged ({error}). Copy it again."
        ) from None


def file_split(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    """The lines of a plain file that begin in the byte range."""

    def blocks(first: int, last: int) -> Iterator[bytes]:
        file.seek(first)
        while block := file.read(max(min(CHUNK_BYTES, last - file.tell()), 0)):
            # Unlike cutting a block, joining two lets other threads run.
            yield b"".join([block, b"" if block.endswith(b"\n") else file.readline(_SCAN_BYTES)])

    found = blocks(_line_start(file, start), _line_start(file, end))
    return _one_line_end(found if start else _without_mark(found))


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut the blocks anew into chunks that each end a line."""
    pending: list[bytes | memoryview] = []
    for block in blocks:
        cut = block.rfind(b"\n") + 1
        if sum(map(len, pending)) + (block.find(b"\n") if cut else len(block)) > MAX_RECORD_BYTES:
            raise too_large()
        if cut:
            is_whole = cut == len(block) and not any(pending)
            yield block if is_whole else b"".join([*pending, memoryview(block)[:cut]])
            pending = []
        pending.append(block[cut:])
    if any(pending):
        yield b"".join([*pending, b"\n"])


def without_inner_marks(lines: bytes) -> bytes:
    """Files that were joined have kept their byte-order marks. One byte is found the fastest."""
    has_marks = b"\xef" in lines and codecs.BOM_UTF8 in lines
    return re.sub(b"(?m)^(?:%s)+" % codecs.BOM_UTF8, b"", lines) if has_marks else lines


def line_offsets(chunk: bytes) -> Vector:
    """Where each line starts, and where the last one ends."""
    return np.append(0, np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord("\n")) + 1)


def require_utf8(chunk: bytes) -> None:
    try:
        if np.frombuffer(chunk, np.uint8).max(initial=0) > 127:
            as_one_value(chunk).validate(full=True)
    except pa.ArrowInvalid:
        raise _undecodable(None) from None


def _undecodable(encoding: str | None) -> JobError:
    return JobError(
        f"its bytes are not {encoding or 'UTF-8'} text. Name its encoding with --encoding, "
        "such as cp1252 or utf-16."
    )


def _unpacker(start: bytes) -> Callable[[BinaryIO], Any] | None:
    return next((unpack for mark, unpack in _UNPACKERS.items() if re.match(mark, start)), None)


class _KeptOpen(io.RawIOBase):
    """Arrow closes the file that it has read."""

    def __init__(self, file: BinaryIO) -> None:
        self.read = file.read  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True


def _decoded(file: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    head = file.read(HEAD_BYTES)
    blocks: Iterator[bytes] = chain([head], iter(lambda: file.read(CHUNK_BYTES), b""))
    if encoding := encoding or ("utf-16" if head.startswith(_UTF16_MARKS) else None):
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding))
    return _without_mark(blocks)


def _from_zip(archive: zipfile.ZipFile, file: BinaryIO, options: ReadOptions) -> Iterator[bytes]:
    if "xl/workbook.xml" in archive.namelist():
        # All but the sheets is held in memory.
        if (
            sum(x.file_size for x in archive.infolist() if "worksheets/" not in x.filename)
            > MAX_RECORD_BYTES
        ):
            raise JobError(
                f"its text is over the limit of {MAX_RECORD_BYTES >> 20} MiB. Save it as CSV."
            )
        return _sheet_as_csv(archive, file, options)
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)]
    if len(names) != 1:
        raise JobError(
            f"the archive must hold one file, not: {listed(names) or 'none'}. Unpack it."
        )
    try:
        return _decoded(archive.open(names[0]), options.encoding)
    except RuntimeError as error:  # a password, or a rare kind of compression
        raise JobError(f"the archive cannot be opened ({error}). Unpack it.") from None


def _sheet_as_csv(
    archive: zipfile.ZipFile, file: BinaryIO, options: ReadOptions
) -> Iterator[bytes]:
    def spelled(cell: object) -> object:
        if isinstance(cell, str):
            return cell.replace("_x000D_", "\r")  # openpyxl leaves this escape as it is
        return str(cell).replace(".", options.decimal or ".") if isinstance(cell, float) else cell

    name = options.sheet
    try:
        import openpyxl  # slow to import, and not on Dataproc
    except ImportError:
        raise JobError("reading a workbook needs the package openpyxl. Save it as CSV.") from None
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it would not save
    try:
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs write wrong ones
        filled = [x for x in sheets if x.sheet_state == "visible" and any(map(any, x.values))]
        filled = [x for x in filled if not _is_notes(x.values)] or filled
        chosen = [sheet for sheet in sheets if sheet.title == name] if name else filled
        if len(chosen) > 1 or (name and not chosen):
            raise JobError(
                f"choose one of its sheets with --sheet: {listed(x.title for x in sheets)}."
            )
        paths = [cast(Any, sheet)._worksheet_path for sheet in chosen]
        starts = (archive.open(path).read(CHUNK_BYTES) for path in paths)
        # XlsxWriter saves each formula as 0, and asks the spreadsheet to work them out.
        zero = b"0?" * (b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml"))
        if any(re.search(_UNCOMPUTED_FORMULA % zero, start) for start in starts):
            raise JobError(
                "its formulas have no saved values. Open it in a spreadsheet, and save it."
            )
        rows: Iterator[Sequence[object]] = chain.from_iterable(sheet.values for sheet in chosen)
        if merges := paths and merges_in(archive.open(paths[0])):
            rows = filled_down(rows, merges, options)
        width = 0
        while batch := list(islice(rows, _SHEET_ROWS)):
            text, width = io.StringIO(), width or max(map(len, batch))
            csv.writer(text).writerows(
                (*map(spelled, row), *[None] * (width - len(row))) for row in batch
            )
            yield text.getvalue().encode()
    except (KeyError, ValueError, TypeError, SyntaxError) as error:
        raise JobError(f"the workbook cannot be read ({error}). Save it as CSV.") from None


def _is_notes(rows: Iterable[tuple[object, ...]]) -> bool:
    """A single column, with a sentence in it."""
    cells = [[x for x in row if x is not None] for row in islice(rows, _SHEET_ROWS) if any(row)]
    return all(len(x) == 1 for x in cells) and any(len(str(x[0]).split()) > 2 for x in cells)


def _without_mark(blocks: Iterator[bytes]) -> Iterator[bytes]:
    yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    yield from blocks


def _one_line_end(blocks: Iterable[bytes]) -> Iterator[bytes]:
    after_return = False
    for block in blocks:
        text = block.removeprefix(b"\n") if after_return else block
        after_return = block.endswith(b"\r")
        if b"\r" in text:
            codes = np.frombuffer(text, np.uint8)
            is_lone = (codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))
            if is_lone.any():
                text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            else:  # replacing a single byte is much faster
                text = text.replace(b"\r", b"") + b"\n" * after_return
        yield text


def _line_start(file: BinaryIO, offset: int) -> int:
    """The first place at or after the offset that follows a line feed, or the file's end."""
    if offset == 0:
        return 0
    file.seek(offset - 1)
    while (rest := file.readline(_SCAN_BYTES)) and not rest.endswith(b"\n"):
        pass
    return file.tell()
