"""How often an automatic decision stops or changes an ordinary table whose cells are MCAR.

    python -m tests.benchmarks.false_alarms [FIRST_SEED] [TABLE_COUNT]

No simulated column has a missing code, a role, a derivation or a skip.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd

from blockmiss.data.detection.ambiguities import require_unambiguous_model_inputs
from blockmiss.data.detection.proposals import propose_dictionary
from blockmiss.data.table import Table
from blockmiss.errors import InputError

ROW_COUNTS = (40, 100, 300, 300, 1000, 1000, 3000)
COLUMN_COUNT = 12
DOSE_LEVELS = (
    (0, 10, 20, 100),
    (0, 5, 10, 100),
    (0, 2, 4, 8),
    (1, 3, 9),
    (0, 1, 3, 7),
    (0, 25, 50, 1000),
    (0, 0.5, 1, 2, 8),
    (0, 81, 325),
    (25, 50, 75, 88),
)


def simulate_category(rng, latent):
    level_count = rng.choice([3, 6, 9, 20, 77, 99, 200, 400, 800])
    probabilities = rng.dirichlet(np.full(level_count, rng.choice([0.5, 2, 50])))
    numbers = 1 + rng.choice(level_count, len(latent), p=probabilities)
    return np.char.add("level ", numbers.astype(str)) if rng.random() < 0.5 else numbers


def simulate_dose(rng, latent):
    return rng.choice(DOSE_LEVELS[rng.integers(len(DOSE_LEVELS))], len(latent))


def simulate_likert_item(rng, latent):
    low, high = [(1, 4), (1, 5), (1, 7), (1, 9), (0, 10), (-2, 2), (-3, 3)][rng.integers(7)]
    center = low + (high - low) * rng.uniform(0.15, 0.85)
    return np.rint(center + (high - low) * rng.uniform(0.15, 0.4) * latent).clip(low, high)


def simulate_sum_score(rng, latent):
    probabilities = 1 / (1 + np.exp(rng.normal(0.5, 1) - latent))
    return rng.choice([0, 0, 20]) + rng.binomial(rng.choice([9, 21, 27, 60, 100]), probabilities)


def simulate_age(rng, latent):
    if rng.random() < 0.5:
        return rng.integers(rng.choice([0, 18, 40]), rng.choice([66, 78, 89, 100]), len(latent))
    return np.rint(rng.uniform(40, 80) + rng.uniform(5, 15) * latent).clip(18)


def simulate_count(rng, latent):
    means = rng.choice([0.2, 1, 3, 10]) * np.exp(rng.uniform(0, 0.8) * latent)
    return rng.poisson(means) * (rng.random(len(latent)) > rng.choice([0, 0, 0.5]))


def simulate_cost(rng, latent):
    costs = np.exp(rng.uniform(1, 8) + rng.uniform(0.5, 2) * latent).round(rng.choice([0, 2]))
    return costs * (rng.random(len(latent)) > rng.choice([0, 0.3]))


def simulate_binary(rng, latent):
    coding = np.array([(-1, 1), (0, 1), (1, 2)][rng.integers(3)])
    return coding[(latent > rng.normal()).astype(int)]


def simulate_follow_up(rng, latent):
    end = rng.choice([28, 90, 365, 730, 1826])
    if rng.random() < 0.5:  # events come early, and everyone else is censored at the end
        return np.where(latent > 0.5, rng.integers(1, end // 12 + 2, len(latent)), end)
    times = rng.exponential(end * rng.uniform(0.2, 5), len(latent)) * np.exp(0.3 * latent)
    return np.ceil(times).clip(max=end)


def simulate_top_coded(rng, latent):
    limit = rng.choice([80, 90, 99, 500, 999, 99_999, 150_000])
    return np.rint(limit * rng.uniform(0.3, 0.8) * np.exp(0.4 * latent)).clip(max=limit)


def simulate_body_weight(rng, latent):
    median, decimals = [(78, 1), (170, 0), (3300, 0), (3.3, 2)][rng.integers(4)]
    return (median * np.exp(rng.uniform(0.12, 0.25) * latent)).round(decimals)


def simulate_change(rng, latent):
    return (rng.uniform(1, 8) * (latent + rng.uniform(-1, 2.5))).round(rng.choice([0, 1]))


NAMES_BY_SIMULATOR = {
    simulate_category: ("hospital", "site_id", "diagnosis", "stratum", "occupation"),
    simulate_dose: ("dose_mg", "dose", "week"),
    simulate_likert_item: ("q1", "q2", "pid", "satisfaction", "health_state"),
    simulate_sum_score: ("phq9", "anxiety_state", "mood_stats"),
    simulate_age: ("age", "age_at_update"),
    simulate_count: ("blood_tests", "visits", "km_to_clinic"),
    simulate_cost: ("total_costs", "candidate_income", "cost_to_date", "lipid"),
    simulate_binary: ("treated", "patient", "sex"),
    simulate_follow_up: ("time", "days_to_event"),
    simulate_top_coded: ("income", "hours"),
    simulate_body_weight: ("weight", "final_weight", "newborn_weight", "sample_weight", "wt"),
    simulate_change: ("change", "weight_change"),
}
COLUMNS = [(name, simulate) for simulate, names in NAMES_BY_SIMULATOR.items() for name in names]


def simulate_table(seed):
    """Return a table whose columns share one factor, and the simulator of each column."""
    rng = np.random.default_rng(seed)
    row_count = rng.choice(ROW_COUNTS)
    factor = rng.normal(size=row_count)
    simulators = dict(COLUMNS[index] for index in rng.permutation(len(COLUMNS))[:COLUMN_COUNT])
    columns = {"id": pd.Series(np.arange(row_count))}
    for name, simulate in simulators.items():
        values = pd.Series(simulate(rng, 0.6 * factor + 0.8 * rng.normal(size=row_count)))
        columns[name] = values.mask(rng.random(row_count) < rng.choice([0, 0.05, 0.2, 0.4]))
    return pd.DataFrame(columns), simulators


def list_decisions(seed):
    """Return (kind, description) for each automatic decision about the table of `seed`."""
    frame, simulators = simulate_table(seed)
    decisions = []
    try:
        Table.from_frame(frame).to_frame()
    except InputError as error:
        decisions.append(("read", str(error).splitlines()[0]))
    # Each column is a model's variable once, and a candidate design variable once.
    for model_names in (list(simulators)[::2], list(simulators)[1::2]):
        try:
            require_unambiguous_model_inputs(Table.from_frame(frame), model_names)
        except InputError as error:
            decisions.append(("model", str(error)))
    proposal = propose_dictionary(Table.from_frame(frame))
    for name, simulate in simulators.items():
        entry = proposal.dictionary[name]
        is_numeric = simulate is not simulate_category
        proposals = {
            "codes": entry.missing_codes + entry.not_applicable_codes,
            "role": entry.role,
            "derivation": entry.derived,
            "skip": entry.only_if,
            "type": is_numeric and entry.type in ("categorical", "ignore") and entry.type,
            "date": proposal.notes[name].startswith("dates"),
        }
        decisions += [(kind, f"{name}: {value}") for kind, value in proposals.items() if value]
    return decisions


def measure_false_alarms(first_seed=200_000, table_count=1000):
    """Print each decision, and return the number of tables with one: by kind, and under `any`."""
    table_counts = Counter()
    for seed in range(first_seed, first_seed + table_count):
        decisions = list_decisions(seed)
        for kind, description in decisions:
            print(f"seed {seed}, {kind}: {description[:120]}")
        table_counts.update({kind for kind, _ in decisions} | ({"any"} if decisions else set()))
    print(f"Of {table_count} tables: {dict(table_counts)}")
    return table_counts


if __name__ == "__main__":
    measure_false_alarms(*map(int, sys.argv[1:]))
