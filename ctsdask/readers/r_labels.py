"""rdata's parser, with a short cut for long vectors of text.

It makes several objects of each string, so that a matrix's million row names take ten times as long as its values.
The layout is that of R Internals, "Serialization Formats".
"""

import io
import struct
from typing import Any

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RData, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

_LONG = 100
_HAS_CLASS, _HAS_ATTRIBUTES = 1 << 8, 1 << 9
_FLAGS_AND_LENGTH = struct.Struct(">Ii")


def parse(content: bytes) -> RData:
    """Of an ``.rds`` or ``.rda`` file that is not compressed."""
    named = content.startswith(b"RD")
    if not content.startswith(b"X\n", start := 5 * named):  # R's text format
        return parse_data(content, extension=".rda" if named else ".rds")
    return _Parser(content, start + 2).parse_all()


class _Parser(ParserXDR):
    def __init__(self, content: bytes, start: int) -> None:
        super().__init__(memoryview(b""), expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)
        self._body, self.file = content, io.BytesIO(content)  # which, unlike one of a view, is no copy
        self.file.seek(start)

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: int | None = None
    ) -> RObject:
        at = self.file.tell()
        flags, count = _FLAGS_AND_LENGTH.unpack_from(self._body, at) if at + 8 <= len(self._body) else (0, 0)
        if info_int is not None or flags & (_HAS_CLASS | 0xFF) != RObjectType.STR.value or count < _LONG:
            return super().parse_R_object(reference_list, bytecode_rep_list, info_int)
        labels, end = _strings(self._body, at + 8, count)
        self.file.seek(end)
        if flags & _HAS_ATTRIBUTES:  # Such as names, which rdata ignores on text too.
            self.parse_R_object(reference_list, bytecode_rep_list)
        # The converter passes an array of "integers" on as it is.
        return RObject(RObjectInfo(RObjectType.INT, False, False, False, 0, 0), np.array(labels), None)


def _strings(body: bytes, at: int, count: int) -> tuple[list[str | None], int]:
    """With None for NA, and where they end."""
    labels: list[str | None] = []
    unpack, char, latin = _FLAGS_AND_LENGTH.unpack_from, RObjectType.CHAR.value, int(CharFlags.LATIN1) << 12
    for _ in range(count):
        flags, size = unpack(body, at)
        if flags & 0xFF != char or size < -1:
            raise ValueError("a vector of text holds something else")
        start = at + 8
        at = start + size if size > 0 else start
        labels.append(None if size < 0 else body[start:at].decode("latin-1" if flags & latin else "utf-8", "replace"))
    return labels, at
