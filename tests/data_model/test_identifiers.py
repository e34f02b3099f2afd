import numpy as np
import pandas as pd
import pytest

import blockmiss as bm
from tests.tables import simulate_factor_table


@pytest.mark.parametrize(
    ("name", "group_count", "is_imputed"),
    [("case.id", 200, False), ("CaseID", 200, False), ("site_id", 8, True), ("steps", 200, True)],
)
def test_id_of_small_groups_is_not_imputed(name, group_count, is_imputed):
    numbers = pd.Series(100.0 + np.arange(600) % group_count).mask(np.arange(600) < 5)
    imputed = bm.impute(simulate_factor_table(600, 3)[1].assign(**{name: numbers}), "mean")
    assert imputed[name].notna().all() == is_imputed
