# The user's regression, and the comparison of missing-data methods for it.

HAS_REGRESSION = HAS_COHORT and bool(config["regression"]["formula"])
COMPARISON_BATCH_SIZE = 50  # replicates per job, to amortize its start-up
COMPARED_IMPUTERS = {name: get_method_spec(config, name) for name in config["trial"]["imputers"]}
COMPARED_METHOD_FILES = [
    file
    for method in ["mean", DEFAULT_SINGLE, *MULTIPLE, *COMPARED_IMPUTERS.values()]
    for file in find_method_files(method)
]


rule regression:
    """Pooled estimates, beside those of the complete cases."""
    input:
        EXAMPLE_COHORT_FILES,
    output:
        table=declare_table("regression"),
        counts=declare_table("missing_counts"),
        subjects=declare_table("subjects"),
        sensitivity=declare_table("sensitivity"),
        traces=list(declare_figure("traces").values()),
        distributions=list(declare_figure("distributions").values()),
        text=f"{WORK}/regression.json",
        population=directory(f"{WORK}/population"),
    log:
        f"{RUN}/logs/regression.log",
    benchmark:
        f"{RUN}/benchmarks/regression.tsv"
    conda:
        ENVIRONMENT
    threads: MAX_THREADS
    resources:
        mem_mb=scale_by_file_size(1500, 8),
        runtime=scale_by_file_size(30, 0.1),
    params:
        code=compute_script_digest("regress", *LEARNER_FILES, *CONVENTION_FILES),
        cohort=wrap_literal_param(COHORT_PARAMS),
        regression=wrap_literal_param(config["regression"]),
        min_subjects=config["estimation"]["min_subjects"],
        seed=config["seed"],
        source=wrap_literal_param(SOURCE_DESCRIPTION),
    script:
        "../../scripts/regress.py"


rule trial_batch:
    input:
        f"{WORK}/population",
    output:
        f"{WORK}/trial/{{first}}-{{last}}.parquet",
    log:
        f"{RUN}/logs/trial/{{first}}-{{last}}.log",
    benchmark:
        f"{RUN}/benchmarks/trial/{{first}}-{{last}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=scale_by_file_size(1000, 2),
        runtime=scale_by_file_size(60, 0.5),
    params:
        code=compute_script_digest("run_method_comparison", *COMPARED_METHOD_FILES),
        imputers=wrap_literal_param(COMPARED_IMPUTERS),
        m=config["trial"]["m"],
        seed=config["seed"],
    script:
        "../../scripts/run_method_comparison.py"


rule trial:
    """Each method's bias, coverage and width, on synthetic datasets for the regression."""
    input:
        expand(
            f"{WORK}/trial/{{batch}}.parquet",
            batch=split_replicates(config["trial"]["replicates"], COMPARISON_BATCH_SIZE),
        ),
    output:
        declare_table("trial"),
    log:
        f"{RUN}/logs/trial.log",
    benchmark:
        f"{RUN}/benchmarks/trial.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("tabulate_method_comparison"),
    script:
        "../../scripts/tabulate_method_comparison.py"


rule forest:
    input:
        f"{RUN}/tables/regression.csv",
    output:
        **declare_figure("forest"),
    log:
        f"{RUN}/logs/forest.log",
    benchmark:
        f"{RUN}/benchmarks/forest.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("plot_regression"),
        source=wrap_literal_param(SOURCE_DESCRIPTION),
    script:
        "../../scripts/plot_regression.py"


use rule forest as sensitivity with:
    input:
        f"{RUN}/tables/sensitivity.csv",
    output:
        **declare_figure("sensitivity"),
    log:
        f"{RUN}/logs/sensitivity.log",
    benchmark:
        f"{RUN}/benchmarks/sensitivity.tsv"


use rule forest as trial_figure with:
    input:
        f"{RUN}/tables/trial.csv",
    output:
        **declare_figure("trial"),
    log:
        f"{RUN}/logs/trial_figure.log",
    benchmark:
        f"{RUN}/benchmarks/trial_figure.tsv"
