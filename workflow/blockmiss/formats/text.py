"""Decode bytes to text."""

import codecs

from bs4.dammit import UnicodeDammit

from blockmiss.errors import InputError

# For each encoding that a byte order mark identifies, the codec that writes the mark again.
_CODECS_WITH_BOM = {"utf-8": "utf-8-sig", "utf-16le": "utf-16", "utf-16be": "utf-16"}


def decode_text(content: bytes, encoding: str | None, display_name: str) -> tuple[str, str]:
    """Return the text of `content`, and the codec that encodes it again, byte order mark included.

    The codec is detected if `encoding` is None.
    """
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"{display_name} cannot be decoded with `encoding` {encoding!r} ({error})."
            ) from None
    if not content:  # UnicodeDammit would log a decoding failure
        return "", "utf-8"
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    codec = _CODECS_WITH_BOM.get(
        decoded.detector.sniffed_encoding or "", decoded.original_encoding or "utf-8"
    )
    return decoded.unicode_markup or "", codecs.lookup(codec).name
