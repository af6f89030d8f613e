"""Random CSV against a model that reads it with one regular expression, and random damage to a file."""

import gzip
import re
from random import Random

import pytest

from models.trials import seeds
from support.file_target import FileTarget

CHUNK_BYTES = 65536
PIECES = ['"', '""', " ", "\t", "a", "bc", "é", "😀", "\\", ",", ";", "|", "\\.", "\x1a."]
LINE_ENDS = ["\n", "\r\n", "\r"]


class NeverClosed(Exception):
    pass


def model(text, delimiter, padded, keep_empty):
    """The rows and rejects of the lines under the header id, name, note."""
    text = re.sub("\r\n?", "\n", text) + "\n"
    spaces = " \t".replace(delimiter, "") if padded else ""
    pad = f"[{spaces}]*" if padded else ""
    field = re.compile(f'{pad}(?:"((?:[^"]|"")*)"(?!"){pad})?([^{delimiter}\n]*)(.)', re.DOTALL)
    rows, rejects, at = [], [], text.index("\n") + 1
    while at < len(text):
        start, values, is_bad, end = at, [], False, delimiter
        while end == delimiter:
            match = field.match(text, at)
            quoted, plain, end = match.groups()
            if quoted is None and plain.startswith('"'):
                raise NeverClosed(text.count("\n", 0, at) + 1)
            if quoted is None:
                values.append(plain.strip(spaces) or None)
            else:
                values.append(quoted.replace('""', '"') or ("" if keep_empty else None))
                is_bad |= plain != ""
            at = match.end()
        whole = text[start:at - 1]
        if is_bad or "\0" in whole or (len(values) != 3 and whole):
            rejects.append((text.count("\n", 0, start) + 1, whole.replace("\0", "\\0")))
        elif whole:
            rows.append((int(values[0]), *values[1:]))
    return rows, rejects


def random_field(random, delimiter):
    text = "".join(random.choices(PIECES, k=random.randrange(4)))
    kind = random.random()
    if kind < 0.4:
        return random.choice(["", "", " "]) + '"' + text.replace('"', '""') + '"'
    if kind < 0.85:
        return text.replace(delimiter, "").lstrip(' \t"')
    return text + ("\0" if kind > 0.99 else "")


def random_file(random, delimiter, padded):
    """Good lines settle the layout, and bring the random ones to the end of a chunk. Each line has its own key."""
    top = (delimiter + " " * padded).join(["id", "name", "note"]) + "\n"
    top += "".join(f"{key}{delimiter}a{delimiter}b\n" for key in range(100))
    top += f"100{delimiter}a{delimiter}" + "x" * (CHUNK_BYTES - len(top) - random.randrange(300))
    lines = [delimiter.join([str(key)] + [random_field(random, delimiter)
                                          for _ in range(random.choices([1, 2, 3], [1, 20, 1])[0])])
             for key in range(101, 141)]
    return top + "".join("".join(random.choices(LINE_ENDS, k=random.choice([1, 1, 2]))) + line for line in lines)


@pytest.mark.parametrize("seed", seeds(2))
def test_splitting_agrees_with_the_model(db, seed):
    random, keep_empty, loaded = Random(seed), seed % 2 == 1, 0
    table = FileTarget(db, keep_empty_strings=keep_empty)
    for _ in range(30):
        delimiter, padded = random.choice(",;|\t"), random.random() < 0.3
        text = random_file(random, delimiter, padded) + random.choice(["", *LINE_ENDS])
        content = gzip.compress(text.encode()) if random.random() < 0.3 else text
        try:
            expected = model(text, delimiter, padded, keep_empty)
        except NeverClosed as line:
            assert f"line {line} of the file: a quote is opened" in table.failure(content)
        else:
            assert table.read(content) == expected
            loaded += 1
    assert loaded > 10


@pytest.mark.parametrize("seed", seeds(1))
def test_damaged_gzip_fails(db, seed):
    random, table = Random(seed), FileTarget(db)
    rows = [(key, str(random.random()), None) for key in range(300)]
    packed = gzip.compress(("id,name,note\n" + "".join(f"{key},{name},\n" for key, name, _ in rows)).encode())
    assert table.read(packed) == (rows, [])
    # Beyond the gzip's header, parts of which nothing checks, and before the last byte of its data.
    for place in random.sample(range(200, len(packed) - 9), 20):
        flipped = packed[:place] + bytes([packed[place] ^ 1 << random.randrange(8)]) + packed[place + 1:]
        assert "of the file" in table.failure(flipped)
        assert "cut short" in table.failure(packed[:place])
