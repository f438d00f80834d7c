import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abm.errors import InputError
from abm.tables import grids, header, labels, numbers, read_table, write_csv

PLAIN = "id,age,income\n007,31,1234.5\nZoë,45,-0.25\n7,28,12\n"
GERMAN = "id;age;income\n007;31;1.234,5\nZoë;45;-0,25\n7;28;12\n"


def read(content, name="t.csv", **options):
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(content.encode() if isinstance(content, str) else content)
    return read_table(name, **options)


def book(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save("t.xlsx")


def assert_is_the_table(table):
    assert list(table.columns) == ["id", "age", "income"]
    assert labels(table, "id").to_pylist() == ["007", "Zoë", "7"]
    assert numbers(table, "age").tolist() == [31, 45, 28]
    assert numbers(table, "income").tolist() == [1234.5, -0.25, 12]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        GERMAN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\r\n").rstrip(),
        PLAIN.replace(",", "|"),
        PLAIN.replace(",", ", "),
        PLAIN.replace("\n", ",\n") + ",,,\n,,,\n",
        PLAIN.replace("id,age,income", "ID , Age,INCOME"),
        PLAIN.replace("ë", "e\u0308"),
        PLAIN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
        PLAIN.replace("-", "−").replace("12\n", "1.2E+01\n"),
        PLAIN.replace("\n7", "\n\n   \n7"),
        f"```csv\n{PLAIN}```\n",
        "Wave 1, spring\n\n" + PLAIN,
        "# Exported: today\nPerson,,Values\n" + PLAIN,
        "sep=;\n" + GERMAN.replace("1.234", "1\u00a0234"),
        PLAIN.replace("\n007", '\nId,How old?,Income?\n"{""ImportId"":""id""}",{},{}\n007'),
        ",id,age,income\n0,007,31,1234.5\n1,Zoë,45,-0.25\n2,7,28,12\n",
    ],
)
def test_spellings_of_one_table(content):
    assert_is_the_table(read(content))


def test_a_windows_code_page():
    names = ["Müller", "Schäfer", "Größe", "Köhler", "Jürgen Weiß"]
    table = read(("id;x\n" + "".join(f"{name};1,5\n" for name in names)).encode("cp1252"))
    assert table["id"].tolist() == names


@pytest.mark.parametrize("odd", ["R&amp;", "a;b", "a|b", "a\tb"])
def test_a_stray_separator_in_a_single_column_is_text(odd):
    assert read(f"id\n007\n{odd}\np5\n")["id"].tolist() == ["007", odd, "p5"]


def test_an_accent_far_into_a_file():
    assert read("id,x\n" + "abcdefgh,1\n" * 30_000 + "Zoë,2\n")["id"].iloc[-1] == "Zoë"


def test_workbooks_parquet_and_frames():
    rows = [["ID", "Age", "Income"], ["007", 31, 1234.5], ["Zoë", "45", -0.25], [], [7, 28, 12]]
    book(notes=[["Read me"]], data=[["A title"], [], *rows])
    assert_is_the_table(read_table("t.xlsx"))
    assert read_table("t.xlsx").index.tolist() == [4, 5, 7]
    frame = pd.DataFrame([row for row in rows[1:] if row], columns=rows[0])
    assert_is_the_table(read_table(frame))
    read_table(frame).set_index("id").to_parquet("t.parquet")
    assert_is_the_table(read_table("t.parquet"))


def test_two_sheets_of_data_need_a_name():
    book(one=[["x", "y"], [1.234, 2]], two=[["x", "y"], [3, 4]])
    with pytest.raises(InputError, match="several sheets"):
        read_table("t.xlsx")
    assert read_table("t.xlsx#one")["x"].tolist() == [1.234]


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("x,y\n1.234,1\n", 1.234),
        ('x,y\n"1,234",1\n', 1234),
        ("x;y\n1,234;1\n", 1.234),
        ("x;y\n1.234;0,5\n", 1234),
        ("x;y\n1.234;0.5\n", 1.234),
        ("x;y\n1,234;0.5\n", 1234),
        ("x,y\nYes,1\nno,2\n", 1),
    ],
)
def test_the_file_settles_what_a_cell_leaves_open(content, value):
    assert numbers(read(content), "x")[0] == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;y\n1.234;1\n", "row 2, column 'x': '1.234' could be 1.234 or 1234"),
        ('x,y\n1.234,"1,2"\n', "could be"),
        ("Title\n\nx;y\n1,5;1\n\nabout 2;1\n2,5;1\n", "row 6, column 'x': 'about 2' is no number"),
        ("x;y\n1,5;1\n2,5;1\n3.5;1\n", "row 4, column 'x'"),
        ("x,y\n1,1\n,2\n", "row 3, column 'x': there is no value"),
        ("x,y\n1,1\ninf,2\n", "row 3, column 'x': 'inf' is no number"),
        ("x,y\n1,1\n12%,2\n", "'12%' is no number"),
        ("x,y\n1,1\n2,2\n1,5,2\n", "row 4: there are more cells"),
        ("x,y\n" + "1,1\n" * 99 + "1,5,2,5\n", "row 101: there are more cells"),
        ('x,y\n1,1\n2,"a\n3,b\n', "row 3: a quotation mark"),
        ("g,x\na,1\nb,2\nTotal,3\n", "row 4, column 'g': 'Total' looks like a row of totals"),
        ("x,X\n1,2\n", "two columns named 'x'"),
        ("a,b\n1,2\n", "no column 'x'. It has: a, b"),
        ("", "empty"),
        (bytes(range(256)) * 9, "not a table"),
    ],
)
def test_refusals_name_the_place(content, message):
    with pytest.raises(InputError, match=message):
        numbers(read(content), "x")


def test_the_decimal_option_settles_it():
    assert numbers(read("x;y\n1.234;1\n", decimal=","), "x") == [1234]


@pytest.mark.parametrize(
    "cells",
    [[Decimal("1.234"), Decimal("2.500")], [1.234, "NA"], pd.Categorical([1.234, 2.125])],
)
def test_a_cell_that_is_a_number_already_is_not_read_by_the_decimal_mark(cells):
    table = read_table(pd.DataFrame({"x": cells}), decimal=",")
    assert numbers(table, "x", missing=True)[0] == 1.234


def test_other_types_in_a_parquet_file():
    columns = {"id": [Decimal(10**20 + 1), Decimal(7)], "group": pd.Categorical([1.0, 2.0])}
    pd.DataFrame(columns | {"photo": [b"\xff", b"a"]}).to_parquet("t.parquet")
    table = read_table("t.parquet")
    assert table["id"].tolist() == ["100000000000000000001", "7"]
    assert table["group"].tolist() == ["1", "2"]


def test_missing_values_where_allowed():
    values = numbers(read("id,x\na,1\nb,\nc,NA\nd\n"), "x", missing=True)
    np.testing.assert_array_equal(values, [1, np.nan, np.nan, np.nan])


def test_expected_names_find_the_header():
    table = read("My roster\n\nWorker ID\nNA\n007\n", text=["worker_id"], expect=["worker_id"])
    assert table["worker_id"].tolist() == ["NA", "007"]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_a_damaged_file(name):
    with pytest.raises(InputError, match="damaged"):
        read("x,y\n1,2\n", name)


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr(grids, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="at most 1 GB"):
        read(PLAIN)


@given(
    st.lists(
        st.tuples(
            st.text("=+-@'\",;0a\né ", min_size=1).map(str.strip).filter(bool),
            st.floats(allow_nan=False, allow_infinity=False),
        ),
        min_size=1,
    )
)
def test_what_is_written_comes_back_exactly(rows):
    write_csv(pd.DataFrame(rows, columns=["id", "=x"]), "t.csv")
    table = read_table("t.csv")
    assert list(zip(table["id"], numbers(table, "=x"), strict=True)) == rows
    raw = pd.read_csv("t.csv", dtype=str, na_filter=False)
    assert not any(cell[0] in "=+-@" for cell in [*raw["id"], *raw.columns])


def test_the_credit_data(shared):
    table = read_table(shared("credit/taiwan_credit.csv"))
    assert table.shape == (30_000, 25)
    assert numbers(table, "default payment next month").mean() == pytest.approx(0.2212)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("price", ["{},50", "{},50 €", "£{}.50"])
@pytest.mark.parametrize(
    "places",
    [
        "Côte Münster León",
        "North South East",
        "Hélène Besançon Nîmes cœur",
        "Köln Größe Österreich",
        "España Cádiz Muñoz Ávila",
        "Tromsø Århus Malmö Næstved Jyväskylä Ísafjörður",
        "João Conceição Forlì",
        "O’Neil Zoë",
    ],
)
def test_western_labels_and_currency_signs(places, price, encoding):
    rows = [f"{place};{price.format(i)}\r\n" for i, place in enumerate(places.split())]
    table = read("".join(["region;price\r\n", *rows]).encode(encoding))
    assert table["region"].tolist() == places.split()
    assert numbers(table, "price").tolist() == [i + 0.5 for i in range(len(rows))]


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize("names", ["item,price", "país,año", "town,m²", "Größe,coût"])
@pytest.mark.parametrize("price", ["£{}.50", "€{}.50", "{}.50 €"])
def test_western_excel_with_little_but_currency_signs_to_go_by(names, price, rows):
    lines = [names, *(f"a,{price.format(i)}" for i in range(rows))]
    table = read("\r\n".join(lines).encode("cp1252"))
    assert list(table) == list(map(header, names.split(",")))
    assert numbers(table, table.columns[1]).tolist() == [i + 0.5 for i in range(rows)]


@pytest.mark.parametrize(
    ("encoding", "place"),
    [("cp1251", "Москва"), ("cp1253", "Αθήνα"), ("cp932", "東京"), ("gb18030", "北京")],
)
def test_another_script_is_refused_unless_it_is_unicode(encoding, place):
    with pytest.raises(InputError, match=r"row 3, column 'id': .* Save it as CSV UTF-8"):
        read(f"id\nParis\n{place}\n".encode(encoding))
    assert read(f"id\nParis\n{place}\n".encode())["id"].tolist() == ["Paris", place]


@pytest.mark.parametrize("above", ["", "Prices, spring\n\n"])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1,5|2,5|3,5", [1.5, 2.5, 3.5]),
        ("1,5", [1.5]),
        ("1|-2,5|3", [1, -2.5, 3]),
        ("NA|1,5|2,25", [np.nan, 1.5, 2.25]),
        ("1.234,5|2.000,25", [1234.5, 2000.25]),
        ("1,234.5|2,000,000|12", [1234.5, 2e6, 12]),
        ("1 234,5 €|0,50 €", [1234.5, 0.5]),
        ('"1,5"|"2,5"', [1.5, 2.5]),
        ("1.234|2.345", [1.234, 2.345]),
    ],
)
def test_a_file_of_one_column(above, cells, values):
    table = read(above + "price\n" + cells.replace("|", "\n"), expect=["price"] if above else [])
    assert list(table.columns) == ["price"]
    np.testing.assert_array_equal(numbers(table, "price", missing=True), values)


def test_a_decimal_comma_far_into_one_column():
    assert numbers(read("price\n" + "1\n" * 99 + "2,5\n"), "price")[-1] == 2.5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\n1,234\n2,345\n", "row 2, column 'x': '1,234' could be 1234 or 1.234"),
        ('x\n"1,234"\n12\n', "could be"),
        ("x\n1,5\nabout 2,5\n3,5\n", "row 3, column 'x': 'about 2,5' is no number"),
    ],
)
def test_one_column_that_cannot_be_read(content, message):
    with pytest.raises(InputError, match=message):
        numbers(read(content), "x")


@pytest.mark.parametrize("above", ["", "Title\n", "Title\n\n", "Report\n2024\n\n"])
def test_two_columns_of_whole_numbers_stay_two(above):
    assert read(above + "x,y\n1,5\n2,5\n").to_dict("list") == {"x": [1, 2], "y": [5, 5]}


def saved(ids, form):
    """A table with `ids` in the columns `id`, which is read as text, and `key`, which is not."""
    records = [{"id": each, "key": each, "x": 1} for each in ids]
    typed = pa.array(ids, pa.uint64() if ids[0] > 0 else pa.int64())
    frame = pd.DataFrame(records, dtype=object)
    match form:
        case "objects":
            return frame
        case "nullable":
            return frame.assign(id=pd.array(ids), key=pd.array(ids))
        case "categories":
            return frame.astype("category")
        case "t.parquet":
            pq.write_table(pa.table({"id": typed, "key": typed}), form)
        case "t.csv":
            frame.to_csv(form, index=False)
        case "t.json":
            Path(form).write_text(json.dumps(records))
        case "t.jsonl":
            Path(form).write_text("\n".join(map(json.dumps, records)))
        case "t.xlsx":
            book(data=[list(frame), *([each and str(each)] * 2 + [1] for each in ids)])
    return form


@pytest.mark.parametrize("long", [2**53 + 1, -(2**53) - 1, 2**64 - 1])
@pytest.mark.parametrize(
    "form",
    ["objects", "nullable", "categories", "t.parquet", "t.csv", "t.json", "t.jsonl", "t.xlsx"],
)
def test_a_long_id_beside_a_blank_keeps_its_digits(form, long):
    table = read_table(saved([long, None, 7], form))
    assert table["id"].dropna().tolist() == [str(long), "7"]
    assert table["key"].dropna().tolist() == [long, 7]
    np.testing.assert_array_equal(numbers(table, "key", missing=True), [float(long), np.nan, 7])


def test_a_long_id_in_a_parquet_file_s_index():
    frame = saved([2**53 + 1, None], "nullable")
    frame.set_index("id").to_parquet("t.parquet")
    assert read_table("t.parquet")["id"].iloc[0] == "9007199254740993"


def test_digits_too_many_for_any_integer_stay_text():
    table = read(f"key,x\n{10**30 + 1},1e30\n")
    assert (table["key"].iloc[0], table["x"].iloc[0]) == (str(10**30 + 1), 1e30)


def test_an_id_that_a_float_has_rounded_does_not_pass_for_another():
    book(data=[["id"], [2**53 + 1]])
    assert read_table("t.xlsx")["id"].tolist() == ["9.007199254740992e+15"]
    single = pd.DataFrame({"id": np.float32([2**24 + 1, 7])})
    assert read_table(single)["id"].tolist() == ["1.6777216e+07", "7"]


@pytest.mark.parametrize("content", ["x,y\n1,2", "3", '{"x": 1}', '[{"x": 1}, 2]'])
def test_json_that_is_no_table(content):
    with pytest.raises(InputError, match="list of records"):
        read(content, "t.json")


def test_names_as_one_string_or_an_index():
    for names in ("code", pd.Index(["code", "x"])):
        assert read("code,x\n007,1\n", text=names, expect=names)["code"].tolist() == ["007"]
