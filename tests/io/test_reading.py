"""Files as people save them read the same as a clean one, or are refused with the cause."""

import datetime
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxlasso.core.errors import InputError, TooLargeError
from jaxlasso.io import cells
from jaxlasso.io.dataset import read_dataset
from jaxlasso.io.numbers import readings
from jaxlasso.io.options import FileOptions, Roles

HEADER = ["dose µg", "site", "conc", "y"]
ROWS = [
    [1101, "Zürich", 763.717, -0.9623],
    [20, "Bern", 2679.5, 0.1695],
    [4977, "Genève", -2.25, -0.39],
    [20, "Bern", 1.234, 1.5],
    [350, "Zürich", 0.001, 2.0],
    [12, "Bern", 15.0, 3.25],
]
CLEAN = pd.DataFrame(ROWS, columns=HEADER)


def text(separator=",", number=str, quote=""):
    def cell(value):
        spelt = value if isinstance(value, str) else number(value)
        return f'"{spelt}"' if separator in spelt or quote else spelt

    return "".join(separator.join(map(cell, row)) + "\n" for row in [HEADER, *ROWS])


def read(tmp_path, content, name="lab.csv", target="y", **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_dataset(path, Roles(target), FileOptions(**options))


def assert_clean(data):
    assert list(data.X.columns) == HEADER[:3]
    assert data.X.to_numpy().tolist() == [row[:3] for row in ROWS]
    assert data.y.tolist() == [row[3] for row in ROWS]


def european(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


LINES = text().splitlines(keepends=True)
SAVED = {
    "clean": text(),
    "byte-order mark": text().encode("utf-8-sig"),
    "windows": text().replace("\n", "\r\n").encode("cp1252"),
    "unicode text": text("\t").encode("utf-16"),
    "old mac": text().replace("\n", "\r"),
    "decomposed accents": text().replace("ü", "u\u0308", 1),
    "semicolons": text(";"),
    "bars": text("|"),
    "spaces": text(" "),
    "decimal comma": text(";", lambda v: str(v).replace(".", ",")),
    "quoted decimal comma": text(",", lambda v: str(v).replace(".", ",")),
    "thousands points": text(";", european),
    "thousands commas": text(",", "{:,}".format),
    "thousands spaces": text(";", lambda v: european(v).replace(".", "\u00a0")),
    "accounting": text(",", lambda v: f"({-v})" if v < 0 else f"${v}"),
    "minus sign": text().replace("-", "−"),
    "exponents": text(",", "{:.8E}".format),
    "quoted": text(quote='"'),
    "padded": text().replace(",", " , "),
    "title": "Assay of 3 March, plate 2\n\n" + text(),
    "export details": "Exported,2024-01-01\nRows,6\n" + text(),
    "sep line": "sep=;\n" + text(";"),
    "empty rows": "".join([*LINES[:3], ",,,\n", "\n", *LINES[3:], ",,,\n"]),
    "trailing separator": text().replace("\n", ",\n"),
    "group row": "Input,,,Output\n" + text(),
    "units row": "".join([LINES[0], "µg,,mg/l,mm\n", *LINES[1:]]),
    "total row": text() + "6480,Total,3457.202,5.5672\n",
    "unlabelled total": text() + "6480,,3457.202,5.5672\n",
    "mean and note": text() + "1080,Mean,576.2,0.93\n\nMeasured twice\n",
    "label case": text().replace("Bern", "bern.", 1),
    "row names from R": LINES[0] + "".join(f'"s{i}",{line}' for i, line in enumerate(LINES[1:])),
    "numbered rows from R": LINES[0] + "".join(f'"{907 - 31 * i}",{line}' for i, line in enumerate(LINES[1:])),
    "the same unquoted": LINES[0] + "".join(f"{90007 - 31 * i},{line}" for i, line in enumerate(LINES[1:])),
    "index from pandas": CLEAN.to_csv(),
}


@pytest.mark.parametrize("way", SAVED)
def test_saved_text_reads_as_the_clean_file(tmp_path, way):
    assert_clean(read(tmp_path, SAVED[way]))


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("size", [1, 9, 70])
def test_the_size_of_the_blocks_changes_nothing(tmp_path, monkeypatch, way, size):
    monkeypatch.setattr(cells, "_BLOCK_CELLS", size)
    monkeypatch.setattr(cells, "_BLOCK_CHARACTERS", size)
    test_saved_text_reads_as_the_clean_file(tmp_path, way)


def test_reading_a_wide_file_holds_few_copies_of_it(tmp_path):
    values = np.random.default_rng(0).normal(size=(400, 2000)).round(5)
    pd.DataFrame(values).add_prefix("g").to_csv(path := tmp_path / "wide.csv", index=False)
    program = """
import sys, tracemalloc, charset_normalizer, pyarrow
from jaxlasso.io import cells, dataset, options
cells._BLOCK_CHARACTERS = 2**16  # as small a part of this file as a block is of a large one
tracemalloc.start()
data = dataset.read_dataset(sys.argv[1], options.Roles("g0"))
print(tracemalloc.get_traced_memory()[1], pyarrow.default_memory_pool().max_memory(), data.X.size)
"""
    in_python, in_arrow, size = map(int, subprocess.check_output([sys.executable, "-c", program, path]).split())
    assert size == values[:, 1:].size
    assert in_arrow < 1.6 * path.stat().st_size  # the text once, and four bytes for each cell
    assert in_python < 3.2 * values.nbytes  # the table's numbers, the features', and some flags


def test_the_cell_limit_admits_the_documented_wide_table():
    cells.check_size(Path("wide.csv"), cells=501 * 100_002)


def test_utf_8_with_few_letters_is_not_taken_for_a_code_page(tmp_path):
    values = np.random.default_rng(0).normal(size=24).round(3)
    rows = [f"{1000 + i * i},{value},{['case', 'control'][i % 2]}\n" for i, value in enumerate(values)]
    data = read(tmp_path, "sample_id,conc,y\n" + "".join(rows).replace("-", "−"))
    assert data.X["conc"].tolist() == values.tolist()


def test_options_override_the_reader(tmp_path):
    assert_clean(read(tmp_path, text().encode("mac_roman"), encoding="mac_roman"))
    assert_clean(read(tmp_path, text("~"), separator="~"))
    assert_clean(read(tmp_path, "a,b,c,d\n1,2,3,4\n" + text(), header="3"))
    aligned = "".join("".join(f"{str(v).replace(' ', '_'):>12}" for v in row) + "\n" for row in [HEADER, *ROWS])
    assert read(tmp_path, aligned, separator="space").X["conc"].tolist() == CLEAN["conc"].tolist()
    data = read(tmp_path, "x,y\n-999.0,1\nn.d.,2\n3,4\n5,3\n", missing=["-999", "n.d."])
    assert data.summary.missing == {"x": 2}


def test_random_numbers_keep_every_digit(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 4)) * 10.0 ** rng.integers(-12, 12, (30, 4))
    frame = pd.DataFrame(values, columns=list("abcy"))
    for options in ({}, {"sep": ";", "decimal": ","}, {"sep": "\t", "decimal": ","}):
        data = read(tmp_path, frame.to_csv(index=False, **options))
        np.testing.assert_array_equal(np.column_stack([data.X, data.y]), values)


@pytest.mark.parametrize(
    ("spelt", "point", "comma"),
    [("12,5", None, 12.5), ("1,234", 1234, 1.234), ("1.234,5", None, 1234.5), ("12%", 0.12, 0.12),
     ("5-", -5, -5), ("1'234.5", 1234.5, None), ("１２", 12, 12), ("1,2,3", None, None), ("3-5", None, None),
     ("1.2.2024", None, None), ("(-3)", None, None), ("12 34", None, None), ("10²", None, None)],
)  # fmt: skip
def test_readings(spelt, point, comma):
    np.testing.assert_array_equal(readings(spelt), np.array([point, comma], float))


def test_an_ambiguous_mark_is_asked_about(tmp_path):
    content = "x;y\n1,234;1\n567;2\n2,500;4\n"
    with pytest.raises(InputError, match=r"row 2, column 'x' holds '1,234'.*--decimal"):
        read(tmp_path, content)
    assert read(tmp_path, content, decimal="point").X["x"].tolist() == [1234, 567, 2500]
    assert read(tmp_path, content, decimal="comma").X["x"].tolist() == [1.234, 567, 2.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (LINES[0], "no rows of data"),
        (text().replace("2679.5", "about 3"), "row 3, column 'conc' holds 'about 3'"),
        (text().replace("763.717", "<0.1"), "row 2, column 'conc' holds '<0.1'"),
        (text().replace("2679.5", "inf"), "row 3, column 'conc' holds 'inf'"),
        (text().replace("2679.5", "1e999"), "row 3, column 'conc' holds '1e999'"),
        (text().replace("0.1695", "high"), "row 3, column 'y' holds 'high'"),
        (text().replace("2679.5", "2679,5"), "row 3 has 5 cells where the others have 4"),
        ("x,y\n1,5,3\n2,5,4\n7,25,1\n", "the header has 2 cells and the rows below it 3"),
        ("a,b,y\n1,250.5,0.5,2\n2,007.5,1.5,3\n14,900.1,2.5,1\n", "a comma splits a number"),
        ("7157,672,1956\n" + "0.5,1.25,3.5\n1.5,0.25,2.5\n" * 4, "--header 1 or --header none"),
        (text()[:-8], "row 7 has 3 cells"),
        (text().replace("Bern", '"Bern', 1), "row 3 has 2 cells"),
        ("1.5,oops,2\n2.5,3,1\n3.5,4,7\n", "--header 1 or --header none"),
        ("a,y\nlow,n.d.\nlow,2\nhigh,3\nhigh,1\n", "row 2, column 'y' holds 'n.d.'"),
        ("x,y\n" + "".join(f"{i}.5 mg,{i % 3}\n" for i in range(20)), "holds '0.5 mg'"),
        (bytes(range(256)) * 4, "--encoding"),
    ],
)
def test_bad_text_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.npy", "a.npz"])
def test_damaged_files_are_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read(tmp_path, b"PK\x03\x04 and nothing more", name)


def test_limits_and_absent_files(tmp_path, monkeypatch):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="Cannot read"):
            read_dataset(path, Roles("y"))
    monkeypatch.setattr(cells, "MAX_CELLS", 10)
    with pytest.raises(TooLargeError, match="limit"):
        read(tmp_path, text())


def test_headers_of_numbers_and_no_header(tmp_path):
    values = np.random.default_rng(0).normal(size=(6, 9)).round(3)
    body = "".join(",".join(map(str, row)) + "\n" for row in values)
    waves = [str(1100 + 2 * k) for k in range(9)]
    assert list(read(tmp_path, ",".join(["y", *waves[1:]]) + "\n" + body).X) == waves[1:]
    assert list(read(tmp_path, ",".join(waves) + "\n" + body, target="#1").X) == waves[1:]
    data = read(tmp_path, body, target="1")
    assert data.y.tolist() == values[:, 0].tolist()
    assert data.X.columns[0] == "column_2"


def test_repeated_names(tmp_path):
    body = "1.5,2,3\n2.5,1,5\n0.5,7,1\n"
    assert list(read(tmp_path, "a,a,y\n" + body).X) == ["a (1)", "a (2)"]
    assert list(read(tmp_path, "left,right,\na,a,y\n" + body).X) == ["a (left)", "a (right)"]
    with pytest.raises(InputError, match=r"could be any of 'a \(1\)' \(#1\), 'a \(2\)' \(#2\)"):
        read(tmp_path, "a,a,y\n" + body, target="a")


def test_a_sparse_first_row_and_a_last_level_called_average_are_data(tmp_path):
    data = read(tmp_path, "rating,a,b,y\nGood,,,1\nGood,2.5,3,2\nPoor,1.5,1,3\nGood,2,2,9\nAverage,7,5,4\n")
    assert data.y.tolist() == [1, 2, 3, 9, 4]


def test_a_short_header_above_whole_numbers_is_settled_by_the_decimal_mark(tmp_path):
    content = "x,y\n11,5,3\n27,5,4\n7,25,1\n"
    with pytest.raises(InputError, match=r"as R writes them.*--decimal point"):
        read(tmp_path, content)
    assert read(tmp_path, content, decimal="point").X.to_dict("list") == {"x": [5, 5, 25]}


def plate(*more, name="S{:02}".format):
    """A header, 48 samples in rows 2 to 49, and then the given lines."""
    values = np.random.default_rng(0).normal(size=(48, 3)).round(3)
    samples = [",".join([name(i + 1), *map(str, row)]) for i, row in enumerate(values)]
    return "\n".join(["sample,a,b,y", *samples, *more, ""])


@pytest.mark.parametrize("name", ["S{:02}".format, str], ids=["named", "numbered"])
@pytest.mark.parametrize(
    "footer",
    [
        [",,,", "LOD,0.1,0.2,0.3", "Missing Data freq.,0%,4%,0%"],
        ["", "LOD,0.1,0.2,0.3", "Missing Data freq.,0%,4%,0%"],
        ["LLOQ,0.1,0.2,0.3"],
        ["Mean,0.1,0.2,0.3", "SD,1,1.1,0.9", "n,48,48,48"],
    ],
)
def test_limits_and_summaries_below_the_samples_are_skipped(tmp_path, footer, name):
    assert read(tmp_path, plate(*footer, name=name)).X.index.tolist() == list(range(2, 50))


@pytest.mark.parametrize(
    ("more", "without", "whole"),
    [
        ([",,,", "Blank well,0.1,0.2,0.3", "Spike,1,2,3"], "2-49", "2-52"),
        ([",,,", ",0.1,0.2,0.3"], "2-49", "2-51"),
        (["SD,1,1.1,0.9"], "2-49", "2-50"),
        (["Mean,0.1,0.2,0.3", "S49,1,2,3.5"], "2-49,51", "2-51"),
    ],
)
def test_rows_that_may_be_no_samples_are_asked_about(tmp_path, more, without, whole):
    with pytest.raises(InputError, match=f"may be no sample.*--rows {without}, or --rows {whole} for all"):
        read(tmp_path, plate(*more))
    assert len(read(tmp_path, plate(*more), rows=without).y) == 48 + ("," in without)
    assert len(read(tmp_path, plate(*more), rows=whole).y) == 48 + sum(line != ",,," for line in more)


def test_samples_below_an_empty_row_are_samples(tmp_path):
    assert len(read(tmp_path, plate(",,,", "S49,1,2,3", "S100,2,1,0.5")).y) == 50


def test_subtotals_are_asked_about_and_a_level_called_total_is_not(tmp_path):
    rows = "".join(f"{kind},{i}.5,{i * i % 7}\n" for i, kind in enumerate(["Total", "Partial"] * 6))
    assert len(read(tmp_path, "knee,x,y\n" + rows).y) == 12
    with pytest.raises(InputError, match="row 14 starts with 'Partial Total'"):
        read(tmp_path, "knee,x,y\n" + rows + "Partial Total,40.5,9\n" + rows)


@pytest.mark.parametrize(("rows", "message"), [("two", "takes row numbers"), ("2-9,60-", "60- names no row")])
def test_bad_rows_are_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, plate(), rows=rows)


def workbook(path, rows, stored=None):
    """A workbook as a program writes it, or with `stored` as every formula's type and value."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    if stored is not None:
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name).decode() for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, xml in members.items():
                computed = rf' t="{stored[0]}">\1<v>{stored[1]}</v>'
                archive.writestr(name, re.sub(r">(<f>[^<]*</f>)<v ?(/>|></v>)", computed, xml))
    return path


@pytest.mark.parametrize("count", [1, 6])
def test_formulas_without_a_stored_value_are_refused(tmp_path, count):
    rows = [HEADER, *([a, b, "=1+1.5" if i < count else c, y] for i, (a, b, c, y) in enumerate(ROWS))]
    for stored in (None, ("n", 0)):
        with pytest.raises(InputError, match="cell C2 holds a formula with no stored value"):
            read_dataset(workbook(tmp_path / "lab.xlsx", rows, stored), Roles("y"))
    assert read_dataset(workbook(tmp_path / "lab.xlsx", rows, ("n", 2.5)), Roles("y")).X["conc"].iloc[0] == 2.5
    assert read_dataset(workbook(tmp_path / "lab.xlsx", rows, ("str", "")), Roles("y")).y.size == 6


def test_formulas_in_a_row_of_totals_need_no_value(tmp_path):
    rows = [HEADER, *ROWS, ["=SUM(A2:A7)", "Total", "=SUM(C2:C7)", "=SUM(D2:D7)"]]
    assert_clean(read_dataset(workbook(tmp_path / "lab.xlsx", rows), Roles("y")))


def test_durations_are_days(tmp_path):
    hours = [6, 36, 12, 6, 90, 36]
    frame = CLEAN.assign(stay=[datetime.timedelta(hours=h) for h in hours])
    frame.to_parquet(tmp_path / "lab.parquet")
    workbook(tmp_path / "lab.xlsx", [list(frame), *frame.to_numpy().tolist()])
    for name in ("lab.xlsx", "lab.parquet"):
        assert read_dataset(tmp_path / name, Roles("y")).X["stay"].tolist() == [h / 24 for h in hours]


def test_a_cell_merged_downwards_in_an_open_document(tmp_path):
    def cell(value, more=""):
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        return f'<table:table-cell office:value-type="{kind}" {more}><text:p>{value}</text:p></table:table-cell>'

    spans, covered = 'table:number-rows-spanned="2"', "<table:covered-table-cell/>"
    rows = [
        cell("x") + cell("cage") + cell("y"),
        *(cell(1.5) + cell("A", spans) + cell(1), cell(2.5) + covered + cell(3)),
        *(cell(0.5) + cell("B", spans) + cell(2), cell(3.5) + covered + cell(2)),
    ]
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "lab.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="Data">'
            f"{body}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert read_dataset(tmp_path / "lab.ods", Roles("y", groups="cage")).groups.tolist() == list("AABB")


def test_workbook_with_a_cover_sheet_a_title_and_numbers_as_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["Plate 2"], [], *([None, *row] for row in [HEADER, *ROWS])]:
        sheet.append(row)
    sheet["D5"] = "2679,5"  # must not turn the stored 1.234 into 1234
    book.save(tmp_path / "lab.XLSX")
    for options in (FileOptions(), FileOptions(sheet="data"), FileOptions(sheet="2")):
        data = read_dataset(tmp_path / "lab.XLSX", Roles(" Y "), options)
        assert_clean(data)
        assert data.X.index[0] == 4
    with pytest.raises(InputError, match="Its sheets are: Sheet, Data"):
        read_dataset(tmp_path / "lab.XLSX", Roles("y"), FileOptions(sheet="Results"))


def test_a_cell_merged_downwards_belongs_to_each_row(tmp_path):
    book = openpyxl.Workbook()
    for row in [["cage", "x", "y"], ["A", 1.5, 1], [None, 2.5, 3], ["B", 0.5, 2], [None, 3.5, 2]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active.merge_cells("A4:A5")
    book.save(tmp_path / "lab.xlsx")
    assert read_dataset(tmp_path / "lab.xlsx", Roles("y", groups="cage")).groups.tolist() == list("AABB")


def test_parquet_and_numpy(tmp_path):
    CLEAN.astype({"site": "category", "dose µg": "Int64"}).to_parquet(tmp_path / "lab.parquet")
    assert_clean(read_dataset(tmp_path / "lab.parquet", Roles("y")))
    values = np.random.default_rng(0).normal(size=(6, 3))
    np.save(tmp_path / "a.npy", values)
    np.savez(tmp_path / "a.npz", X=values[:, :2], y=values[:, 2])
    for name, target in (("a.npy", "3"), ("a.npz", "y")):
        data = read_dataset(tmp_path / name, Roles(target))
        np.testing.assert_array_equal(np.column_stack([data.X, data.y]), values)
    np.save(tmp_path / "objects.npy", CLEAN.to_numpy())
    with pytest.raises(InputError, match="Python objects"):
        read_dataset(tmp_path / "objects.npy", Roles("1"))
