"""No row or word is lost by a guess, and other tools' files and encodings give the right values."""

import gzip
import io
import struct
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
from workers import on_workers, run_here, write

import harpist
from harpist import Corpus, Dense, File, Job, RawTable, UserError
from harpist.io.options import DialectOptions
from harpist.io.sniffing.head import open_as_text
from harpist.io.storage.encoding import whole_text

NAN = np.nan
RUSSIAN = "утром над рекой стоял густой туман\nвечером дети играли в старом саду\n"  # noqa: RUF001


def echo(job: Job, table: Dense):
    return {"values": table, "columns": list(table.columns)}


def words(job: Job, corpus: Corpus):
    rows = corpus.values.toarray()
    return {"texts": [" ".join(sorted(np.repeat(corpus.vocabulary, row))) for row in rows]}


def kinds(job: Job, table: RawTable):
    chosen = table.chosen()
    return {"kinds": {"chosen": chosen, "texts": table.text_columns(chosen)}}


@pytest.fixture
def run(tmp_path):
    def run(plugin, content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return harpist.run(plugin, tmp_path / name, in_process=True, **options)

    return run


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            'a,b\n"$1,200.50",12%\n-$5,7.5 %\n($3),0%\n',
            {},
            {"a": [1200.5, -5, -3], "b": [12, 7.5, 0]},
        ),
        ("a;b\n1.200,50 €;£3\n4,25 €;£4\n", {}, {"a": [1200.5, 4.25], "b": [3, 4]}),
        ("a,b\nTRUE,n.a.\nfalse,2\nTrue,N.A.\n", {}, {"a": [1, 0, 1], "b": [NAN, 2, NAN]}),
        ("t;a\nx;1.234.567\ny;12.500\n", {}, {"a": [1234567, 12500]}),
        ("t;a\nx;1.234\ny;987\n", {"decimal": ","}, {"a": [1234, 987]}),
        ("a,b\n1.250,3\n2.500,4\n", {}, {"a": [1.25, 2.5], "b": [3, 4]}),
        ('a,b\n1.250,x\n2.500,"1,2"\n3.125,y\n', {}, {"a": [1.25, 2.5, 3.125]}),
        (
            "2019,2020,2021\n1800,1750,1990\n2300,5,6\n",
            {},
            {"2019": [1800, 2300], "2020": [1750, 5], "2021": [1990, 6]},
        ),
        ("1901,1975\n1920,1990\n", {}, {"column_1": [1901, 1920], "column_2": [1975, 1990]}),
        ("n,a\nAl,1\nBo,2\nMary Ann Smith,\n", {}, {"a": [1, 2, NAN]}),
        ("n,a\nAl,1\nBo,2\nSource Code Ltd,\n", {}, {"a": [1, 2, NAN]}),
        ("n,a\nAl,1\nBo,2\nSource: a survey,\n", {}, {"a": [1, 2]}),
        ("# made, today\nn,a\n#x,\nBo,2\n# a remark\n", {}, {"a": [NAN, 2]}),
        ('i,n,a\n1,"say \\"hi\\", then",2\n3,"C:\\\\",4\n', {}, {"i": [1, 3], "a": [2, 4]}),
        ('i,n,a\n1,"C:\\",2\n3,"D:\\",4\n', {}, {"i": [1, 3], "a": [2, 4]}),
        ('"a" "b"\n"7" 1 2\n"9" 3 4\n', {}, {"a": [1, 3], "b": [2, 4]}),
        ("a\tb\nFord\t1\t2\nFiat\t3\t4\n", {"header": True}, {"a": [1, 3], "b": [2, 4]}),
        ('"","a"\n"1",5\n"2",6\n', {}, {"a": [5, 6]}),
        (",a\n0,5\n1,6\n", {}, {"a": [5, 6]}),
        (",a\n0,5\n1,6\n", {"columns": ["1"]}, {"column_1": [0, 1]}),
        (",a\n0.5,5\n1.5,6\n", {}, {"column_1": [0.5, 1.5], "a": [5, 6]}),
        ("1,3 1:0.5\n2 2:1.5\n1,2,4 1:1\n", {}, {"column_1": [0.5, 0, 1], "column_2": [0, 1.5, 0]}),
        (
            struct.pack("<II", 0x184D2A50, 2)
            + b"hi"
            + pa.compress(b"a\n1\n", "zstd", asbytes=True),
            {},
            {"a": [1]},
        ),
        ("город,вес\nx,1\n".encode("koi8-r"), {"encoding": "koi8-r"}, {"вес": [1]}),
        (
            "t °C,µg,Zoë,£\n1,2,3,4\n".encode("cp1252"),
            {},
            {"t °C": [1], "µg": [2], "Zoë": [3], "£": [4]},
        ),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_tables_give_their_values(run, text, options, expected):
    result = run(echo, text, **options)
    np.testing.assert_equal(dict(zip(result["columns"], result["values"].T, strict=True)), expected)


@pytest.mark.parametrize(
    ("plugin", "text", "message"),
    [
        (echo, "t;a\nx;1.234\ny;987\n", "1.234, in column 'a'.*--decimal"),
        (echo, "t\ta\nx\t12.500\ny\t987\n", "12.500, in column 'a'.*--decimal"),
        (echo, 'a,b\n1.250,3\n2.500,"1,2"\n3.125,4\n', "'b' holds '1,2'.*'a'.*--decimal"),
        (echo, "2019,2020\n1800,1750\n1900,2100\n", "--header"),
        (echo, "n,a\nAl,1\nBo,2\nMary Ann Smith\n", "line 4.*--skip-footer"),
        (echo, "day\n2024-01-31\n", "only dates in day"),
        (words, "a\tWhat did you think of it?\nb\tit was very good\n", "--header"),
        ("mf", "user,Up,Jaws,Heat\nann,1,,3\nbob,4,5,2\n", "wide table.*--item-column"),
        ("mf", "user,10,20,30\n1,1,2,3\n2,4,5,2\n", "wide table"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_doubt_is_refused_with_its_flag(run, plugin, text, message):
    with pytest.raises(UserError, match=message):
        run(plugin, text, **({"text_column": "2"} if plugin is words else {}))


def test_what_is_skipped_or_changed_is_named(run):
    text = "Prices\nid,day,cost,who\n1,31.01.2024,$5,a\n# checked\n\n2,1 Feb 2024,$6,b\n"
    notes = " ".join(run(echo, text).notes)
    assert "1 line skipped at the top (from 'Prices')" in notes and "$ in cost" in notes
    assert "1 date column: day." in notes and "1 text column: who." in notes
    assert "2 blank or comment lines" in notes and "line 4: '# checked'" in notes


def test_a_model_gets_booleans_as_categories_and_no_index(run):
    assert run(kinds, ",a,b\n0,TRUE,1\n1,FALSE,2\n")["kinds"] == {"chosen": [1, 2], "texts": [1]}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("# about\ntext,k\n#red fox,a\n# odd\nowl,b\n#hen,c\n", {}, ["fox red", "owl", "hen"]),
        ("text\n#red\nowl\n# hen\n", {}, ["red", "owl", "hen"]),
        ("#red fox ran,a\nbig owl flew,a\n", {"text_column": "1"}, ["fox ran red", "big flew owl"]),
        (
            "x\tred fox ran\ny\tbig owl flew\n",
            {"text_column": "2"},
            ["fox ran red", "big flew owl"],
        ),
        ("who\tmessage\ny\tbig owl flew\n", {"text_column": "2"}, ["big flew owl"]),
        (
            "text,n\nowl,1\nhen,2\nRed fox ran far south,\n",
            {},
            ["owl", "hen", "far fox ran red south"],
        ),
        ('id,text\n1,"red\nfox, owl"\n2,hen\n', {}, ["fox owl red", "hen"]),
        (
            "text\nlow <limit opens> valve\nvector<double> <B>big</B>\n",
            {},
            ["limit low opens valve", "big double vector"],
        ),
        ('text\n<doc><p class=x>red</p><y:z k="v"/></doc> list&lt;int&gt;\n', {}, ["int list red"]),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_documents_keep_their_words(run, text, options, expected):
    assert run(words, text, **options)["texts"] == expected


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_late_rows_are_not_lost_or_garbled(job, folder):
    rows = "# about\nk,text\n" + "a,owl\n" * 25_000
    for pack in (bytes, gzip.compress):

        def corpus(tail, pack=pack, **options):
            path = write(job, folder / "t.csv", pack(rows.encode() + tail))
            return run_here(job, "corpus", path, min_documents=1, max_share=1, **options)

        result = corpus("#b,café\n# remark\n".encode("cp1252"))
        assert result["vocabulary"] == ["owl", "café"]
        assert "Windows-1252" in " ".join(result.notes)
        russian = ("a," + RUSSIAN.replace("\n", " ")).encode("cp1251")
        assert "туман" in corpus(russian)["vocabulary"]
        assert "туман" in corpus(russian, encoding="cp1251")["vocabulary"]
        stray = b'a,"red\na,fox\na,hen"\n'
        with pytest.raises(UserError, match=r"line 25,003: .*3 lines.*--quote none"):
            corpus(stray)
        assert corpus(stray, quote="none").metrics["document_count"] == 25_003
        assert corpus(stray, quote="double").metrics["document_count"] == 25_001


def test_every_reader_of_text_finds_the_encoding(run, tmp_path):
    (tmp_path / "stop").write_bytes("туман густой утром".encode("cp1251"))
    result = run(words, RUSSIAN.encode("cp1251"), "t.txt", stop_words=str(tmp_path / "stop"))
    assert result["texts"][0] == "над рекой стоял" and "Windows-1251" in result.notes[0]
    for text, encoding in [
        (RUSSIAN, "koi8-r"),
        (RUSSIAN, "utf-16"),
        (RUSSIAN * 3000, "utf-8-sig"),
        ("x\n" * 70_000 + "Zoë\n", "cp1252"),
    ]:
        (tmp_path / "t").write_bytes(gzip.compress(text.encode(encoding)))
        with open_as_text(File.at(tmp_path / "t"), DialectOptions()) as stream:
            assert stream.read() == text == whole_text(text.encode(encoding))
    with pytest.raises(UserError, match="--encoding must be"):
        DialectOptions(encoding="klingon")


def test_matrix_market_from_scipy_gives_counts_and_ratings(run):
    counts = np.array([[3, 0, 1], [0, 0, 0], [0, 2, 0], [1, 1, 1]], np.uint32)
    scipy.io.mmwrite(stream := io.BytesIO(), scipy.sparse.coo_array(counts))
    assert run("corpus", stream.getvalue(), "m")["counts"].toarray().tolist() == counts.tolist()
    assert run("mf", stream.getvalue(), "m", epochs=1).metrics["ratings"] == 6


def test_ratings_with_a_blank_id_can_be_dropped(run):
    text = 'user,item,rating\na,x,1\n,x,2\nb,"",3\nb,y,4\n'
    result = run("mf", text, epochs=1, bad_values="missing")
    assert result.metrics["ratings"] == 2 and "line 3: column 'user'" in " ".join(result.notes)


@pytest.mark.slow
def test_a_wide_table_of_ones_is_not_csr(run):
    values = run(echo, (",".join(["1"] * 70_000) + "\n") * 10)["values"]
    assert values.shape == (10, 70_000) and values.all()


@pytest.mark.slow
def test_blank_lines_take_bounded_memory(run):
    blanks = gzip.compress(b"\n" * 1_000_000) * 30
    rows = gzip.compress(b"a,b\n1,2\n"), gzip.compress(b"3,4\n")
    run(echo, b"".join(rows))
    tracemalloc.start()
    try:
        assert run(echo, blanks.join(rows))["values"].tolist() == [[1, 2], [3, 4]]
        for plugin in (echo, words):
            with pytest.raises(UserError, match="limit of 500,000"):
                run(plugin, blanks + rows[0], "t")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
