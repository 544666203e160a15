"""Folders and archives hold the files that their specifications say."""

import json
import tarfile
import zipfile

import pyarrow as pa
import pytest
from support import public

import harpist
from harpist import UserError
from harpist.io.storage.listing import list_files


def listed(path):
    return [file.path.removeprefix(f"{path}/") for file in list_files([str(path)], [])]


@pytest.mark.parametrize("name", ["branches.zip", "daily-parts"])
def test_no_file_of_the_awkward_cases_is_dropped(name):
    assert harpist.run("moments", public(f"awkward-more/{name}"), in_process=True)["rows"] == 4


def test_a_partition_may_start_with_an_underscore(tmp_path):
    for folder in ("_day=1", "_temporary", ".day=2"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.csv").write_text("x\n1\n")
    for named in (tmp_path, tmp_path / "*/*.csv"):
        [file] = list_files([str(named)], [])
        assert file.partitions == (("_day", "1"),)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp932", ["東京支店/売上表.csv", "大阪支店/予定表_2.csv"]),
        ("cp950", ["台北分店/成功.csv", "台中分店/許可.csv"]),
        ("cp866", ["Отчёты/январь.csv", "Продажи/февраль.csv"]),
        ("cp850", ["München/März.csv", "Köln/Größe.csv"]),
        ("utf-8", ["München/表.csv"]),
    ],
)
@pytest.mark.parametrize("separator", "/\\")
def test_a_zips_names_are_read_in_their_code_page(tmp_path, encoding, names, separator):
    spelled = [name.replace("/", separator).encode(encoding) for name in names]
    spelled.append(names[0].partition("/")[0].encode(encoding) + separator.encode())
    blanks = [bytes([ord("P") + n]) * len(name) for n, name in enumerate(spelled)]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for blank in blanks:
            archive.writestr(blank.decode().lower(), "" if blank is blanks[-1] else "1\n")
    content = (tmp_path / "a.zip").read_bytes()
    for blank, name in zip(blanks, spelled, strict=True):
        content = content.replace(blank.lower(), name)
    (tmp_path / "a.zip").write_bytes(content)
    assert sorted(listed(tmp_path / "a.zip")) == sorted(names)


@pytest.mark.parametrize("suffix", ["csv", "snappy.parquet"])
def test_only_the_files_that_sparks_stream_committed_count(tmp_path, suffix):
    names = [f"at=09%3A00 h/part-00000-{n}.c000.{suffix}" for n in range(4)]
    (tmp_path / "at=09%3A00 h").mkdir()
    for name in names:
        (tmp_path / name).write_text("1\n")
    (log := tmp_path / "_spark_metadata").mkdir()
    for batch, numbers in {"8": [3], "9.compact": [0, 1], "10": [2], ".11.tmp": [3]}.items():
        urls = [
            f"hdfs://old/place/{names[n]}".replace("%", "%25").replace(" ", "%20") for n in numbers
        ]
        entries = [json.dumps({"path": url, "size": 2, "action": "add"}) for url in urls]
        (log / batch).write_text("\n".join(["v1", *entries]))
    assert listed(tmp_path) == names[:3]
    (tmp_path / names[1]).unlink()
    with pytest.raises(UserError, match="lists 1 file that cannot be found"):
        listed(tmp_path)


def test_a_delta_tables_files_carry_the_schema_of_its_log(tmp_path):
    from deltalake import write_deltalake

    write_deltalake(tmp_path, pa.table({"_store": ["07"], "x": [1]}), partition_by="_store")
    later = pa.table({"_store": ["8"], "tags": [["a"]], "y": [0.5]})
    write_deltalake(tmp_path, later, mode="append", schema_mode="merge")
    files = list_files([str(tmp_path)], [])
    assert [file.partitions for file in files] == [(("_store", "07"),), (("_store", "8"),)]
    expected = {"_store": "string", "x": "long", "tags": "array", "y": "double"}
    assert [dict(file.schema) for file in files] == [expected] * 2
    moments = harpist.run("moments", tmp_path, in_process=True)["moments"]
    assert dict(zip(moments["column"], moments["sum"], strict=True)) == {"x": 1, "y": 0.5}


def test_an_archive_that_is_still_being_copied_is_skipped(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    (tmp_path / "b.tar.part").write_bytes(tarfile.TarInfo("b.csv").tobuf())
    assert listed(tmp_path) == ["a.csv"]
