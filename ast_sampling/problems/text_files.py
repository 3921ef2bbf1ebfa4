"""Reads the text files that users write."""

from pathlib import Path

from ..core.errors import InputError

MAX_FILE_BYTES = 5_000_000


def read_text(file: Path, most_bytes: int = MAX_FILE_BYTES) -> str:
    """The text of a file, in whichever encoding and line ending an editor saved it."""
    from charset_normalizer import from_bytes  # only a problem in a file needs it

    try:
        with file.open("rb") as stream:
            is_too_large = file.stat().st_size > most_bytes  # a pipe does not know its size
            content = b"" if is_too_large else stream.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if is_too_large or len(content) > most_bytes:
        raise InputError(f"the file is larger than the limit of {most_bytes:,} bytes")
    # With no sample to guess a language from, it takes the first of these that fits every byte.
    # Its guesses would read a short "°C" in UTF-8 as Windows-1252.
    text = from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if text is None:
        raise InputError("the file is not text; save it as UTF-8")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")
