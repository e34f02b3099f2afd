# The real-data check: mask observed cells in the cohort and in synthetic datasets, and compare.

HAS_CHECK = HAS_COHORT and (not IS_EXAMPLE_COHORT if config["check"] == "auto" else config["check"])
CHECKED_REPLICATES = {"real": [1, 2], "twin": REPLICATES[:2]}
CHECK_JOBS = [
    ({"replicate": number} | job | {"table": kind}, path)
    for kind, numbers in CHECKED_REPLICATES.items()
    for number in numbers
    for job, path in list_loss_jobs(f"{kind}-{number}", CANDIDATES.values())
]

if HAS_CHECK:

    rule checked_cohort:
        """The cohort's variables that have enough observations."""
        input:
            cohort=f"{WORK}/cohort",
            blocks=f"{WORK}/blocks.npz",
            model=f"{RUN}/model.json",
            shape=f"{WORK}/cohort_shape.json",
        output:
            table=directory(f"{WORK}/real"),
            shape=f"{WORK}/real_shape.json",
        log:
            f"{RUN}/logs/checked_cohort.log",
        benchmark:
            f"{RUN}/benchmarks/checked_cohort.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=scale_memory_by_shape(copies=2),
            runtime=require_fixed_minutes(),
        params:
            code=compute_script_digest("cover"),
            limits={key: config["estimation"][key] for key in ("min_subjects", "max_variables")},
        script:
            "../../scripts/cover.py"

    rule hide_real:
        input:
            table=f"{WORK}/real",
            shape=f"{WORK}/real_shape.json",
        output:
            directory(f"{WORK}/twins/real-{{number,[0-9]+}}"),
        log:
            f"{RUN}/logs/hide/real-{{number}}.log",
        benchmark:
            f"{RUN}/benchmarks/hide/real-{{number}}.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=scale_memory_by_shape(copies=1.5),
            runtime=require_fixed_minutes(),
        params:
            code=compute_script_digest("hide"),
            seed=config["seed"],
        script:
            "../../scripts/hide.py"

    use rule hide_real as hide_twin with:
        input:
            table=f"{WORK}/twins/{{number}}",
            shape=f"{WORK}/twin_shape.json",
        output:
            directory(f"{WORK}/twins/twin-{{number,[0-9]+}}"),
        log:
            f"{RUN}/logs/hide/twin-{{number}}.log",
        benchmark:
            f"{RUN}/benchmarks/hide/twin-{{number}}.tsv"

    rule check_scores:
        input:
            losses=[path for _, path in CHECK_JOBS],
            real=f"{WORK}/twins/real-1",
            twin=f"{WORK}/twins/twin-1",
            shape=f"{WORK}/real_shape.json",
        output:
            f"{RUN}/check.parquet",
        log:
            f"{RUN}/logs/check_scores.log",
        benchmark:
            f"{RUN}/benchmarks/check_scores.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=estimate_scores_memory,
            runtime=require_fixed_minutes(),
        params:
            code=compute_script_digest("score_check"),
            jobs=wrap_literal_param([job for job, _ in CHECK_JOBS]),
            source=wrap_literal_param(SOURCE_DESCRIPTION),
        script:
            "../../scripts/score_check.py"

    rule check:
        """Each method's scores on real and synthetic data, and their agreement."""
        input:
            scores=f"{RUN}/check.parquet",
            shape=f"{WORK}/real_shape.json",
        output:
            check=declare_table("check"),
            trust=declare_table("trust"),
        log:
            f"{RUN}/logs/check.log",
        benchmark:
            f"{RUN}/benchmarks/check.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=estimate_scores_memory,
            runtime=require_fixed_minutes(),
        params:
            code=compute_script_digest("tabulate_check"),
        script:
            "../../scripts/tabulate_check.py"

    rule agreement:
        input:
            scores=f"{RUN}/check.parquet",
            shape=f"{WORK}/real_shape.json",
        output:
            **declare_figure("agreement"),
        log:
            f"{RUN}/logs/agreement.log",
        benchmark:
            f"{RUN}/benchmarks/agreement.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=estimate_scores_memory,
            runtime=require_fixed_minutes(),
        params:
            code=compute_script_digest("plot_check"),
        script:
            "../../scripts/plot_check.py"

    rule resemblance:
        input:
            real=f"{WORK}/real",
            twin=f"{WORK}/twins/1",
            shape=f"{WORK}/real_shape.json",
        output:
            declare_table("resemblance"),
        log:
            f"{RUN}/logs/resemblance.log",
        benchmark:
            f"{RUN}/benchmarks/resemblance.tsv"
        conda:
            ENVIRONMENT
        threads: config["threads"]
        resources:
            mem_mb=scale_memory_by_shape(copies=4, squares=40),
            runtime=scale_minutes_by_shape(per_cell=100, per_pair=12),
        params:
            code=compute_script_digest("tabulate_resemblance"),
        script:
            "../../scripts/tabulate_resemblance.py"
