# Targets: whole stages, the report, and exported tables.

ANALYSIS_RULES = (
    [
        "dendrogram",
        "cluster_sizes",
        *COHORT_FIGURES,
        "auc_path",
        "core_best",
        "core_chosen",
        "parameters",
        "variables",
    ]
    if HAS_COHORT
    else ["parameters"]
)
SIMULATION_RULES = ["violins", "cost", "summary", "projection"]
SIMULATION_RULES += (
    ["violins_paper"] if set(PAPER_METHODS) < {job["method"] for job, _ in SCORED_JOBS} else []
)
CHECK_RULES = ["check", "agreement", "resemblance"] if HAS_CHECK else []
REPORTED_RULES = ANALYSIS_RULES + SIMULATION_RULES + CHECK_RULES + ["selection"] * HAS_SELECTION
REPORTED_RULES += ["regression", "forest", "sensitivity", "trial", "trial_figure"] * HAS_REGRESSION


rule analysis:
    input:
        list_rule_outputs(ANALYSIS_RULES),


rule simulation:
    input:
        list_rule_outputs(SIMULATION_RULES),


rule report:
    """One HTML page with the recommendation and every figure and table."""
    input:
        exhibits=list_rule_outputs(REPORTED_RULES),
        model=f"{RUN}/model.json",
    output:
        page=f"{RUN}/report.html",
        answer=f"{RUN}/answer.txt",
    log:
        f"{RUN}/logs/report.log",
    benchmark:
        f"{RUN}/benchmarks/report.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest(
            "write_report", *sorted((PROJECT_ROOT / "workflow" / "report").iterdir())
        ),
        config=RESOLVED_CONFIG,
    script:
        "../../scripts/write_report.py"


rule twins:
    """Complete and masked synthetic datasets, for other tools."""
    input:
        expand(f"{RUN}/twins/{{replicate}}", replicate=range(1, config["export"]["replicates"] + 1)),


rule export:
    input:
        twin=f"{WORK}/twins/{{replicate}}",
        cohort=[f"{WORK}/cohort"] * HAS_COHORT,
        shape=f"{WORK}/twin_shape.json",
    output:
        directory(f"{RUN}/twins/{{replicate}}"),
    log:
        f"{RUN}/logs/export/{{replicate}}.log",
    benchmark:
        f"{RUN}/benchmarks/export/{{replicate}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=scale_memory_by_shape(copies=6),
        runtime=scale_minutes_by_shape(per_cell=600),
    params:
        code=compute_script_digest("export"),
        format=config["export"]["format"],
    script:
        "../../scripts/export.py"


rule clean:
    """Delete the stored synthetic datasets, and keep the scores, the figures and the model."""
    log:
        f"{RUN}/logs/clean.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        directories=[f"{WORK}/twins", f"{WORK}/pairs"],
    shell:
        "rm -rfv {params.directories:q} > {log:q}"
