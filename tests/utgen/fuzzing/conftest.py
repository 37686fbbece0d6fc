"""Seeded damage to a file's bytes. FUZZ_ROUNDS sets how many times each file is tried."""

import os
import random
import re
import warnings

import pytest

import utgen

VALUES = [
    "0",
    "-1",
    "1e200",
    "1e-300",
    "nan",
    "99999999999999999999",
    '""',
    '"../x"',
    r'"\u0000"',
    "[]",
    "{}",
]
VALUES += ["true", "null", "[[1]]", "2.5", "3", "[" * 2000]
VALUE = re.compile(rb'"[^"\n]*"|-?\d[\d.e-]*|true|false|null')


def _spoiled(data, generator):
    """Most of the changes keep the syntax, so that they reach what lies behind the parser."""
    at, values = generator.randrange(len(data)), list(VALUE.finditer(data))
    lines = data.splitlines(keepends=True)
    match generator.randrange(8):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + generator.randbytes(1) + data[at + 1 :]
        case 2:
            return b"".join(line for line in lines if generator.random() > 1 / len(lines))
        case 3 | 4 | 5 | 6 if values:
            value = generator.choice(values)
            return data[: value.start()] + generator.choice(VALUES).encode() + data[value.end() :]
    return (
        data[:at] + generator.choice([b"\t", b'"', b"\0", b"\r", b",", b"\xef\xbb\xbf", b"\n#"]) + data[at:]
    )


@pytest.fixture(scope="session")
def spoiled():
    return _spoiled


@pytest.fixture(scope="session")
def seeds():
    return range(int(os.environ.get("FUZZ_ROUNDS", 40)))


@pytest.fixture(scope="session")
def fuzz(seeds):
    """`fuzz(file, read)` requires a result or a message from `read`, and a message at least once."""

    def run(file, read, spoil=_spoiled):
        whole, refusals = file.read_bytes(), 0
        for seed in seeds:
            file.write_bytes(data := spoil(whole, random.Random(seed)))
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    read()
            except utgen.InputError as error:
                refusals += 1
                assert len(str(error)) > 20
            except Exception as error:
                error.add_note(f"seed {seed}: {data[:2000]!r}")
                raise
        assert refusals

    return run
