# A compact digest of a run, and the figure of the published scores.


rule digest:
    """Rounded scores, each job's time and memory, and the libraries' versions."""
    input:
        scores=f"{RUN}/scores.parquet",
        shape=f"{WORK}/twin_shape.json",
        last_job=f"{RUN}/report.html",
    output:
        scores=f"{RUN}/digest/scores.parquet",
        jobs=f"{RUN}/digest/jobs.csv",
        versions=f"{RUN}/digest/versions.csv",
    log:
        f"{RUN}/logs/digest.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=estimate_scores_memory,
    params:
        code=compute_script_digest("digest"),
        benchmarks=lambda wildcards, input: Path(input.scores).with_name("benchmarks"),
    script:
        "../../scripts/digest.py"


rule published_violins:
    """Figure 7 at full size, with no simulation."""
    input:
        scores=PROJECT_ROOT / "results" / "published" / "paper" / "scores.parquet",
    output:
        multiext(f"{RUN}/figures/published_violins", ".pdf", ".png"),
    log:
        f"{RUN}/logs/published_violins.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        code=compute_script_digest("plot_violins"),
        only=None,
    script:
        "../../scripts/plot_violins.py"
