"""Turns a file's bytes into lines of text, strictly."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from mlattice.errors import MlatticeError

_WESTERN = "Windows-1252"
# Nearly any bytes are valid Windows-1252, so these tell of another encoding.
_NOT_WESTERN = re.compile(
    r"[^\0-\xa0…–—•“”]{4,}"  # a run of accents and signs
    r"|\b[À-ÖØ-öø-ÿ]{2,}\b"  # a word with no plain letter
    r"|[ÂÃ][¡-¿]|â[€‚]"  # UTF-8
)


class Lines:
    """The lines of the file `name`, whose first bytes, `start`, have been taken from `rest`.

    The encoding is `chosen`, or the one that the first bytes mark. If they mark none, it is UTF-8
    unless the first line that is not ASCII rules that out, and then it is Windows-1252.
    """

    def __init__(self, start: bytes, rest: IO[bytes], name: str, chosen: str | None) -> None:
        """Refuse an encoding that Python does not know."""
        self._name = name
        self.encoding = chosen or json.detect_encoding(start)
        self._is_unmarked = not chosen and self.encoding == "utf-8"
        stream = io.BufferedReader(_Rewound(start, rest))
        try:  # Latin-1 keeps a line's bytes as they are
            self._text = io.TextIOWrapper(
                stream, "latin-1" if self._is_unmarked else self.encoding, newline=""
            )
        except LookupError:
            raise MlatticeError(f"{chosen!r} is not an encoding: try utf-8 or cp1252.") from None

    def __iter__(self) -> Iterator[str]:
        """Each line, with its line break. Joined files have a byte-order mark each."""
        number, is_first = 0, True
        try:
            for line in self._text:
                if self._is_unmarked and not line.isascii():
                    data = line.encode("latin-1")
                    if is_first and data.decode(errors="ignore").encode() != data:
                        self.encoding = _WESTERN
                    is_first = False
                    yield self._decoded(data, number + 1).lstrip("\ufeff")
                else:
                    yield line.lstrip("\ufeff")
                number += 1
        except UnicodeDecodeError as error:  # its `object` is the line, or a block of lines
            number += error.object[: error.start].decode(self.encoding, "ignore").count("\n") + 1
            raise self._refusal(number, f"byte {error.object[error.start]:#x}") from None

    def _decoded(self, data: bytes, number: int) -> str:
        line = data.decode(self.encoding)
        if self.encoding == _WESTERN and (garbled := _NOT_WESTERN.search(line)):
            raise self._refusal(number, repr(garbled[0][:20]))
        return line

    def _refusal(self, number: int, sign: str) -> MlatticeError:
        return MlatticeError(
            f"{self._name}, line {number}, is not {self.encoding} text ({sign}). Save the file as "
            "UTF-8, or name its encoding with --encoding, such as cp1252 (Western), cp1251 "
            "(Cyrillic) or gbk (Chinese)."
        )


class _Rewound(io.RawIOBase):
    """A stream with the bytes already taken from it put back, since a pipe cannot seek."""

    def __init__(self, taken: bytes, rest: IO[bytes]) -> None:
        self._taken, self._rest = io.BytesIO(taken), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._taken.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
