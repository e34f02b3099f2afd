"""Single imputation, distances and reading, compared with other libraries."""

import itertools
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
from scipy.spatial.distance import pdist

import blockmiss as bm
from blockmiss.numerics.bit_kernels import compute_hamming_distances
from blockmiss.numerics.bits import pack_bits
from blockmiss.synthesis.ukb import build_ukb_model, load_published_parameters
from tests.benchmarks.harness import print_comparison, time_function, time_r_code


def generate_medium_dataset():
    """Return 10,000 × 500 with UK Biobank's published rates and correlations, all continuous."""
    figures = load_published_parameters() | {"subjects": 10_000, "shared_core": 4}
    figures["clusters"][2].update(variables=427, binary=0, core=14)
    figures["clusters"][3].update(variables=47, binary=0, core=16)
    dataset = build_ukb_model(figures).generate(seed=1)
    return dataset.complete, dataset.observed


def compute_median_mse(imputed, complete, observed):
    return ((np.asarray(imputed) - complete) ** 2).where(observed.isna()).mean().median()


def run_blockmiss(frame, method, options):
    return bm.impute(frame, method, **options)


def run_iterative_imputer(frame, k, max_sweep_count=10):
    """Run to the default tolerance, or to `max_sweep_count`."""
    from sklearn.impute import IterativeImputer

    warnings.simplefilter("ignore")
    imputer = IterativeImputer(
        n_nearest_features=k, max_iter=max_sweep_count, skip_complete=True, random_state=0
    )
    return imputer.fit_transform(frame), imputer.n_iter_


def generate_medium_tables():
    """Return the complete data, and two incomplete tables: 63% structured and 20% MCAR."""
    complete, observed = generate_medium_dataset()
    mcar_frame = complete.mask(np.random.default_rng(1).random(complete.shape) < 0.2)
    return complete, {"twin": observed, "20% missing": mcar_frame}


def time_iterative():
    complete, tables = generate_medium_tables()
    for (name, observed), k in itertools.product(tables.items(), (10, 50, 150)):
        arguments = "iterative", {"k": k, "selection": "correlation"}
        small = observed.iloc[:200, :60]
        measurement = time_function(
            run_blockmiss, observed, *arguments, warm_up=(small, *arguments), repeats=3
        )
        reference = time_function(run_iterative_imputer, observed, k, warm_up=(small, 5))
        reference_imputed, sweep_count = reference.result
        errors = [
            compute_median_mse(imputed, complete, observed)
            for imputed in (measurement.result, reference_imputed)
        ]
        note = "Median MSE {:.3f} against {:.3f}: it samples its predictors.".format(*errors)
        speedup = 3 * reference.seconds / sweep_count / measurement.seconds
        note += f" It took {sweep_count} sweeps; on three, {speedup:.3g}×."
        print_comparison(
            f"Iterative, 10,000 × 500 ({name}), k = {k}",
            measurement,
            "IterativeImputer",
            reference,
            note,
        )


def time_iterative_sweeps():
    """Time the public `bm.impute` with its defaults and k = 50, for the same number of sweeps."""
    for name, table in generate_medium_tables()[1].items():
        observed, arguments = table.iloc[:9000, :420].copy(), ("iterative", {"k": 50})
        small = observed.iloc[:200, :60]
        measurement = time_function(
            run_blockmiss, observed, *arguments, warm_up=(small, *arguments), repeats=3
        )
        reference = time_function(run_iterative_imputer, observed, 50, 3, warm_up=(small, 5, 3))
        title, note = f"Iterative, 9,000 × 420 ({name})", f"Sweeps: 3 and {reference.result[1]}."
        print_comparison(title, measurement, "IterativeImputer", reference, note)


def time_softimpute():
    observed = generate_medium_dataset()[1]
    z_scores = (observed - observed.mean()) / observed.std(ddof=0)
    singular_values = np.linalg.svd(z_scores.fillna(0), compute_uv=False)
    for rank in (0.05, 0.15, 0.3):
        arguments, max_rank = ("softimpute", {"rank": rank}), round(rank * 500)
        measurement = time_function(
            run_blockmiss,
            z_scores,
            *arguments,
            warm_up=(z_scores.iloc[:200, :60], *arguments),
            repeats=3,
        )
        fit_code = (
            f"softImpute(x, rank.max = {max_rank}, lambda = {singular_values[max_rank - 1]}, "
            "thresh = 1e-5, type = '%s')"
        )
        setup_code = "suppressMessages(library(softImpute)); x <- as.matrix(x)"
        references = {
            kind: time_r_code(
                setup_code, f"filled <- complete(x, {fit_code % kind})", "filled", z_scores
            )
            for kind in ("svd", "als")
        }
        kind = min(references, key=lambda name: references[name].seconds)
        max_difference = np.abs(
            measurement.result.to_numpy() - references[kind].result.to_numpy()
        ).max()
        note = f"Largest difference {max_difference:.1g} SD."
        print_comparison(
            f"SoftImpute, 10,000 × 500, rank {rank:.0%}",
            measurement,
            f"R, type {kind},",
            references[kind],
            note,
        )


def compute_packed_distances(flags):
    return compute_hamming_distances(pack_bits(flags), flags.shape[1])


def time_distances():
    flags = np.random.default_rng(0).random((1000, 46_471)) < 0.4
    measurement = time_function(compute_packed_distances, flags, warm_up=(flags[:3],), repeats=3)
    reference = time_function(pdist, flags, "hamming")
    note = f"Largest difference {np.abs(measurement.result - reference.result).max():.1g}."
    print_comparison("Missingness distances, 46,471 × 1,000", measurement, "pdist", reference, note)


def read_blockmiss(path):
    frame = bm.read_table(path, id="id")
    return frame.shape, frame.iloc[:, 0].sum()


def read_pyarrow(path):
    table = pyarrow.csv.read_csv(path).drop_columns("id")
    return table.shape, np.nansum(table[0])


def time_csv_reading():
    rng = np.random.default_rng(0)
    sample = pd.DataFrame(rng.normal(50, 10, (5000, 300)).round(4)).add_prefix("x")
    lines = (
        sample.mask(rng.random(sample.shape) < 0.2).to_csv(index=False).splitlines(keepends=True)
    )
    with tempfile.TemporaryDirectory() as directory:
        paths = {row_count: Path(directory, f"{row_count}.csv") for row_count in (100, 515_000)}
        for row_count, path in paths.items():
            with path.open("w") as file:
                file.write(f"id,{lines[0]}")
                file.writelines(f"{row},{lines[1 + row % 5000]}" for row in range(row_count))
        small, large = paths.values()
        measurement, reference = (
            time_function(read, large, warm_up=(small,), repeats=2, threads=2)
            for read in (read_blockmiss, read_pyarrow)
        )
        is_equal = measurement.result[0] == reference.result[0] and np.isclose(
            measurement.result[1], reference.result[1]
        )
        description = f"Reading a CSV of {large.stat().st_size / 1e9:.2f} GB, two threads"
        print_comparison(description, measurement, "pyarrow", reference, f"Same table: {is_equal}.")
