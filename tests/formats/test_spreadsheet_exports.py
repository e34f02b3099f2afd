"""Dictionaries and tables as spreadsheet programs write them."""

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import blockmiss as bm
from blockmiss.data.dictionary import Entry, read_dictionary


def read_dictionary_text(text, directory):
    (directory / "dictionary.csv").write_text(text)
    return read_dictionary(directory / "dictionary.csv")


@pytest.mark.parametrize(
    "text",
    [
        "variable,type\nage,ordinal\n",
        "Codebook of wave 2\n\nvariable,type\nage,ordinal\n",
        "Codebook,version 2\nVariable,Type\nage,ordinal\n",
        "Codebook;;\nvariable;type;note\nage;ordinal;\n",
        "sep=;\nvariable;type\nage;ordinal\n",
        "sep=;\nvariable;type;note, or two, or three\nage;ordinal;a, b, c\n",
    ],
)
def test_dictionary_header_is_found_below_a_title_or_separator_line(text, tmp_path):
    assert read_dictionary_text(text, tmp_path) == {"age": Entry(type="ordinal")}


def test_dictionary_bounds_accept_missing_value_tokens_and_decimal_commas(tmp_path):
    text = "variable;minimum;maximum\na;NA;0,5\nb;-1,25;.\nc;0.5;1e3\n"
    assert read_dictionary_text(text, tmp_path) == {
        "a": Entry(maximum=0.5),
        "b": Entry(minimum=-1.25),
        "c": Entry(minimum=0.5, maximum=1000),
    }


def test_dictionary_bound_with_an_ambiguous_comma_raises(tmp_path):
    with pytest.raises(bm.InputError, match="Write 1.500 or 1500"):
        read_dictionary_text("variable;maximum\na;1,500\n", tmp_path)


def write_table_with_error_cell(path, error):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "ratio"])
    frame = frame.astype(object)
    frame.loc[7, "ratio"] = error
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
        return
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([frame.columns, *frame.to_numpy()]):
            sheet.write_row(index, 0, row)
        sheet.write_formula(8, 1, "=1/0", None, error)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_error_cell_raises_unless_it_is_a_missing_code(suffix, tmp_path):
    write_table_with_error_cell(path := tmp_path / f"table{suffix}", "#DIV/0!")
    with pytest.raises(bm.InputError, match="'ratio', data row 8.*#DIV/0!"):
        bm.read_table(path)
    dictionary = pd.DataFrame({"variable": ["ratio"], "missing_codes": ["#DIV/0!"]})
    assert bm.read_table(path, dictionary=dictionary)["ratio"].isna().sum() == 1


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_not_available_cell_is_missing(suffix, tmp_path):
    write_table_with_error_cell(path := tmp_path / f"table{suffix}", "#N/A")
    assert bm.read_table(path)["ratio"].isna().sum() == 1
