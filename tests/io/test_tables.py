import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from decopt import DecoptWarning, InputError, read_class
from decopt.io.tables import cells

CLEAN = "model,placebo,10 mg\nplat,0.3,0.07\nélevé,0.1,0.575\n"
INDEXED = ",model,placebo,10 mg\n0,plat,0.3,0.07\n1,élevé,0.1,0.575\n"
REMARKS = 'model,placebo,"why, who",10 mg\nplat,0.3,,0.07\nélevé,0.1,"two\nlines",0.575\n'
NAMES_LAST = "placebo,10 mg,model\n0.3,0.07,plat\n0.1,0.575,élevé\n"
MEANS = [[0.3, 0.07], [0.1, 0.575]]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, suffix=".csv", **options):
        path = tmp_path / f"table{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_class(path, **options)

    return write_and_read


def assert_clean(models):
    assert models.means.tolist() == MEANS
    assert (models.model_names, models.decision_names) == (("plat", "élevé"), ("placebo", "10 mg"))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("model", "").replace(",", "\t"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n \n" + CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("\n", ",,\n"),
        '"model", "placebo", "10 mg"\n"plat", "0.3", "0.07"\n"élevé", 0.1, 0.575',
        "model,placebo,10 mg\nplat,30%,7 %\nélevé,1e1%,57.5%\n",
        "model,placebo,10 mg\nplat,0.3,7%\nélevé,1e-1,57.5%\n",
        "model,placebo,10 mg\nplat,$0.30,$ 0.07\nélevé,+$.1,0.575 $\n",
        "sep=:\n" + CLEAN.replace(",", ":"),
        CLEAN.replace(",", "|"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("model", "model; or; scenario; name"),
        CLEAN.replace(",", ";").replace(".", ",").replace("model", "a, b, c, d"),
        'model,placebo,10 mg\nplat,"0,3","0,07"\nélevé,"0,1","0,575"\n',
        "Doses\n" + CLEAN,
        "Doses, 2026 edition\n\n" + CLEAN,
        "Doses; by; scenario\n" + CLEAN,
        "Doses, by scenario, spring, draft\n" + CLEAN,
        "Doses,,\n,,\n" + CLEAN,
        "# doses, by, scenario\n# seed 7\n" + CLEAN,
        "Report,Doses\nRows,2\nDate,2026-01-05\n" + CLEAN.replace("model", ""),
        "Doses, spring\nby A, B\n" + CLEAN.replace(",", ";").replace(".", ","),
        INDEXED,
        f"```csv\n{CLEAN}```",
        CLEAN.replace("élevé", "# added in May\nélevé") + "\nSource: a trial",
        "model,placebo,10 mg,Notes\nplat,0.3,0.07,2nd batch; redo\nélevé,0.1,0.575\n",
        "model,comment,placebo,10 mg\nplat,,0.3,0.07\nélevé,,0.1,0.575\n",
    ],
)
def test_files_as_people_save_them_give_the_clean_result(read, text):
    assert_clean(read(text))


@pytest.mark.parametrize(
    ("content", "option", "remedy"),
    [
        ("Doses,by,scenario\n" + CLEAN, "--skip-rows", {"skip_rows": 1}),
        (CLEAN.replace(",", ":"), "--separator", {"separator": ":"}),
        (CLEAN.removeprefix("model,"), "no corner cell", {"header": True, "names": True}),
        (NAMES_LAST, "--columns 'model,placebo,10 mg'", {"columns": "model,placebo,10 mg"}),
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    ],
)
def test_a_message_names_the_option_that_settles_it(read, content, option, remedy):
    with pytest.raises(InputError, match=option):
        read(content)
    assert_clean(read(content, **remedy))


def test_numbers_are_names_only_under_an_empty_corner_or_when_told(read):
    models = read(",10,020\n1,0.3,0.07\n2.50,0.1,0.575\n")
    assert (models.model_names, models.decision_names) == (("1", "2.50"), ("10", "020"))
    text = "flat,10,20\n1,0.3,0.07\n2,0.1,0.575\n"
    with pytest.raises(InputError, match=r"--header if .* --no-header"):
        read(text)
    with pytest.raises(InputError, match=r"--names if .* --no-names"):
        read(text, header=True)
    assert read(text, header=True, names=True).means.tolist() == MEANS
    assert read(text, header=False).means.shape == (3, 2)
    assert read(text, header=True, names=False).means.shape == (2, 3)
    assert read("0.3,0.07\n0.1,0.575", header=False, names=False).means.tolist() == MEANS


def test_names_that_look_missing_stay_names(read):
    assert read("model,None,NA\nnull,1,2\nnan,3,4\n").decision_names == ("None", "NA")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("model,a,b\n", "no numbers"),
        ("model,a,b\nx,1,\n", 'model "x", decision "b" is empty'),
        ("model,a,b\nx,1\n", 'model "x", decision "b" is empty'),
        ("model,a,b\nx,1,2\n\ny,1,2,3\n", "ragged.*line 4"),
        ("model,a,b\nx,1,nan\n", 'decision "b" is "nan"'),
        ("model,a,b\nx,1,1e999\n", 'decision "b"'),
        ("model,a,b\nx,1,1_0\n", '"1_0"'),
        ("model,a,b\nx,1,2\nTotal,1,2\n", "totals.*--names"),
        ("model,a,b\nx,1,2\nAverage,1,2\n", "averages.*--names"),
        ("model,a,Mean:\nx,1,1\n", "averages.*--header"),
        ("model,a,b\nx,30%,25\ny,20%,35%\n", 'model "x", decision "b" is "25", among percentages'),
        ("model,a,b\nx,$1,2 €\n", "one currency"),
        ("model,a,b\nx,1,(2.5)\n", "minus sign"),
        ('model,a,b\nx,1,"2\ny,3,4\n', "line 2 opens a quotation"),
        ("model,a,b\nx,1,2\nFrom a trial\n", "note or a heading"),
        ("model,a,Total\nx,1,1\n", "totals.*--header"),
        ("model,a,a\nx,1,2\n", '"a" 2 times'),
        ("model,a,b\nx,1,2\nx,3,4\n", '"x" 2 times'),
        ("model,a,b\nx,1,2\n,3,4\n", "model 2 has an empty cell"),
        ("x,0.5,n/a\ny,1,2\n", "--no-header"),
        ("model,a,b\nx,1,2\x005\n", "NUL"),
        ("model;a;b\nx;0,5;0.5\n", '"0.5", whose marks differ'),
        ("model;a;b\nx;1,250;980\n", '--decimal "," if .* --thousands ","'),
        ("m\ta\nx\t1.250\ny\t2.375\n", "--thousands"),
        ("m,a\nx,30%\ny,0.5\n", "0.5% or as 50%"),
        ("m,a\nx,3%\ny,1\n", "1% or as 100%"),
        ("m,a,b\nx,1,tbd\ny,2,tbd\n", '"tbd"'),
        ("m,a,b\nx,1,2 (0.1)\ny,2,3 (0.2)\n", 'decision "b"'),
    ],
)
def test_bad_tables_name_their_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_workbooks(tmp_path):
    path = tmp_path / "table.xlsx"
    frame = pd.DataFrame(MEANS, index=["plat", "élevé"], columns=["placebo", "10 mg"])
    frame.to_excel(path, startrow=2, startcol=1)
    assert_clean(read_class(path))
    with pd.ExcelWriter(path) as writer:
        (1 - frame).to_excel(writer, sheet_name="old")
        frame.to_excel(writer, sheet_name="new")
    with pytest.raises(InputError, match="--sheet"):
        read_class(path)
    assert_clean(read_class(path, sheet="new"))


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path / "table.xlsx"))
    book.create_sheet("About", 0).append(["The means come from the spring trial."])
    book.save(path)
    assert_clean(read_class(path))


def test_a_line_longer_than_the_longest_field_of_csv(read):
    header = ",".join(f"{at:d>200}" for at in range(1000))
    assert read(f"model,{header}\nx{',1' * 1000}").means.shape == (1, 1000)


def test_arrays_load_without_running_code(tmp_path):
    np.save(path := tmp_path / "table.npy", MEANS)
    assert read_class(path, noise="gaussian", sigma=2).means.tolist() == MEANS
    np.save(path, np.array([[{}]]))
    with pytest.raises(InputError, match="not a valid table"):
        read_class(path)


def test_missing_and_oversized_files_are_refused(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_class(tmp_path / "absent.csv")
    monkeypatch.setattr(cells, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="too large"):
        read(CLEAN)


@pytest.mark.parametrize("suffix", [".csv", ".npy", ".xlsx"])
def test_spoiled_bytes_are_read_or_refused(read, tmp_path, suffix):
    rng, path = np.random.default_rng(0), tmp_path / f"clean{suffix}"
    frame = pd.DataFrame(MEANS)
    {".csv": frame.to_csv, ".xlsx": frame.to_excel}.get(suffix, lambda to: np.save(to, MEANS))(path)
    refused = 0
    for _ in range(150):
        content = bytearray(path.read_bytes())
        for at in rng.integers(len(content), size=rng.integers(1, 5)):
            content[at] = rng.choice([rng.integers(256), *b',;"\n'])
        try:
            assert np.isfinite(read(content[: rng.integers(8 * len(content))], suffix).means).all()
        except InputError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("option", ["header", "names"])
@pytest.mark.parametrize("value", [0, 2, "infer"])
def test_a_row_number_is_not_taken_for_yes_or_no(read, option, value):
    with pytest.raises(InputError, match=f"{option} is {value!r}; give True"):
        read("model,10,20\na,1,2\nb,3,4\n", **{option: value})


def test_several_sigmas_need_gaussian_noise(read):
    with pytest.raises(InputError, match="not gaussian"):
        read(CLEAN, sigma=np.array([1.0, 2.0]))


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_point_that_may_group_thousands_is_not_guessed(read, separator):
    text = "m;a;b\nx;1.250;980\ny;990;1.100\n".replace(";", separator)
    with pytest.raises(InputError, match=r'"1\.250"\. Give --decimal .* --thousands'):
        read(text)
    assert read(text, decimal=".").means.tolist() == [[1.25, 980], [990, 1.1]]
    assert read(text, thousands=".").means.tolist() == [[1250, 980], [990, 1100]]
    assert read(text.replace("980", "0.5")).means.tolist() == [[1.25, 0.5], [990, 1.1]]


@pytest.mark.parametrize(
    ("cell", "thousands"),
    [("1,234,567.5", ","), ("1.234.567,5", "."), ("1'234'567.5", "'"), ("1 234 567.5", " ")],
)
def test_groups_of_digits(read, cell, thousands):
    assert read(f"m;a\nx;{cell}\n").means.item() == 1234567.5
    assert read(f"m;a\nx;{cell}\n", thousands=thousands).means.item() == 1234567.5
    with pytest.raises(InputError, match="the cell at"):
        read(f"m;a\nx;12{thousands}34{thousands}5\n", thousands=thousands)


def test_a_column_of_words_is_left_out_and_named(read):
    with pytest.warns(DecoptWarning, match='"why, who"'):
        assert_clean(read(REMARKS))


@pytest.mark.parametrize(
    ("label", "function"),
    [("Grand Total", "sum"), ("Sum of row", "sum"), ("Overall", "mean"), ("Mittelwert", "mean")],
)
def test_margins_are_left_out(read, label, function):
    frame = pd.DataFrame(MEANS, index=["plat", "élevé"], columns=["placebo", "10 mg"])
    frame[label] = frame.agg(function, axis=1).round(3)
    frame.loc[label] = frame.agg(function).round(3)
    with pytest.warns(DecoptWarning, match=f'summary: "{label}"'):
        assert_clean(read(frame.to_csv()))
    assert read(frame.to_csv(), names=True, header=True).means.shape == (3, 3)


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        ("x,1,8\ny,3,2\nAll,1.5,6.5", "All"),
        ("x,1,8\ny,3,2\nall,4,10", "all"),
        ("Total,4,10\nx,1,8\ny,3,2", "Total"),
        ("Average,2,5\nx,1,8\ny,3,2", "Average"),
        ("x,1,8\ny,3,2\nEast total,4,10\nz,1,1", "East total"),
        ("x,1,8\ny,3,2\nMax,3,8", "Max"),
        ("x,1,8\ny,3,2\nMean,2,5\nSD,1,3", "SD"),
        ("x,1,8\ny,3,2\nmean of both,2,5", "mean of both"),
        ("x,1,8\ny,3,2\nyhteensä,4,10", "yhteensä"),
    ],
)
def test_a_doubtful_summary_is_refused_by_name(read, rows, name):
    with pytest.raises(InputError, match=f'"{name}" looks like totals.*--names'):
        read(f"model,a,b\n{rows}\n")


def test_names_that_only_sound_like_summaries_stay(read):
    text = "model,none,note,all\npoor,1,2,7\naverage,2,3,5\ntotal cure,3,1,9\nmax,2,9,10\n"
    assert read(text).means.shape == (4, 3)


def test_gaussian_noise_needs_its_scale(read):
    with pytest.raises(InputError, match="give --sigma"):
        read(CLEAN, noise="gaussian")


def test_picked_columns_must_be_in_the_header(read):
    with pytest.raises(InputError, match='"20 mg", but the header has "model"'):
        read(CLEAN, columns="model, 20 mg")


@pytest.mark.parametrize("suffix", [".xls", ".ods", ".parquet"])
def test_other_formats_are_named(read, suffix):
    with pytest.raises(InputError, match=f"{suffix} files are not read"):
        read(b"\xd0\xcf", suffix)


def workbook(path, **cells):
    book = openpyxl.Workbook()
    for row in (["model", "placebo", "10 mg"], ["plat", *MEANS[0]], ["élevé", *MEANS[1]]):
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return path


def calculated(path, value):
    """Give each formula a saved value, as a spreadsheet program would."""
    with zipfile.ZipFile(path) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, part in parts.items():
            new.writestr(name, part.replace(b"<v />", b"<v></v>").replace(b"<v></v>", value))
    return path


def test_a_far_blank_cell_costs_nothing(tmp_path):
    path = workbook(tmp_path / "table.xlsm", XFD20000=" ")
    tracemalloc.start()
    assert_clean(read_class(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**7


def test_formulas_need_their_saved_values(tmp_path):
    path = tmp_path / "table.xlsx"
    with pytest.raises(InputError, match="A4 is a formula with no saved value"):
        read_class(workbook(path, A4="=A3&2", B4="=B3", C4="=C3"))
    assert_clean(read_class(calculated(workbook(path, B3="=B2/3"), b"<v>0.1</v>")))
    with pytest.raises(InputError, match="B3 is a formula with the saved value 0"):
        read_class(calculated(workbook(path, B3="=B2/3"), b"<v>0</v>"))
    book = openpyxl.load_workbook(workbook(path, B3="=B2-B2"))
    book.calculation.fullCalcOnLoad = None  # A spreadsheet program asks for no recalculation.
    book.save(path)
    assert read_class(calculated(path, b"<v>0</v>")).means[1, 0] == 0


def test_a_stored_number_has_one_reading_and_typed_text_may_have_two(tmp_path):
    path = tmp_path / "table.xlsx"
    assert read_class(workbook(path, B2=1.234, B3="0,5")).means[:, 0].tolist() == [1.234, 0.5]
    with pytest.raises(InputError, match=r'"1\.200"\. Give --decimal'):
        read_class(workbook(path, B3="1.200"))
    assert read_class(path, thousands=".").means[:, 0].tolist() == [0.3, 1200]


def test_a_workbook_keeps_its_percent_signs_and_zeros(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path / "table.xlsx", A2="007", A3=42))
    sheet = book.active
    sheet["A1"], sheet["A3"].number_format, sheet["B2"].number_format = None, "000", "0.0%"
    book.save(path)
    models = read_class(path)
    assert (models.model_names, models.means.tolist()) == (("007", "042"), MEANS)
    sheet["B3"] = 10
    sheet.insert_rows(1)
    sheet["A1"] = "Doses"
    book.save(path)
    with pytest.raises(InputError, match='"042", decision "placebo" is "10", among percentages'):
        read_class(path)


@pytest.mark.parametrize(
    "text", ["model,a\nx,tbd\ny,1\n", "model,a,b\nx,n/a,n/a\ny,1,2\n", "model,a,b\nx,tbd,tbd\n"]
)
def test_a_bad_cell_in_the_first_row_is_not_blamed_on_a_title(read, text):
    with pytest.raises(InputError, match=r'model "x", decision "a" .* finite number\.$'):
        read(text)
