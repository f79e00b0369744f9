import random
import time

import pytest

from postgres_fuzzing import SEEDS, converse, decode_value, parse_commands
from wire import message


def mutated(data, choose):
    data = bytearray(data)
    for _ in range(choose.choice([1, 1, 2, 5])):
        start = choose.randrange(len(data) + 1)
        letter = choose.choice(
            [b"\0", b"\xff", b"\x7f", choose.randbytes(1), bytes([choose.choice(b"'\"(){},;$\\09 ")])]
        )
        data[start : start + choose.choice([1, 1, 1, 1, 0, 4])] = letter
    return bytes(data)


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_damaged_input_gets_a_clear_error(target):
    choose = random.Random(1)
    for seed in SEEDS[target]:
        target(seed)
        for _ in range(150 if target is converse else 2000):
            target(mutated(seed, choose))


@pytest.mark.parametrize(
    "part", [" ", "/*", "/**/", "'", '"', "$a", "$a$", "e'\\", ", ", " read only", "(", "{", "1", ")"]
)
def test_long_repeats_take_little_time(part):
    """A pattern that backtracks would hold the interpreter, and so stop every client."""
    text, started = part * (200_000 // len(part)), time.process_time()
    for start in ("", "begin", "begin read only", "set a", "set timezone = ", "copy (", "declare c cursor", "fetch "):
        parse_commands(f"{start}{text}!".encode())
    for seed in SEEDS[decode_value]:
        decode_value(seed[:1] + f"{{{text}!}}".encode())
    converse(message(b"Q", f"SELECT TO_ {text}!"))
    assert time.process_time() - started < 10
