"""Reading and checking tables. Nothing here is fitted."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import gsrjax as gj
from gsrjax.study import dataset
from gsrjax.study.errors import InputError
from gsrjax.study.formulas import Formula
from gsrjax.study.options import Options

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "id": ["007", "Zoë Müller"] * 30,
        "answer": RANDOM.uniform(-3, 3, 60).round(3),
        "rt": RANDOM.uniform(0.4, 2, 60).round(3),
        "load": [1, 2, 4] * 20,
    }
)
OPTIONS = {"model": "cdm", "response": "answer", "rt": "rt", "participant": "id"}
CLEAN = TABLE.to_csv(index=False)


def load(data, **options):
    return dataset.load(data, Options(**(OPTIONS | options)), [])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.to_csv(index=False, sep=";", decimal=",").encode(),
        TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
        TABLE.to_csv(quoting=1).encode(),
        ("Study 1, session 2, exported, today, by, hand\n\n" + CLEAN).encode(),
        CLEAN.replace("\n", "\n\n,,,\n").encode(),
        CLEAN.replace(",", " , ").encode(),
        CLEAN.replace("answer,rt", "Answer,RT").encode(),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1).encode(),
        TABLE.to_csv(index=False, sep=" ").encode(),
        TABLE.assign(trace="x" * 140_000)[:].to_csv(index=False).encode(),
    ],
    ids=[
        "clean",
        "windows",
        "semicolons",
        "utf-16",
        "quoted",
        "title",
        "gaps",
        "spaces",
        "case",
        "western",
        "trailing",
        "blanks",
        "long cells",
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, content):
    (tmp_path / "trials.csv").write_bytes(content)
    assert not assert_clean(tmp_path / "trials.csv").left_out


def assert_clean(data, **options):
    found = load(data, **options)
    np.testing.assert_array_equal(found.response, TABLE.answer)
    np.testing.assert_array_equal(found.rt, TABLE.rt)
    assert found.participant.tolist() == TABLE.id.tolist()
    return found


def test_parquet_json_and_other_frames_read_alike(tmp_path):
    TABLE.set_index("id").to_parquet(tmp_path / "t.parquet")
    TABLE.to_json(tmp_path / "t.json", orient="records")
    polar = pl.from_pandas(TABLE).with_columns(pl.col("id").cast(pl.Categorical))
    for data in (tmp_path / "t.parquet", tmp_path / "t.json", polar, polar.lazy()):
        assert_clean(data)
    assert_clean(TABLE.set_index("id"))
    assert_clean(TABLE.convert_dtypes())
    long_ids = polar.with_columns(id=pl.Series([2**60 + 1, 2**60 + 2, None] * 20))
    assert set(load(long_ids).participant) == {str(2**60 + 1), str(2**60 + 2)}
    assert len(load(TABLE.assign(load=np.float32(0.1)), where={"load": 0.1}).rt) == 60
    with pytest.raises(InputError, match="pandas or Polars data frame; got Series"):
        load(polar["rt"])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


ROWS = [TABLE.columns.tolist(), *TABLE.to_numpy().tolist()]


def test_a_workbook_names_the_sheet_that_is_read(tmp_path):
    path = tmp_path / "t.xlsx"
    stored_as_text = [[who, f"{answer}".replace(".", ","), f" {rt}"] for who, answer, rt, _ in ROWS]
    rows = [["Study 1"], [], *ROWS[:30], *stored_as_text[30:], ["Mean", 0.1, 0.9]]
    book = workbook(path, notes=[["rt is in seconds"]], old=ROWS[:5], trials=rows)
    with pytest.raises(InputError, match="sheets: old, trials.* 't.xlsx#old'"):
        load(path)
    with pytest.raises(InputError, match="Did you mean 'trials'"):
        load(f"{path}#trails")
    assert len(load(f"{path}#OLD").rt) == 4
    book["old"].sheet_state = "hidden"
    book["trials"].merge_cells("A1:D2")
    book.save(path)
    found = assert_clean(path)
    assert (found.notes, found.row[0]) == (["Read the sheet 'trials'."], 4)
    assert found.left_out == {"a total or a mean stands in place of a trial": 1}


def test_merged_labels_dates_and_formulas_in_a_workbook(tmp_path):
    path, table = tmp_path / "t.xlsx", TABLE.sort_values("id").assign(day=datetime.date(2024, 5, 1))
    table.assign(cue="=B2+1").set_index(["id", "load"]).to_excel(path)  # merges equal labels
    assert load(path, where={"day": "2024-05-01"}).participant.tolist() == table.id.tolist()
    with pytest.raises(InputError, match="'day', row 2, holds '2024-05-01' .* is a date"):
        load(path, rt="day")
    with pytest.raises(InputError, match="'cue' is empty. If it holds formulas"):
        load(path, sources="cue")


def test_a_spreadsheets_errors_are_named(tmp_path):
    path, rows = tmp_path / "t.xlsx", [list(row) for row in ROWS]
    rows[3][2], rows[5][2], rows[7][0] = "#DIV/0!", "#N/A", "#REF!"
    assert workbook(path, trials=rows)["trials"]["C4"].data_type == "e"
    with pytest.raises(InputError, match="'rt', row 4, holds '#DIV/0!', which is a spreadsheet's"):
        load(path)
    found = load(path, missing="#DIV/0!")
    assert found.left_out == {"rt is missing": 2}
    assert any(note.startswith("In id, '#REF!' is a label") for note in found.notes)


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "parquet", "json", "mat"])
def test_a_broken_file_is_refused(tmp_path, suffix):
    (tmp_path / f"t.{suffix}").write_bytes(b"PK\x03\x04\0\0\0\xff broken")
    with pytest.raises(InputError, match="cannot be read as|not a text table"):
        load(tmp_path / f"t.{suffix}")


def test_a_psychopy_export_and_joined_files_read_alike(tmp_path):
    header, *lines = TABLE.assign(rt=[f"[{rt}]" for rt in TABLE.rt]).to_csv().splitlines()
    rows = [header, "0,007,,,", *lines[:9], "1,007,None,[],", "\ufeff" + header, *lines[9:]]
    (tmp_path / "t.csv").write_text(",\n".join(rows) + "\n\nextraInfo\ndate,today\n", "utf-8-sig")
    assert assert_clean(tmp_path / "t.csv").left_out == {
        "the header is repeated": 1,
        "answer is missing": 4,
    }


def test_a_word_or_a_participant_is_not_taken_for_a_summary(tmp_path):
    table = TABLE.assign(id=["Max", "Min"] * 30, word=[*map(str, range(58)), "total", "mean"])
    table.to_csv(tmp_path / "t.csv", index=False)
    assert not load(tmp_path / "t.csv").left_out


def test_a_jspsych_export_must_say_which_rows_are_trials(tmp_path):
    trials = TABLE.assign(trial_type="wheel", hue=0.5)
    screens = pd.DataFrame(
        {"trial_type": ["button", "survey"], "answer": ["0", '{"a":1}'], "rt": 9}
    )
    export = pd.concat([screens, trials]).assign(trial_index=0, time_elapsed=0)
    export.to_csv(tmp_path / "t.csv", index=False, quoting=1, na_rep="null")
    with pytest.raises(InputError, match="button, survey, wheel.* --where trial_type"):
        load(tmp_path / "t.csv")
    assert_clean(tmp_path / "t.csv", where={"trial_type": "wheel"})
    assert assert_clean(tmp_path / "t.csv", target="hue").left_out == {"hue is missing": 2}


def test_labels_that_may_be_gaps_or_slips_are_pointed_out():
    found = load(TABLE.assign(id=["p1", "P1", "None", "Zo\u00eb", "Zoe\u0308\u00a0"] * 12))
    assert len(set(found.participant)) == 4
    assert "'P1' and 'p1'" in found.notes[0]
    assert "--missing id=None" in found.notes[1]


def test_choices_are_matched_however_they_are_spelled():
    table = TABLE.assign(answer=["Left", "['right']", "2.0", "none", "null"] * 12)
    found = load(table, model="race", alternatives=["left", "right", 2, "None"])
    assert found.response.tolist() == [0, 1, 2, 3] * 12
    marks = TABLE.assign(a=["TRUE", "FALSE"] * 30, b=["FALSE", "TRUE"] * 30)
    assert load(marks, model="race", response="a,b").response.tolist() == [0, 1] * 30


def test_a_table_past_the_limit_is_refused_before_it_is_parsed(tmp_path):
    (tmp_path / "t.csv").write_bytes(b'"\n' * 20_000_101)
    with pytest.raises(InputError, match="1 to 20,000,000 will do"):
        load(tmp_path / "t.csv")


def test_rows_left_out_are_counted_with_their_reasons():
    table = TABLE.astype({"answer": object, "rt": object})
    table.loc[[0, 1, 3], "answer"] = ["NA", "None", -999.0]
    table.loc[4, "rt"] = ""
    found = load(table, missing=-999, where={"LOAD": ["1.0", 2]})
    assert found.left_out == {
        "LOAD is not 1.0 or 2": 20,
        "answer is missing": 3,
        "rt is missing": 1,
    }
    assert len(found.rt) == 36


def test_a_marker_of_missing_may_hold_for_one_column():
    table = TABLE.assign(cue=[0, 1.5] * 30, rt=[0, *TABLE.rt[1:]])
    own, every = (load(table, sources="cue", missing=marker) for marker in ("rt=0", 0))
    assert (own.marked, np.isnan(own.sources["cue"]).sum()) == ({"rt": 1}, 0)
    assert every.marked["cue"] == 29


def test_levels_that_look_like_numbers_stay_apart():
    table = TABLE.assign(
        kind=["1.1", "1.10", "none"] * 20, id=[20240101120001.0, 20240101120002.0] * 30
    )
    found = dataset.load(table, Options(**OPTIONS), [Formula("drift ~ C(kind)")])
    assert (found.variables.kind.nunique(), len(set(found.participant)), len(found.rt)) == (
        3,
        2,
        60,
    )
    assert len(load(table, where={"kind": "1.10"}).rt) == 20


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('1,1,1,"\n1,1,1,\n1,1,1,"\n', "Row 2 .* opens a quote"),
        ("1,1,1,\n1,1,0,5,x\n", "Row 3 .* more cells"),
    ],
)
def test_irregular_rows_are_refused(tmp_path, rows, message):
    (tmp_path / "t.csv").write_text("id,answer,rt,notes\n" + rows)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "t.csv")


def test_a_response_outside_the_range_is_refused_by_its_row_in_the_file(tmp_path):
    (tmp_path / "t.csv").write_text("A title\nid,answer,rt\n1,50,1.0\n\n1,101,1.0\n")
    with pytest.raises(InputError, match="'answer', row 5, holds '101', which lies outside"):
        load(tmp_path / "t.csv", model="gsr", range=(0, 100))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"rt": TABLE.rt * 1000}, {}, "'rt' .* milliseconds. Give --rt-unit ms"),
        ({}, {"rt_unit": "ms"}, "too fast for milliseconds"),
        ({"rt": TABLE.rt - 1}, {}, "not a positive time"),
        ({"rt": ["1.234", "812", "640"] * 20}, {"rt_unit": "ms"}, "thousands separator"),
        ({"rt": ["1,234.5", "812", "640"] * 20}, {"rt_unit": "ms"}, "thousands separator"),
        ({"rt": ["slow", *TABLE.rt[1:]]}, {}, "index 0, holds 'slow'"),
        ({"answer": TABLE.answer * 57}, {}, "'answer'.*--period 360"),
        ({"answer": TABLE.rt / 2}, {"model": "gsr", "range": (0, 100)}, "proportions"),
        ({}, {"period": 360}, "looks like radians"),
        ({"aim": TABLE.answer * 57}, {"period": 360, "target": "aim"}, "'answer' lies within 2pi"),
        ({"answer": TABLE.answer * 4}, {}, "over two turns"),
        ({"rt": TABLE.rt * 1000}, {"rt_unit": "ms", "fix": {"ndt": 300}}, "in seconds"),
        ({}, {"where": "load=1"}, "must be a dictionary"),
        ({"answer": TABLE.answer / 2}, {}, "half a circle"),
        ({"lure": -999}, {"sources": "lure"}, "'lure'.*--missing"),
        ({}, {"response": "anwser"}, "Did you mean 'answer'"),
        ({}, {"where": {"load": 3}}, "Its values are: 1, 2, 4"),
        ({}, {"fix": {"treshold": 1}}, "Did you mean 'threshold'"),
        ({}, {"fix": {"ndt": 0.1}, "formulas": "ndt ~ load"}, "one formula or one fixed value"),
        ({}, {"source": "load"}, "Did you mean 'sources'"),
        ({}, {"range": (-4, 4)}, "use --model gsr"),
        ({}, {"model": "gsr", "dim": 3}, "favours some angles"),
        ({}, {"model": "gsr", "dim": 400}, "2 to 16"),
        ({}, {"model": "gsr", "scaling": "stress"}, "--fix width"),
        ({}, {"formulas": "drift ~ lod"}, "Did you mean 'load'"),
        ({}, {"formulas": "drift ~ log(load - 1)"}, "not finite"),
        ({}, {"formulas": "drift ~ C(load)", "where": {"load": 1}}, "load takes 1 different"),
        ({}, {"formulas": "drift ~ (1 | load)"}, "only the participants"),
        ({}, {"formulas": "drift ~ I(load ** 9 ** 9)"}, "up to 10"),
        ({}, {"formulas": "drift"}, "Write a formula"),
    ],
)
def test_mistakes_are_refused_with_their_remedy(changes, options, message):
    with pytest.raises(ValueError, match=message):
        gj.fit(TABLE.assign(**changes), **(OPTIONS | options))


@pytest.mark.parametrize(
    "terms", ["open('{}', 'w')", "I(open('{}', 'w'))", "C(load, levels=np.save('{}', 1))"]
)
def test_a_formula_calls_nothing_but_the_allowed_transforms(tmp_path, terms):
    with pytest.raises(InputError, match="it may call"):
        gj.fit(TABLE, **OPTIONS, formulas=f"drift ~ {terms.format(tmp_path / 'made')}")
    assert not list(tmp_path.iterdir())
