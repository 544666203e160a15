"""Totals, mixed units and encodings give the right numbers or a refusal, wherever they show."""

import gzip

import numpy as np
import pytest
from workers import on_workers, run_here, write

import harpist
from harpist import Dense, Job, UserError
from harpist.io.parsing.numbers import Notation
from harpist.io.sniffing.totals import is_total

QUARTERS = "quarter,units,income\nQ1,10,105.5\nQ2,20,210\nQ3,30,290\nQ4,40,394.5\n"
TOWNS = "town,people\nAyr,1234\nRye,5678\nEly,910\n"


def stored(content):
    return gzip.compress(content, compresslevel=0)


def echo(job: Job, table: Dense):
    return {"values": table}


@pytest.fixture
def read(tmp_path):
    def read(*contents, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return harpist.run(echo, paths, in_process=True, **options)

    return read


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (QUARTERS + "Total,100,1000\n", 4),
        (QUARTERS + "Samtals,100,1000", 4),
        (QUARTERS + ",100,\n", 4),
        (QUARTERS + "Iomlán,100,250\n", 4),  # A sum and a mean.
        (QUARTERS + ',,\n\n"All\nyear",100,1000\n,,\nSource: the shop\n', 4),
        (TOWNS + "Cyfanswm,7822\n", 3),
        ("year;cost\r\n2023;1,00 €\r\n2024;2,00 €\r\n合計;3,00 €\r\n", 2),
        ("a,share\nx,33.3%\ny,33.3%\nz,33.3%\nGesamt,100.0%\n", 3),
        ("12.5,7\n30.25,19\n8,4\n50.75,30\n", 3),
        ("who,gain\na,500\nb,-480\nc,3\nTotal,23\n", 3),
    ],
)
def test_a_row_that_sums_the_others_is_left_out(read, text, rows):
    for pack in (bytes, stored):
        result = read(pack(text.encode()))
        assert len(result["values"]) == rows and "as the total" in " ".join(result.notes)


@pytest.mark.parametrize(
    "text",
    [
        "x\n1\n2\n3\n",
        "x\n1\n2\n3\n4\n10\n",
        "k,x,y,z\na,1,10,0.5\nb,2,20,1\nc,3,30,1.5\n",
        "k,x,y\na,0,0\nb,0,0\nc,0,0\n",
        "k,x\na,0\nb,1234.5\nc,1234.5\n",
        "size\n" + "".join(f"{2**n}\n" for n in range(20)),
        "firm,x\nShell,50\nBP,70\nTotal Energies,60\n",
        "loss,x\npart,1\ntotal,5\ntotal,7\npart,2\ntotal,9\n",
    ],
)
def test_an_ordinary_last_row_stays(read, text):
    assert len(read(text)["values"]) == text.count("\n") - 1


def test_random_tables_seldom_seem_to_end_in_totals():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(2000):
        values = random.integers(random.choice([-20, 0]), 21, random.integers((3, 1), (9, 8)))
        *near, last = values.astype(str).tolist()
        alarms += is_total(last, near, lambda c, v=values: [1.0 * v[:-1, c]], Notation())
    assert alarms <= 1


@pytest.mark.parametrize("label", ["Total", "Grand total:", "Итого", "Total sales"])
def test_a_row_that_is_only_labelled_as_a_total_needs_the_flag(read, label):
    text = TOWNS + f"{label},9000\n"
    with pytest.raises(UserError, match=f"0.csv: .*'{label}'.*--skip-footer 1 .*--skip-footer 0"):
        read(text)
    assert [len(read(text, skip_footer=lines)["values"]) for lines in (0, 1)] == [4, 3]
    with pytest.raises(UserError, match=r"--skip-footer 2 .*--skip-footer 1"):
        read(gzip.compress(f"{text}\nSource: the census\n".encode()))


def test_a_row_that_is_nearly_one_above_it_is_no_total(read):
    assert len(read("id,name,age\n71534,Al,21\n71535,Bo,66\n")["values"]) == 2
    assert len(read("name,debt\nAl,90000\nBo,1\nCy,90002\n")["values"]) == 3


def test_a_true_sum_can_be_kept_as_data(read):
    assert len(read(QUARTERS + "Total,100,1000\n", skip_footer=0)["values"]) == 5


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (["a,x\n1,0.5\n2,50%\n"], "line 3: column 'x' holds '50%', and so mixes per cents"),
        (["a,x\n1,50%\n2,0.5\n"], "line 3: column 'x' holds '0.5', and so mixes per cents"),
        (["a,x\n1,5\n2,$5\n5,€4\n"], r"line 4: .* mixes currencies, \$ and €"),
        (["a,x\n1,$5\n", "a,x\n1,£5\n"], r"1.csv, line 2: .*\$ and £"),
        (["a,x\n" + "1,5%\n" * 6, "a,x\n1,0.5\n"], "1.csv, line 2: .*per cents"),
    ],
)
def test_mixed_units_are_refused_unless_the_column_is_left_out(read, contents, message):
    with pytest.raises(UserError, match=message):
        read(*contents)
    assert read(*contents, exclude=["x"])["values"].shape[1] == 1


def test_a_zero_or_a_sign_in_some_rows_is_no_mixture(read):
    assert read("x,y\n5%,$1\n0,7\n9%,$2\n")["values"].tolist() == [[5, 1], [0, 7], [9, 2]]


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_totals_and_units_are_found_far_down_a_file(job, folder):
    values = np.random.default_rng(0).integers((1, -999), 999, (20_000, 2))
    rows = "who,x,y\n" + "".join(f"p{n},{x},{y}\n" for n, (x, y) in enumerate(values.tolist()))
    plain, blank = "1,7\n" * 40_000, "1,\n" * 50_000
    for pack in (bytes, stored):

        def moments(text, pack=pack):
            path = write(job, folder / "t.csv", pack(text.encode()))
            return run_here(job, "moments", path, columns=["x", "y"])["moments"]

        found = moments(rows + "p0,{},{}\n".format(*values.sum(axis=0)))
        assert found["sum"].tolist() == values.sum(axis=0).tolist()
        assert moments(f"x,y\n{plain}1,$5\n{plain}1,$5\n")["count"].tolist() == [80_002] * 2
        for text, line in [
            (f"{plain}1,5%\n", "40,002"),
            (f"1,5%\n{blank}1,5\n", "50,003"),
            (f"{plain}1,$5\n{plain}1,€5\n", "80,003"),
            (f"{blank}1,5%\n{blank}{plain}", "100,003"),
        ]:
            with pytest.raises(UserError, match=f"line {line}: .*column 'y' .* mixes"):
                moments("x,y\n" + text)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("café", "cp1252"),
        ("muñoz", "cp1252"),
        ("москва", "cp1251"),
        ("większość urzędników pracuje także późno", "cp1250"),
    ],
)
@pytest.mark.parametrize("above", [0, 40_000])
def test_a_first_accent_reads_wherever_it_is(tmp_path, word, encoding, above):
    (path := tmp_path / "t.txt").write_bytes(("owl\n" * above + word).encode(encoding))
    result = harpist.run(
        "corpus", path, in_process=True, min_documents=1, max_share=1, stop_words="none"
    )
    assert {*result["vocabulary"]} - {"owl"} == {*word.split()}
    assert "a guess; see --encoding" in " ".join(result.notes)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_long_file_with_accents_at_both_ends_keeps_its_rows(read, encoding):
    text = (
        "Übersicht für März\nStück,Größe\n" + "1,€2\n" * 30_000 + "Gesamt,€60000\n\nGeprüft: Zoë\n"
    )
    result = read(text.encode(encoding))
    assert result["values"].sum(axis=0).tolist() == [30_000, 60_000]
    assert "'Geprüft: Zoë'" in " ".join(result.notes)


def test_a_late_pound_sign_in_windows_1252_is_a_sign(read):
    text = "a,x\n" + "1,2\n" * 40_000 + "1,£5\n\nQuelle: Universität Köln\n"
    assert read(text.encode("cp1252"))["values"][-1].tolist() == [1, 5]


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_bytes_that_are_no_text_are_an_error_with_their_line(job, folder):
    rows = b"1,owl\r\n" * 25_000
    for content, line, options in [
        ("1,café\n1,thé\n".encode() + b"1,caf\xe9\n", "4", {}),
        ("1,café\n".encode() + rows + b"1,caf\xe9\n", "25,003", {}),
        (rows + "1,café\n".encode() + rows * 3 + b"1,caf\xe9\n", "100,003", {}),
        (b"1,caf\xe9\n" + rows + b"1,\x81\n", "25,003", {}),
        (rows + b"1,caf\xe9\n", "25,002", {"encoding": "utf-8"}),
    ]:
        for pack in (bytes, stored):
            path = write(job, folder / "t.csv", pack(b"n,text\n" + content))
            with pytest.raises(UserError, match=f"t.csv, line {line}: the byte 0x.*--encoding"):
                run_here(job, "corpus", path, **options)
