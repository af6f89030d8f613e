"""How the bytes of a CSV or JSON Lines file become rows, rejects or a failure."""

import gzip
import io
import tarfile
import zipfile

import psycopg
import pytest

from support.file_target import FileTarget

CLEAN = 'id,name,note\n1,Ann,"a, b"\n2,Zoë,"two\nlines"\n3,"5"" nail",\n'
ROWS = [(1, "Ann", "a, b"), (2, "Zoë", "two\nlines"), (3, '5" nail', None)]
BOM = "\ufeff"
JSON_LINES = '{"id": 1, "name": "Ann"}\r\n \n{"id": 2, "name": "Zoë"}'


@pytest.fixture
def table(db):
    return FileTarget(db)


def test_spellings_of_one_file(table):
    body = CLEAN.partition("\n")[2]
    spellings = {
        "clean": CLEAN,
        "byte-order mark": BOM + CLEAN,
        "CR LF": CLEAN.replace("\n", "\r\n"),
        "CR": CLEAN.replace("\n", "\r"),
        "mixed line ends": CLEAN.replace("\n", "\r", 1).replace("\n", "\r\n", 2),
        "no last line end": CLEAN[:-1],
        "blank lines": "\n \n" + CLEAN.replace("\n2", "\n\n \t\n,,\n,\n2") + '"","",""\n\n',
        "Ctrl-Z": CLEAN + "\x1a",
        "Ctrl-Z in the last line": CLEAN[:-1] + "\x1a",
        "end marker": CLEAN + "\\.\r\n",
        "titles": 'People\n"As of, today\n,,\n' + CLEAN,
        "a title that repeats a name": "name,name\n" + CLEAN,
        "99 titles": "title\n" * 99 + CLEAN,
        "a title that is the key": "id\n" + CLEAN,
        "a title that is the key, filled out": "id,,\n" + CLEAN,
        "a title that has the key": "sorted by,id\n" + CLEAN,
        "concatenated": CLEAN.replace("\n3", f'\n{BOM}"id",name,note\n3'),
        "other order": 'Note,ID,name\n"a, b",1,Ann\n"two\nlines",2,Zoë\n,3,5" nail\n',
        "semicolons": 'id;name;note\n1;Ann;a, b\n2;Zoë;"two\nlines"\n3;5" nail;\n',
        "tabs under a title": 'id\nid\tname\tnote\n1\tAnn\ta, b\n2\tZoë\t"two\nlines"\n3\t5" nail\t\n',
        "bars": 'id|name|note\n1|Ann|a, b\n2|Zoë|"two\nlines"\n3|5" nail|\n',
        "declared delimiter": 'sep=:\nid:name:note\n1:Ann:a, b\n2:Zoë:"two\nlines"\n3:5" nail:\n',
        "all quoted": '"id","name","note"\n"1","Ann","a, b"\n"2","Zoë","two\nlines"\n"3","5"" nail",""\n',
        "padded": 'id, name , note\n1, Ann , "a, b" \n 2,\tZoë, "two\nlines"\n3, 5" nail, \n',
        "last separators": 'id,name,note,\n1,Ann,"a, b",\n2,Zoë,"two\nlines",\n3,5" nail,,\n',
        "last separators in the data": 'id,name,note\n1,Ann,"a, b",\n2,Zoë,"two\nlines",\n3,5" nail,,\n',
        "last separator in the header": "id,name,note,\n" + body,
        "empty columns": ',id,,name,note\n,1,,Ann,"a, b"\n,2,,Zoë,"two\nlines"\n,3,,5" nail,\n',
        "a line end in the header": 'id,"na\nme",note\n' + body,
        "gzip": gzip.compress(CLEAN.encode()),
        "gzip members": b"".join(gzip.compress(bytes([byte])) for byte in CLEAN.encode()) + gzip.compress(b""),
    }
    assert {name: table.read(text) for name, text in spellings.items()} == dict.fromkeys(spellings, (ROWS, []))
    assert table.db.notices == []


def test_spaces_and_end_markers_within_the_data_are_kept(table):
    rows, _ = table.read('id,name,note\n1, Ann ," b "\n2,\\.,"\n\\.\n\x1a"\n3,id,name\n')
    assert rows == [(1, " Ann ", " b "), (2, "\\.", "\n\\.\n\x1a"), (3, "id", "name")]


def test_quotes_inside_unquoted_fields_do_not_pair_up(table):
    assert table.read('id,name,note\n1,5" nail,2\n2,6" nail,3\n') == ([(1, '5" nail', "2"), (2, '6" nail', "3")], [])


def test_header_names_every_key_column(db):
    table = FileTarget(db, "shop int, day int, PRIMARY KEY (shop, day)")
    assert table.read("shop,7\nday,shop\n1,7\n") == ([(7, 1)], [])
    assert "names the key (shop, day)" in table.failure("shop,date\n7,1\n")


@pytest.mark.parametrize("encoding, codec", [("UTF-16", "utf-16"), ("utf-16be", "utf-16-be"), ("UTF-32", "utf-32"),
                                             ("WINDOWS-1252", "cp1252"), ("GB18030", "gb18030"), ("utf8", "utf-8")])
def test_encodings(db, encoding, codec):
    long_row = (4, "ë" * 70000, None)
    content = (CLEAN + f"4,{long_row[1]},\n").encode(codec)
    table = FileTarget(db, file_encoding=encoding)
    assert table.read(content) == table.read(gzip.compress(content)) == (ROWS + [long_row], [])


def test_database_of_another_encoding(db):
    db.run(f"CREATE DATABASE {db.name}_latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with db.connect(dbname=f"{db.name}_latin", client_encoding="UTF8") as latin:
        latin.run("CREATE EXTENSION pg_loadguard")
        table = FileTarget(latin)
        assert table.read(f"{BOM}{CLEAN}4,{'ë' * 70000},\n5,\0,\n") == (
            ROWS + [(4, "ë" * 70000, None)], [(7, "5,\\0,")])
        message = table.failure(CLEAN + "4,€,\n")
        assert "line 6 " in message and "LATIN1" in message
    db.run(f"DROP DATABASE {db.name}_latin (FORCE)")


@pytest.mark.parametrize("option, character", [("tab", "\t"), ("\\t", "\t"), (":", ":"), (" ", " ")])
def test_delimiter_option(db, option, character):
    text = "id,name,note\n1,a;b,c\n".replace(",", character)
    assert FileTarget(db, delimiter=option).read(text) == ([(1, "a;b", "c")], [])


def test_file_columns(db):
    table = FileTarget(db, file_columns=["name", "id", "note"])
    assert table.read(BOM + "Ann,1,x\nid,2,\n") == ([(1, "Ann", "x"), (2, "id", None)], [])
    assert table.read("Ann;1;x, y;\nBo;2;;\n") == ([(1, "Ann", "x, y"), (2, "Bo", None)], [])
    assert "delimiter" in table.failure("a;b;c,1,x\n")


def test_keep_empty_strings(db):
    assert FileTarget(db, keep_empty_strings=True).read('id,name,note\n1,"",\n') == ([(1, "", None)], [])


def test_one_column(db):
    table = FileTarget(db, "word text PRIMARY KEY")
    assert table.read('word\na;b\n"c,d"\n\ne,f\n') == ([("a;b",), ("c,d",)], [(5, "e,f")])
    assert table.read("word;\na;\n") == ([("a",)], [])
    assert table.read("word\na\nword\n") == ([("a",)], [])
    assert "line 3 of the file: the column's name was skipped" in db.notices[-1]


def test_unnamed_column_with_values_is_named_by_position(db):
    assert FileTarget(db, "id int PRIMARY KEY, column_1 text").read(",id\nx,1\n") == ([(1, "x")], [])


def test_malformed_records_are_rejected_whole(table):
    bad = ["4,short", "5,a,b,c", "6,Smith, John,", '7,"a"b,c', '8,"stray,x\n9,a,b\n10,"quoted",c', "11,cut"]
    rows, rejects = table.read(CLEAN + "12,a\0b,c\n" + "\n".join(bad))
    assert rows == ROWS
    assert rejects == list(zip([6, 7, 8, 9, 10, 11, 14], ["12,a\\0b,c"] + bad))


def test_value_under_no_name_is_malformed(table):
    assert table.read("id,name,note,\n1,a,b,\n2,Smith, John,b\n") == ([(1, "a", "b")], [(3, "2,Smith, John,b")])


def test_stray_quotes_that_pair_up_are_warned_of(table):
    assert table.read('id,name,note\n1,",a\n2,",b\n') == ([(1, ",a\n2,", "b")], [])
    assert "line 2 of the file: a quoted value runs over lines" in table.db.notices[0]


def archive(kind):
    content = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(content, "w") as workbook:
            workbook.writestr("xl/workbook.xml", CLEAN)
    else:
        with tarfile.open(fileobj=content, mode="w:gz") as tar:
            tar.addfile(tarfile.TarInfo("t.csv"))
    return content.getvalue()


def test_failures_name_their_cause(table):
    packed = gzip.compress(CLEAN.encode())
    many_lines = "id,name,note\r\n" + "1,a,b\r\n" * 20000
    failures = [
        ("", "has no header: it is empty"),
        ("a,b\n1,2\n", "names the key (id)"),
        ("title\n" * 100 + CLEAN, "first 100 lines"),
        (JSON_LINES, "file_format"),
        (CLEAN.encode("utf-16-le").replace(b"\xeb", b"e"), "UTF-16LE"),
        (CLEAN.encode("utf-16"), "UTF-16 byte-order mark"),
        (CLEAN.encode("cp1252"), "line 3 of the file: byte 0xeb does not begin a valid character in file_encoding"),
        (many_lines.encode() + b"2,a,\xc3", "line 20002 of the file: byte 0xc3"),
        ("id,name,name\n1,a,b\n", 'line 1 of the file: the header names column "name" twice'),
        ("id,\tname\n1,\ta\n", "cannot tell whether the delimiter"),
        (CLEAN + "id,note,name\n4,a,b\n", "line 6 of the file: the header is repeated with its columns in another"),
        (CLEAN + '4,"a\nb","c\n5,d,e\n', "line 7 of the file: a quote is opened and never closed"),
        (packed[:-1], "line 6 of the file: the gzip data is cut short"),
        (packed[:-8] + bytes(8), "the gzip data is corrupt"),
        (packed + b"more", "other bytes follow"),
        (gzip.compress(packed), "compressed twice"),
        (archive("zip"), "workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "workbook (xls)"),
        (archive("tar"), "tar archive"),
        ("id" + "".join(f",c{n}" for n in range(1600)), "limit of 1600 columns"),
        ("id" + ",c" * 20000, "limit of 16384 fields"),
        (CLEAN + "4" + "," * 20000, "line 6 of the file: the record has more than the limit of 16384 fields"),
    ]
    messages = [(expected, table.failure(content)) for content, expected in failures]
    assert [pair for pair in messages if pair[0] not in pair[1]] == []


@pytest.mark.parametrize("start, filler, cause", [(b"", b"x", "line 1 of the file: the line is longer"),
                                                  (b'id\n"', b"x" * 63 + b"\n", "line 2 of the file: a quote is not")],
                         ids=["no line end", "open quote"])
def test_endless_record_fails_at_the_limit(table, start, filler, cause):
    megabyte = gzip.compress(filler * (2**20 // len(filler)))
    assert cause in table.failure(gzip.compress(start) + megabyte * 2000)


def test_record_of_64_megabytes(table):
    content = gzip.compress(b'id,name,note\n1,"' + (b"x" * 1021 + b'""\n') * 2**16 + b'",z\n', compresslevel=1)
    assert table.load(content).rows_inserted == 1
    assert table.db.row("SELECT length(name), note FROM t") == (1023 * 2**16, "z")


def test_header_of_1600_columns(db):
    table = FileTarget(db, on_new_column="ignore")
    text = "".join(f"c{n}," for n in range(1598)) + "id,name,\n" + "x," * 1598 + "1,Ann,\n"
    assert table.read(text) == ([(1, "Ann", None)], [])


def test_json_lines_by_name_or_option(table):
    rows = [(1, "Ann", None), (2, "Zoë", None)]
    assert table.read(BOM + JSON_LINES, name="a.jsonl") == (rows, [])
    assert table.read(gzip.compress(JSON_LINES.encode()), name="A.NDJSON.GZ") == (rows, [])
    table.db.register("t", file_format="jsonl")
    assert table.read(JSON_LINES + '\n{"id": 3\0}', name="a.csv") == (rows, [(4, '{"id": 3\\0}')])
    table.db.register("t", file_format="csv")
    assert table.read(CLEAN, name="a.jsonl") == (ROWS, [])


def test_options_are_checked_at_registration(table):
    for option, value in [("file_format", "xlsx"), ("file_encoding", "Klingon"), ("file_encoding", "UTF-8//IGNORE"),
                          ("delimiter", '"'), ("delimiter", ";;"), ("file_columns", ["id", "id"]),
                          ("file_columns", ["id", ""])]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=option):
            table.db.register("t", **{option: value})


@pytest.mark.parametrize("again, status, says", [
    ("SYMBOL,Name,Sector", "succeeded", "skipped as a repeated header"),
    ("Name,Symbol,Sector", "failed", "another order"),
    ("Symbol,Company,Sector", "succeeded", "most of the header's names"),
])
def test_header_is_known_again_in_another_spelling(db, again, status, says):
    db.run("CREATE TABLE listed (symbol text PRIMARY KEY, name text, sector text)")
    db.register("listed")
    (result,) = db.call("load_file", "listed", content=f"symbol,name,sector\nA,a,x\n{again}\nB,b,y\n".encode())
    assert (result.status, says in (result.message or "")) == (status, True)
    assert "skipped" not in says or db.column("SELECT symbol FROM listed ORDER BY 1") == ["A", "B"]
