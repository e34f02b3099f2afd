from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pytest

from blockmiss import InputError
from blockmiss.options import Count, validate_value


@pytest.mark.parametrize("value", [["a"], ("a", 1), {"a"}, "a", np.array(["a"]), pd.Index([0, 1])])
def test_any_collection_of_column_names_is_a_valid_sequence(value):
    assert validate_value("analysis", value, Sequence[str]) is None


@pytest.mark.parametrize(
    ("value", "annotation", "description"),
    [
        (3, Sequence[str] | None, r"a list \(each item a name\) or None"),
        ([["a"]], Sequence[str], "a list"),
        ([1, 0], Sequence[Count], "a list .*at least 1"),
        ({"column": "a"}, Sequence[Mapping[str, object]], r"a list \(each item a mapping"),
        (["pmm"], Mapping[str, str], "a mapping"),
        ({"a": [None]}, Mapping[str, Sequence[str]], r"a mapping \(each value a list"),
    ],
)
def test_invalid_collection_is_rejected_with_the_expected_type(value, annotation, description):
    with pytest.raises(InputError, match=f"option must be {description}"):
        validate_value("option", value, annotation)
