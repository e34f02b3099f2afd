"""What `init` proposes for each raw NHANES file, against the CDC's codebook."""

from collections import Counter

import pandas as pd

from blockmiss.data.detection.proposals import propose_dictionary
from blockmiss.data.dictionary import NO_CODES
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from tests.tables import REAL_DATA_DIRECTORY

# The components on which skip detection was developed. They do not count towards its figures.
DEVELOPMENT_COMPONENTS = (
    "DEMO BMX BPX BIOPRO CBC HDL GHB GLU TRIGLY TCHOL ALQ BPQ DIQ DPQ HUQ INQ MCQ PAQ RHQ SMQ"
)


def read_skipped_questions(component_codebook):
    """Map each filter question to the later questions that some answer to it skips."""
    order = list(component_codebook["Variable"].str.upper().unique())
    jumps = component_codebook.dropna(subset="SkipToItem")[["Variable", "SkipToItem"]]
    skipped_questions = {}
    for question, target in jumps.map(str.upper).to_numpy():
        start = order.index(question) + 1
        stop = order.index(target) if target in order else len(order)
        skipped_questions.setdefault(question, set()).update(order[start:stop])
    return skipped_questions


def count_codes(table, entries, codes_by_variable):
    """Count the documented codes that occur in `table`, and the proposed ones."""
    counts = Counter()
    for name, text in codes_by_variable.items():
        if name not in entries or table.read_raw_column(name).dtype.kind != "f":
            continue
        observed = set(table.read_raw_column(name).dropna())
        expected = set(map(float, text.replace(";", " ").replace("|", " ").split())) & observed
        actual = {float(code) for code in entries[name].missing_codes if code != NO_CODES}
        counts.update(
            codes=len(expected),
            codes_found=len(expected & actual),
            codes_extra=len(actual & observed - expected),
        )
    return counts


def count_skips(entries, skipped_questions):
    """Count the documented skips of one component, and the proposed ones."""
    counts = Counter(held_out_components=1)
    for name, entry in entries.items():
        for filter_variable in entry.rule.filter_variables if entry.rule else ():
            is_documented = name.upper() in skipped_questions.get(filter_variable.upper(), ())
            counts.update(filters=1, filters_documented=is_documented)
        is_skipped = any(name.upper() in names for names in skipped_questions.values())
        counts.update(
            skipped=is_skipped,
            skipped_and_proposed=is_skipped and bool(entry.only_if),
            proposed_and_not_skipped=bool(entry.only_if) and not is_skipped,
        )
    return counts


def compare_with_codebook():
    directory, counts = REAL_DATA_DIRECTORY / "nhanes_2015", Counter()
    codebooks = pd.read_csv(directory / "codebook.csv.gz", dtype=str).groupby("TableName")
    variables = pd.read_csv(directory / "variables.csv", dtype=str).fillna("")
    for component, component_variables in variables.groupby("component"):
        table = Table.from_files(directory / f"xpt/{component}.xpt.gz", id="SEQN")
        try:
            entries = propose_dictionary(table).dictionary
        except InputError:
            continue
        codes_by_variable = component_variables.set_index("variable")["sentinels"]
        counts.update(count_codes(table, entries, codes_by_variable))
        skipped_questions = read_skipped_questions(codebooks.get_group(component))
        if skipped_questions and component.removesuffix("_I") not in DEVELOPMENT_COMPONENTS.split():
            counts.update(count_skips(entries, skipped_questions))
    print(dict(counts))
