"""`python -m tests.benchmarks [NAME ...]`: run the named benchmarks, or all of them.

All require Linux, and some require R.
"""

import argparse
import os

from threadpoolctl import threadpool_info

from tests.benchmarks import (
    biobank,
    codebook,
    false_alarms,
    multiple,
    paper_size,
    plasmode,
    real,
    regression,
    shapes,
    single,
    skip_detection,
    validity,
)

BENCHMARKS = {
    "iterative": single.time_iterative,
    "iterative_sweeps": single.time_iterative_sweeps,
    "softimpute": single.time_softimpute,
    "distances": single.time_distances,
    "reading": single.time_csv_reading,
    "mice_speed": multiple.compare_mice_speed,
    "mice_agreement": multiple.compare_mice_estimates,
    "regress_speed": regression.compare_speed,
    "regress_peers": regression.compare_accuracy,
    "regress_real": regression.time_regress_on_nhanes,
    "without_formula": validity.measure_coverage_without_formula,
    "shapes_of_draws": validity.compare_imputed_distributions,
    "designs": validity.measure_design_coverage,
    "trial_check": validity.check_method_comparison,
    "plasmode": plasmode.run_plasmode,
    "working_models": plasmode.run_working_models,
    "codebook": codebook.compare_with_codebook,
    "false_alarms": false_alarms.measure_false_alarms,
    "skip_detection": skip_detection.measure_skip_detection,
    "siims_real": multiple.time_siims_on_nhanes,
    "accuracy": real.measure_accuracy,
    "peers": real.compare_imputers,
    "biobank": biobank.time_biobank_commands,
    "gaussian_size": paper_size.run_gaussian_size_benchmark,
    "paper_size": paper_size.run_paper_size_benchmark,
    "scaling": paper_size.run_scaling_benchmark,
    "shapes": shapes.time_shapes,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    kernels = {library.get("architecture") for library in threadpool_info()} - {None}
    print(
        f"{os.cpu_count()} cores; BLAS kernel {', '.join(kernels)}. One thread unless stated.",
        flush=True,
    )
    for name in parser.parse_args().names or BENCHMARKS:
        BENCHMARKS[name]()
