"""rdata's parser, with short cuts for long vectors, and the kinds of object that it lacks.

It makes several objects of each string, so that a matrix's million row names would take ten times as long as its
values. The layout is that of R Internals, "Serialization Formats". This is the only module that uses private parts
of rdata, and tests/test_library_internals.py checks each.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from rdata.parser import (
    DEFAULT_ALTREP_MAP,
    CharFlags,
    RExtraInfo,
    RObject,
    RObjectInfo,
    RObjectType,
    RVersions,
    parse_data,
)
from rdata.parser._parser import format_float_with_scipen, parse_r_object_info
from rdata.parser._xdr import ParserXDR

_HAS_ATTRIBUTES, _HAS_TAG = 1 << 9, 1 << 10
_STRINGS, _PAIRS, _RAW, _WEAK_REFERENCE = 16, 2, 24, 23
_BASE_NAMESPACE, _PACKAGE, _UNBOUND = 250, 248, 252
_BYTECODE, _RECURRING_CALL, _RECURRENCE = 21, 244, 243
_CALLS, _CALLS_WITH_ATTRIBUTES = (2, 6), (239, 240)
_FLAGS_AND_LENGTH = struct.Struct(">Ii")


def parse(content: bytes) -> RObject:
    """The object of an ``.rds`` file, or the pairlist of an ``.rda`` file, that is not compressed."""
    named = content.startswith(b"RD")
    if not content.startswith(b"X\n", start := 5 * named):  # R's text format
        return parse_data(content, extension=".rda" if named else ".rds", altrep_constructor_dict=_COMPACT).object
    return _Parser(content, start + 2).parse_all().object


def pairs(node: RObject | None) -> Iterator[tuple[str, RObject]]:
    """The names and values of a pairlist, such as an object's attributes."""
    while node is not None and node.info.type == RObjectType.LIST:
        value, rest = node.value
        name = "" if node.tag is None else _referent(node.tag).value.value.decode(errors="replace")
        yield name, _referent(value)
        node = rest


def attributes(node: RObject) -> dict[str, RObject]:
    """They include the slots of an S4 object, but for those that are NULL."""
    empty = (RObjectType.NILVALUE, RObjectType.SYM)
    return {name: value for name, value in pairs(node.attributes) if value.info.type not in empty}


def strings(node: RObject | None) -> list[str | None]:
    """With None for NA. Anything but a vector of text has none."""
    if node is None or node.info.type != RObjectType.STR:
        return []
    if not node.value or not isinstance(node.value[0], RObject):
        return node.value
    return [
        None if each.value is None else each.value.decode(_encoding(each.info.gp, "utf-8"), "replace")
        for each in node.value
    ]


def classes(node: RObject) -> list[str]:
    return [str(name) for name in strings(attributes(node).get("class"))]


def parts(node: RObject) -> list[tuple[str, RObject]]:
    """The elements of a list or an environment, by name or else by number."""
    if node.info.type == RObjectType.ENV:
        buckets = [node.value.frame, *(node.value.hash_table.value or [])]
        return sorted((pair for bucket in buckets for pair in pairs(bucket)), key=lambda pair: pair[0])
    if node.info.type != RObjectType.VEC:
        return []
    names = strings(attributes(node).get("names")) or [None] * len(node.value)
    return [
        (name or str(at), _referent(part)) for at, (name, part) in enumerate(zip(names, node.value, strict=True), 1)
    ]


def _referent(node: RObject) -> RObject:
    return node.referenced_object or node


def _encoding(flags: int, native: str) -> str:
    # R takes text that is marked as Latin-1 for Windows-1252.
    return "cp1252" if flags & CharFlags.LATIN1 else "utf-8" if flags & CharFlags.UTF8 else native


def _info(kind: RObjectType) -> RObjectInfo:
    return RObjectInfo(kind, False, False, False, 0, 0)


def _numbers_as_strings(state: RObject) -> tuple[RObjectInfo, list[str | None]]:
    """What ``as.character`` has put off. rdata would lose NA, and write 100000L as 1e+05."""
    numbers, penalty = state.value[0].value, state.value[1].value

    def text(number: float | None) -> str | None:
        if isinstance(number, int):
            return str(number)
        if number is None or np.isnan(number):
            return None
        return format_float_with_scipen(float(f"{number:.15g}"), penalty).decode()

    return _info(RObjectType.STR), list(map(text, numbers.tolist()))


_COMPACT: Any = {
    **DEFAULT_ALTREP_MAP,
    b"deferred_string": _numbers_as_strings,
    b"wrap_list": DEFAULT_ALTREP_MAP[b"wrap_real"],
}


class _Parser(ParserXDR):
    def __init__(self, content: bytes, start: int) -> None:
        super().__init__(memoryview(b""), expand_altrep=True, altrep_constructor_dict=_COMPACT)
        self._body, self.file = content, io.BytesIO(content)  # which, unlike one of a view, is no copy
        self._native = "utf-8"
        self.file.seek(start)

    def parse_extra_info(self, versions: RVersions) -> RExtraInfo:
        extra = super().parse_extra_info(versions)
        if (extra.encoding or "").upper().startswith(("CP125", "ISO-8859-", "ISO8859-")):
            self._native = str(extra.encoding)
        return extra

    def _parse_array_values(self, dtype: Any, length: int) -> np.ndarray:
        if length < 0:
            raise ValueError("a vector has more than 2^31 values")
        values = np.frombuffer(self._body, np.dtype(dtype).newbyteorder(">"), length, self.file.tell())
        self.file.seek(values.nbytes, io.SEEK_CUR)
        return values.astype(dtype)

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: int | None = None
    ) -> RObject:
        references = [] if reference_list is None else reference_list
        kind = self._next_kind() if info_int is None else None
        if kind == _PAIRS:
            return self._pairlist(references, bytecode_rep_list)
        if kind not in (_STRINGS, _RAW, _WEAK_REFERENCE, _PACKAGE, _BASE_NAMESPACE, _UNBOUND):
            return super().parse_R_object(references, bytecode_rep_list, info_int)
        flags = self.parse_int()
        node = RObject(_info(RObjectType(kind) if kind in (_STRINGS, _RAW) else RObjectType.ANY), None, None)
        if kind in (_PACKAGE, _WEAK_REFERENCE):
            references.append(node)
        if kind == _PACKAGE:
            self.parse_int()  # always 0
        if kind in (_STRINGS, _PACKAGE):
            node.value = self._strings(self.parse_int())
        elif kind == _RAW:
            node.value = self._parse_array(np.uint8)
        if flags & _HAS_ATTRIBUTES:
            node.attributes = self.parse_R_object(references, bytecode_rep_list)
        return node

    def _next_kind(self) -> int:
        return self._body[self.file.tell() + 3]

    def _pairlist(self, references: list[RObject], repeated: Any) -> RObject:
        """In a loop: rdata's recursion gives out at a workspace of some hundred objects."""
        nodes = []
        while self._next_kind() == _PAIRS:
            flags = self.parse_int()
            attached = self.parse_R_object(references, repeated) if flags & _HAS_ATTRIBUTES else None
            tag = self.parse_R_object(references, repeated) if flags & _HAS_TAG else None
            nodes.append(RObject(parse_r_object_info(flags), self.parse_R_object(references, repeated), attached, tag))
        rest = self.parse_R_object(references, repeated)
        for node in reversed(nodes):
            node.value, rest = (node.value, rest), node
        return rest

    def _parse_bytecode(self, reference_list: Any, bytecode_rep_list: Any = None) -> Any:
        """Passes over a compiled function, as a workspace often has. rdata loses its place in some."""
        self.parse_int()  # how many of its calls recur
        awaited = [_BYTECODE]  # 0 where the kind is still to be read
        while awaited:
            kind = awaited.pop() or self.parse_int()
            if kind == _RECURRING_CALL:
                _, kind = self.parse_int(), self.parse_int()
            if kind == _RECURRENCE:
                self.parse_int()
                continue
            for _ in range(2 if kind in _CALLS_WITH_ATTRIBUTES else 1):
                self.parse_R_object(reference_list)
            if kind == _BYTECODE:
                awaited += [0] * min(self.parse_int(), len(self._body))  # its constants
            elif kind in _CALLS + _CALLS_WITH_ATTRIBUTES:
                awaited += [0, 0]

    def _strings(self, count: int) -> list[str | None]:
        labels: list[str | None] = []
        body, at, unpack, char = self._body, self.file.tell(), _FLAGS_AND_LENGTH.unpack_from, RObjectType.CHAR.value
        known, encoding = None, ""
        for _ in range(count):
            flags, size = unpack(body, at)
            if flags != known:
                if flags & 0xFF != char:
                    raise ValueError("a vector of text holds something else")
                known, encoding = flags, _encoding(flags >> 12, self._native)
            start = at + 8
            at = start + size if size > 0 else start
            labels.append(None if size < 0 else body[start:at].decode(encoding, "replace"))
        self.file.seek(at)
        return labels
