# From a model to scores (paper §2.4 and §2.5).

ORACLE_CANDIDATES = [MethodSetting("oracle", {})] if config["oracle"]["subjects"] else []
SCORED_JOBS = [
    ({"replicate": replicate} | job, path)
    for replicate in REPLICATES
    for job, path in list_loss_jobs(replicate, COMPARED_CANDIDATES + ORACLE_CANDIDATES)
]


ruleorder: oracle > impute


rule generate:
    """Generate one synthetic dataset, with a mask for each mechanism."""
    input:
        model=f"{RUN}/model.json",
        shape=f"{WORK}/twin_shape.json",
    output:
        directory(f"{WORK}/twins/{{replicate,[0-9]+}}"),
    log:
        f"{RUN}/logs/generate/{{replicate}}.log",
    benchmark:
        f"{RUN}/benchmarks/generate/{{replicate}}.tsv"
    conda:
        ENVIRONMENT
    threads: REPLICATE_THREADS
    resources:
        mem_mb=scale_memory_by_shape(copies=1.3, squares=20),
        runtime=scale_minutes_by_shape(per_cell=5, per_pair=10),
    params:
        code=compute_script_digest("generate"),
        seed=config["seed"],
        generator=GENERATOR,
        mnar=config["mnar"],
    script:
        "../../scripts/generate.py"


rule correlate:
    """Compute the pairwise statistics that a dataset's imputations share."""
    input:
        twin=f"{WORK}/twins/{{replicate}}",
        shape=get_shape_path,
    output:
        f"{WORK}/pairs/{{replicate}}.npz",
    log:
        f"{RUN}/logs/correlate/{{replicate}}.log",
    benchmark:
        f"{RUN}/benchmarks/correlate/{{replicate}}.tsv"
    conda:
        ENVIRONMENT
    threads: REPLICATE_THREADS
    resources:
        mem_mb=scale_memory_by_shape(copies=2.3, squares=14),
        runtime=scale_minutes_by_shape(per_cell=3, per_pair=12),
    params:
        code=compute_script_digest("correlate"),
    script:
        "../../scripts/correlate.py"


rule impute:
    """Run one method at one setting on one dataset, under every mechanism."""
    input:
        twin=f"{WORK}/twins/{{replicate}}",
        pairs=f"{WORK}/pairs/{{replicate}}.npz",
        shape=get_shape_path,
    output:
        f"{WORK}/losses/{{replicate}}/{{method}}/{{setting}}.npz",
    log:
        f"{RUN}/logs/impute/{{replicate}}/{{method}}/{{setting}}.log",
    benchmark:
        f"{RUN}/benchmarks/impute/{{replicate}}/{{method}}/{{setting}}.tsv"
    priority: get_imputation_priority
    conda:
        ENVIRONMENT
    threads: config["threads"]
    resources:
        mem_mb=estimate_imputation_memory,
        runtime=scale_minutes_by_shape(per_cell=200, per_pair=50),
    params:
        imputer=build_imputer_params,
        seed=config["seed"],
    script:
        "../../scripts/impute.py"


rule oracle:
    """The best possible imputation of a sample of one synthetic dataset's subjects."""
    input:
        twin=f"{WORK}/twins/{{replicate}}",
        shape=f"{WORK}/twin_shape.json",
    output:
        f"{WORK}/losses/{{replicate}}/oracle/default.npz",
    log:
        f"{RUN}/logs/oracle/{{replicate}}.log",
    benchmark:
        f"{RUN}/benchmarks/oracle/{{replicate}}.tsv"
    conda:
        ENVIRONMENT
    threads: config["threads"]
    resources:
        mem_mb=scale_memory_by_shape(copies=1, squares=20),
        runtime=scale_minutes_by_shape(per_cell=200),
    params:
        code=compute_script_digest("oracle"),
        subjects=config["oracle"]["subjects"],
    script:
        "../../scripts/oracle.py"


rule score:
    """Compute each variable's measures from every job's error sums."""
    input:
        losses=[path for _, path in SCORED_JOBS],
        twin=f"{WORK}/twins/1",
        model=f"{RUN}/model.json",
        shape=f"{WORK}/twin_shape.json",
    output:
        scores=f"{RUN}/scores.parquet",
        costs=f"{WORK}/costs.parquet",
    log:
        f"{RUN}/logs/score.log",
    benchmark:
        f"{RUN}/benchmarks/score.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=estimate_scores_memory,
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("score"),
        jobs=[job for job, _ in SCORED_JOBS],
    script:
        "../../scripts/score.py"
