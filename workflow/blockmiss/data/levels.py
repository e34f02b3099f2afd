"""The levels of a text column: which of its spellings are the same level."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from blockmiss.numerics.arrays import IntArray

# Pairs of one letter, as in `Aa`, `A/a` and `AaBb`, where letter case names the allele.
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1 ?)+")


def normalize_text(strings: pd.Index) -> pd.Index:
    """Return `strings` in Unicode's composed form, with single spaces."""
    return strings.str.normalize("NFC").str.replace(r"\s+", " ", regex=True)


def is_case_sensitive(strings: pd.Index) -> bool:
    """Return whether letter case tells the levels `strings` apart, as in `AA`, `Aa` and `aa`.

    Every level with several spellings must be a genotype. A heterozygote must occur too, unless
    case is all that varies.
    """
    spellings = normalize_text(strings).unique()
    keys = spellings.str.lower()
    is_variant = keys.duplicated(keep=False)
    if not is_variant.any() or not all(map(_GENOTYPE.fullmatch, keys[is_variant])):
        return False
    has_heterozygote = any(not (text.isupper() or text.islower()) for text in spellings[is_variant])
    return has_heterozygote or bool(is_variant.all())


def compute_level_keys(strings: pd.Index, case_sensitive: bool) -> pd.Index:
    """Return a key for each of `strings`, equal for those that are one level.

    If `case_sensitive`, genotypes keep their letter case.
    """
    normalized = normalize_text(strings)
    keys = normalized.str.lower()
    if not case_sensitive:
        return keys
    return normalized.where([bool(_GENOTYPE.fullmatch(key)) for key in keys], keys)


def build_categorical(
    strings: pd.Index, keys: pd.Index, counts: IntArray, string_indices: IntArray
) -> pd.Categorical:
    """Merge the `strings` that have equal `keys` into levels, in the order of the keys.

    `strings`, `keys` and `counts` have shape (string_count,), and a count of 0 marks a missing
    value. `string_indices` has shape (row_count,), with -1 for missing. A level is named by its
    most frequent spelling, and on a tie by the first in code point order.
    """
    spelling_counts = Counter[tuple[str, str]]()
    for key, string, count in zip(keys, strings, counts.tolist(), strict=True):
        if count:
            spelling_counts[key, string] += count
    names: dict[str, str] = {}
    for key, string in sorted(spelling_counts, key=lambda pair: (-spelling_counts[pair], pair)):
        names.setdefault(key, string)
    sorted_keys = pd.Index(sorted(names))
    level_indices = np.where(counts > 0, sorted_keys.get_indexer(keys), -1)
    codes = np.append(level_indices, -1)[string_indices]
    return pd.Categorical.from_codes(codes, [names[key] for key in sorted_keys])
