# The paper's variable-selection example (§2.6).

SELECTION = (
    config["standin"]["selection"]
    if IS_EXAMPLE_COHORT and not config["selection"]["outcome"]
    else {}
)
SELECTION = config["selection"] | SELECTION
HAS_SELECTION = bool(HAS_COHORT and SELECTION["outcome"])
SELECTION_METHODS = [
    "complete",
    *dict.fromkeys(candidate.method for candidate in COMPARED_CANDIDATES),
]


if HAS_SELECTION:

    rule select:
        """Impute with one method, and select variables with the LASSO."""
        input:
            cohort=f"{WORK}/cohort",
            shape=f"{WORK}/cohort_shape.json",
            summary=f"{RUN}/tables/summary.csv",
        output:
            f"{WORK}/selected/{{method}}.json",
        log:
            f"{RUN}/logs/select/{{method}}.log",
        benchmark:
            f"{RUN}/benchmarks/select/{{method}}.tsv"
        conda:
            ENVIRONMENT
        threads: config["threads"]
        resources:
            mem_mb=scale_memory_by_shape(copies=6, squares=12),
            runtime=scale_minutes_by_shape(per_cell=200, per_pair=50),
        params:
            approach=build_selection_params,
            options=wrap_literal_param(SELECTION),
            seed=config["seed"],
        script:
            "../../scripts/select_variables.py"

    rule selection:
        """Table 5."""
        input:
            cohort=f"{WORK}/cohort",
            shape=f"{WORK}/cohort_shape.json",
            selected=expand(f"{WORK}/selected/{{method}}.json", method=SELECTION_METHODS),
        output:
            declare_table("selection"),
        log:
            f"{RUN}/logs/selection.log",
        benchmark:
            f"{RUN}/benchmarks/selection.tsv"
        conda:
            ENVIRONMENT
        threads: MAX_THREADS
        resources:
            mem_mb=scale_memory_by_shape(copies=4),
            runtime=scale_minutes_by_shape(per_cell=100),
        params:
            code=compute_script_digest("tabulate_selection", *LEARNER_FILES),
            options=wrap_literal_param(SELECTION),
            seed=config["seed"],
        script:
            "../../scripts/tabulate_selection.py"
