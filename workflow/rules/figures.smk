# The simulation's figures and tables, with one rule for each.

PAPER_METHODS = ["mean", "softimpute", "iterative"]


rule violins:
    """Figure 7."""
    input:
        scores=f"{RUN}/scores.parquet",
        shape=f"{WORK}/twin_shape.json",
    output:
        **declare_figure("violins"),
    log:
        f"{RUN}/logs/violins.log",
    benchmark:
        f"{RUN}/benchmarks/violins.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=estimate_scores_memory,
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("plot_violins"),
        only=None,
    script:
        "../../scripts/plot_violins.py"


use rule violins as violins_paper with:
    output:
        **declare_figure("violins_paper"),
    log:
        f"{RUN}/logs/violins_paper.log",
    benchmark:
        f"{RUN}/benchmarks/violins_paper.tsv"
    params:
        code=compute_script_digest("plot_violins"),
        only=PAPER_METHODS,


rule summary:
    """Rank the methods."""
    input:
        scores=f"{RUN}/scores.parquet",
        costs=f"{WORK}/costs.parquet",
        shape=f"{WORK}/twin_shape.json",
    output:
        declare_table("summary"),
    log:
        f"{RUN}/logs/summary.log",
    benchmark:
        f"{RUN}/benchmarks/summary.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=estimate_scores_memory,
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("summarise"),
    script:
        "../../scripts/summarise.py"


rule cost:
    """Accuracy against cost."""
    input:
        summary=f"{RUN}/tables/summary.csv",
        model=f"{RUN}/model.json",
    output:
        **declare_figure("cost"),
    log:
        f"{RUN}/logs/cost.log",
    benchmark:
        f"{RUN}/benchmarks/cost.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("plot_cost"),
    script:
        "../../scripts/plot_cost.py"


rule projection:
    """The change that the projection made to each synthetic dataset's correlations."""
    input:
        expand(f"{WORK}/twins/{{replicate}}", replicate=REPLICATES),
    output:
        declare_table("projection"),
    log:
        f"{RUN}/logs/projection.log",
    benchmark:
        f"{RUN}/benchmarks/projection.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("tabulate_projection"),
    script:
        "../../scripts/tabulate_projection.py"


rule parameters:
    """Table 4."""
    input:
        model=f"{RUN}/model.json",
    output:
        declare_table("parameters"),
    log:
        f"{RUN}/logs/parameters.log",
    benchmark:
        f"{RUN}/benchmarks/parameters.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("tabulate_model"),
    script:
        "../../scripts/tabulate_model.py"
