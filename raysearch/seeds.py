"""Seeds that are the same in every process."""

import zlib


def seed_of(*parts: object) -> int:
    return zlib.crc32(repr(parts).encode()) & 0x7FFFFFFF
