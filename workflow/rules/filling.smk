# Imputation of the cohort: in one job, or with one job that fits and several that transform.

IMPUTED_DIRECTORY = f"{RUN}/filled"
IMPUTED_FORMAT = config["impute"]["format"]
PARTS = [f"part-{number:04}" for number in range(config["impute"]["parts"])]
IMPUTATION_PARAMS = {
    "code": compute_script_digest(
        "fill", *CONVENTION_FILES, *METHOD_FILES[config["impute"]["method"]]
    ),
    "cohort": wrap_literal_param(COHORT_PARAMS),
    "method": get_method_spec(config, config["impute"]["method"]),
    "options": config["impute"]["options"],
    "seed": config["seed"],
}

if HAS_COHORT and len(PARTS) == 1:

    rule filled:
        input:
            EXAMPLE_COHORT_FILES,
        output:
            table=f"{IMPUTED_DIRECTORY}/table.{IMPUTED_FORMAT}",
            mask=f"{IMPUTED_DIRECTORY}/mask.parquet",
            events=f"{IMPUTED_DIRECTORY}/events.csv",
        log:
            f"{RUN}/logs/filled.log",
        benchmark:
            f"{RUN}/benchmarks/filled.tsv"
        conda:
            ENVIRONMENT
        threads: MAX_THREADS
        resources:
            mem_mb=estimate_cohort_imputation_memory,
            runtime=scale_by_file_size(30, 0.03),
        params:
            **IMPUTATION_PARAMS,
        script:
            "../../scripts/fill.py"

elif HAS_COHORT:

    rule learn_to_fill:
        input:
            EXAMPLE_COHORT_FILES,
        output:
            f"{WORK}/filling.imputer",
        log:
            f"{RUN}/logs/learn_to_fill.log",
        benchmark:
            f"{RUN}/benchmarks/learn_to_fill.tsv"
        conda:
            ENVIRONMENT
        threads: MAX_THREADS
        resources:
            mem_mb=estimate_cohort_imputation_memory,
            runtime=scale_by_file_size(30, 0.003),
        params:
            **IMPUTATION_PARAMS,
        script:
            "../../scripts/learn_to_fill.py"

    rule fill_part:
        input:
            using=f"{WORK}/filling.imputer",
        output:
            table=f"{IMPUTED_DIRECTORY}/table_in_{len(PARTS)}/part-{{part,[0-9]+}}.{IMPUTED_FORMAT}",
            mask=f"{IMPUTED_DIRECTORY}/mask_in_{len(PARTS)}/part-{{part,[0-9]+}}.parquet",
            events=f"{IMPUTED_DIRECTORY}/events_in_{len(PARTS)}/part-{{part,[0-9]+}}.csv",
        log:
            f"{RUN}/logs/fill_part/{{part}}.log",
        benchmark:
            f"{RUN}/benchmarks/fill_part/{{part}}.tsv"
        conda:
            ENVIRONMENT
        threads: config["threads"]
        resources:
            mem_mb=estimate_cohort_imputation_memory,
            runtime=scale_by_file_size(30, 0.1 / len(PARTS)),
        params:
            **IMPUTATION_PARAMS,
            parts=len(PARTS),
        script:
            "../../scripts/fill.py"

    rule filled:
        input:
            expand(
                f"{IMPUTED_DIRECTORY}/table_in_{len(PARTS)}/{{part}}.{IMPUTED_FORMAT}", part=PARTS
            ),
