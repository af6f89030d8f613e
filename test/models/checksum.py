"""The checksum's encoding written a second time, with random values to try it on."""

import math
import struct
import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random
from typing import Callable, NamedTuple

import xxhash

(NULL, INTEGER, DECIMAL, SPECIAL, FLOAT, TEXT, BINARY, BOOLEAN, DATE, TIME, TIME_WITH_ZONE, TIMESTAMP, INSTANT,
 INTERVAL, MONEY, ARRAY, COMPOSITE, RANGE, MULTIRANGE, JSONB, JSON_ARRAY, JSON_OBJECT, END) = range(23)

EPOCH = datetime(2000, 1, 1)
MICROSECONDS_A_DAY = 86_400_000_000


class Value(NamedTuple):
    sql: str
    encoded: bytes


Draw = Callable[[Random], Value]


def pack(tag: int, layout: str = "", *numbers: float) -> bytes:
    return struct.pack("<B" + layout, tag, *numbers)


def encode_text(text: str) -> bytes:
    return pack(TEXT, "I", len(text.encode())) + text.encode()


def encode_number(number: Decimal) -> bytes:
    """An int64 if it is one; otherwise base-10,000 digits, with none of 0 at either end."""
    numerator, denominator = number.as_integer_ratio()
    if denominator == 1 and -2**63 <= numerator < 2**63:
        return pack(INTEGER, "q", numerator)
    magnitude, exponent = abs(numerator) * 10_000**30 // denominator, -30
    while magnitude % 10_000 == 0:
        magnitude, exponent = magnitude // 10_000, exponent + 1
    limbs: list[int] = []
    while magnitude:
        magnitude, limb = divmod(magnitude, 10_000)
        limbs.insert(0, limb)
    return pack(DECIMAL, f"BhI{len(limbs)}h", number < 0, exponent + len(limbs) - 1, len(limbs), *limbs)


def encode_fields(fields: list[Value]) -> bytes:
    encodings = [field.encoded for field in fields]
    while encodings and encodings[-1] == pack(NULL):
        encodings.pop()
    return b"".join(encodings)


def checksum(fields: list[Value]) -> uuid.UUID:
    return uuid.UUID(bytes=xxhash.xxh3_128_digest(encode_fields(fields)))


def literal(text: object, type_name: str, encoded: bytes) -> Value:
    return Value("'{}'::{}".format(str(text).replace("'", "''"), type_name), encoded)


def some_text(random: Random) -> str:
    return "".join(random.choices("aA |,'\x05é€😀", k=random.choice([0, 1, 1, 2, 5, 300])))


def some_number(random: Random) -> Decimal:
    digits = random.choice([0, 1, 85, 8500, 2**63 - 1, 2**63, 2**63 + 1, random.getrandbits(100)])
    return Decimal(f"{random.choice('+-')}{digits}e{random.choice([0, 0, -1, -3, -4, -70, 4, 17, 300])}")


def integers(type_name: str, bits: int) -> Draw:
    def draw(random: Random) -> Value:
        number = random.choice([0, 1, -2**(bits - 1), random.getrandbits(bits - 1)])
        return literal(number, type_name, pack(INTEGER, "q", number))
    return draw


def numeric(random: Random) -> Value:
    if random.random() < 0.1:
        kind = random.randint(1, 3)
        return literal(["NaN", "Infinity", "-Infinity"][kind - 1], "numeric", pack(SPECIAL, "B", kind))
    number = some_number(random)
    return literal(number, "numeric", encode_number(number))


def floats(type_name: str) -> Draw:
    def draw(random: Random) -> Value:
        number = random.choice([0.0, -0.0, math.nan, math.inf, random.randint(-999, 999) / 64])
        return literal(number, type_name, pack(FLOAT, "d", number or 0.0))
    return draw


def texts(type_name: str) -> Draw:
    def draw(random: Random) -> Value:
        text = some_text(random)
        return literal(text, type_name, encode_text(text.rstrip(" ") if type_name.startswith("char") else text))
    return draw


def binary(random: Random) -> Value:
    data = random.randbytes(random.choice([0, 1, 16]))
    encoded = pack(BINARY, "I", len(data)) + data
    return literal("\\x" + data.hex(), "bytea", encoded)


def identifier(random: Random) -> Value:
    data = random.randbytes(16)
    return literal(data.hex(), "uuid", pack(BINARY, "I", 16) + data)


def boolean(random: Random) -> Value:
    truth = random.random() < 0.5
    return literal(truth, "boolean", pack(BOOLEAN, "B", truth))


def day(random: Random) -> Value:
    days = random.randint(-300_000, 300_000)
    return literal(date(2000, 1, 1) + timedelta(days), "date", pack(DATE, "i", days))


def times(with_zone: bool) -> Draw:
    def draw(random: Random) -> Value:
        microseconds, hours_east = random.randrange(MICROSECONDS_A_DAY), random.randint(-12, 12)
        clock = (EPOCH + timedelta(microseconds=microseconds)).time()
        if with_zone:
            return literal(f"{clock}{hours_east:+03}", "timetz",
                           pack(TIME_WITH_ZONE, "qi", microseconds, -3600 * hours_east))
        return literal(clock, "time", pack(TIME, "q", microseconds))
    return draw


def timestamps(with_zone: bool) -> Draw:
    def draw(random: Random) -> Value:
        microseconds, hours_east = random.randint(-10**16, 10**16), random.randint(-12, 12)
        moment = EPOCH + timedelta(microseconds=microseconds)
        if with_zone:
            return literal(f"{moment + timedelta(hours=hours_east)}{hours_east:+03}", "timestamptz",
                           pack(INSTANT, "q", microseconds))
        return literal(moment, "timestamp", pack(TIMESTAMP, "q", microseconds))
    return draw


def interval(random: Random) -> Value:
    months, days, hours = (random.choice([0, 1, -1, 24, 30]) for _ in range(3))
    return Value(f"make_interval(months => {months}, days => {days}, hours => {hours})",
                 pack(INTERVAL, "iiq", months, days, hours * 3_600_000_000))


def number_range(random: Random) -> Value:
    if random.random() < 0.2:
        return literal("empty", "numrange", pack(RANGE, "B", 1))
    bounds = [random.choice([None, Decimal(sign * random.randint(1, 9999)) / 100]) for sign in (-1, 1)]
    closed = [bound is not None and random.random() < 0.5 for bound in bounds]
    encoded = b"".join(bytes([is_closed]) + (pack(NULL) if bound is None else encode_number(bound))
                       for bound, is_closed in zip(bounds, closed))
    text = "(["[closed[0]] + ",".join(str(bound or "") for bound in bounds) + ")]"[closed[1]]
    return literal(text, "numrange", pack(RANGE, "B", 0) + encoded)


def multirange(random: Random) -> Value:
    part = number_range(random)
    is_empty = part.encoded == pack(RANGE, "B", 1)
    return Value(f"multirange({part.sql})", pack(MULTIRANGE, "i", not is_empty) + (b"" if is_empty else part.encoded))


def json_text(random: Random, depth: int) -> tuple[str, bytes]:
    kind = random.randrange(6 if depth else 4)
    if kind < 4:
        number, word = some_number(random), random.choice(["", "a", "é"])
        return [("null", pack(NULL)), ("true", pack(BOOLEAN, "B", 1)), (str(number), encode_number(number)),
                (f'"{word}"', encode_text(word))][kind]
    members = {key: json_text(random, depth - 1) for key in random.sample(["", "b", "a", "aa"], random.randrange(4))}
    if kind == 4:
        return (f"[{', '.join(text for text, _ in members.values())}]",
                pack(JSON_ARRAY) + b"".join(encoded for _, encoded in members.values()) + pack(END))
    in_stored_order = sorted(members, key=lambda key: (len(key), key))
    return ("{" + ", ".join(f'"{key}": {text}' for key, (text, _) in members.items()) + "}",
            pack(JSON_OBJECT) + b"".join(encode_text(key) + members[key][1] for key in in_stored_order) + pack(END))


def jsonb(random: Random) -> Value:
    text, encoded = json_text(random, depth=3)
    return literal(text, "jsonb", pack(JSONB) + encoded)


SCALARS: list[Draw] = [
    integers("int2", 16), integers("int4", 32), integers("int8", 64), numeric, floats("float4"), floats("float8"),
    texts("text"), texts("varchar"), texts("char(300)"), binary, identifier, boolean, day, times(False), times(True),
    timestamps(False), timestamps(True), interval, number_range, multirange, jsonb]


def or_null(random: Random, value: Value) -> Value:
    """The CASE gives the NULL the value's type."""
    return value if random.random() < 0.8 else Value(f"CASE WHEN false THEN {value.sql} END", pack(NULL))


def array(random: Random) -> Value:
    draw, rows, columns = random.choice(SCALARS), random.randint(0, 2), random.randint(1, 3)
    lines = [[or_null(random, draw(random)) for _ in range(columns)] for _ in range(max(rows, 1))]
    sql = ", ".join(f"ARRAY[{', '.join(element.sql for element in line)}]" for line in lines)
    header = pack(ARRAY, "Biiii", 2, 1, rows, 1, columns) if rows else pack(ARRAY, "Bii", 1, 1, columns)
    return Value(f"ARRAY[{sql}]" if rows else sql,
                 header + b"".join(element.encoded for line in lines for element in line))


def row_sql(fields: list[Value]) -> str:
    return f"ROW({', '.join(field.sql for field in fields)})"


def random_fields(random: Random, depth: int = 3) -> list[Value]:
    def composite(random: Random) -> Value:
        fields = random_fields(random, depth - 1)
        return Value(row_sql(fields), pack(COMPOSITE) + encode_fields(fields) + pack(END))

    draws = SCALARS + [array] * 4 + [composite] * (6 if depth else 0)
    return [or_null(random, random.choice(draws)(random)) for _ in range(random.randrange(5))]
