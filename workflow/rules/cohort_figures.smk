# The figures and tables that describe a cohort, with one rule for each.

COHORT_FIGURES = {
    "categories": {},  # Figure 4
    "variable_missingness": {},  # Figure 5
    "subject_missingness": {},  # Figure 6
    "missingness_matrix": {"min_subjects": config["estimation"]["min_subjects"]},
}

if HAS_COHORT:

    rule dendrogram:
        """Figure 3."""
        input:
            blocks=f"{WORK}/blocks.npz",
        output:
            **declare_figure("dendrogram"),
        log:
            f"{RUN}/logs/dendrogram.log",
        benchmark:
            f"{RUN}/benchmarks/dendrogram.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=require_fixed_memory(),
            runtime=require_fixed_minutes(),
        params:
            code=compute_script_digest("plot_dendrogram"),
            source=wrap_literal_param(SOURCE_DESCRIPTION),
        script:
            "../../scripts/plot_dendrogram.py"

    for name, options in COHORT_FIGURES.items():

        rule:
            name:
                name
            input:
                cohort=f"{WORK}/cohort",
                shape=f"{WORK}/cohort_shape.json",
                blocks=f"{WORK}/blocks.npz",
            output:
                **declare_figure(name),
            log:
                f"{RUN}/logs/{name}.log",
            benchmark:
                f"{RUN}/benchmarks/{name}.tsv"
            conda:
                ENVIRONMENT
            resources:
                mem_mb=scale_memory_by_shape(copies=0.3),
                runtime=require_fixed_minutes(),
            params:
                code=compute_script_digest(
                    "plot_cohort", get_module_path(f"blockmiss.report.figures.{name}")
                ),
                source=wrap_literal_param(SOURCE_DESCRIPTION),
                options=options,
            script:
                "../../scripts/plot_cohort.py"

    rule auc_path:
        """AUC against λ."""
        input:
            model=f"{RUN}/model.json",
        output:
            **declare_figure("auc_path"),
        log:
            f"{RUN}/logs/auc_path.log",
        benchmark:
            f"{RUN}/benchmarks/auc_path.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=require_fixed_memory(),
            runtime=require_fixed_minutes(),
        params:
            code=compute_script_digest("plot_auc_path"),
        script:
            "../../scripts/plot_auc_path.py"

    rule cluster_sizes:
        """Table 1."""
        input:
            cohort=f"{WORK}/cohort",
            shape=f"{WORK}/cohort_shape.json",
            blocks=f"{WORK}/blocks.npz",
        output:
            declare_table("cluster_sizes"),
        log:
            f"{RUN}/logs/cluster_sizes.log",
        benchmark:
            f"{RUN}/benchmarks/cluster_sizes.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=scale_memory_by_shape(copies=0.2),
            runtime=require_fixed_minutes(),
        params:
            code=compute_script_digest("tabulate_clusters"),
        script:
            "../../scripts/tabulate_clusters.py"

    use rule parameters as core_best with:
        output:
            declare_table("core_best"),
        log:
            f"{RUN}/logs/core_best.log",
        benchmark:
            f"{RUN}/benchmarks/core_best.tsv"

    use rule parameters as core_chosen with:
        output:
            declare_table("core_chosen"),
        log:
            f"{RUN}/logs/core_chosen.log",
        benchmark:
            f"{RUN}/benchmarks/core_chosen.tsv"

    rule variables:
        """Each column's type and cluster, and the reason for any exclusion."""
        input:
            cohort=f"{WORK}/cohort",
            shape=f"{WORK}/cohort_shape.json",
            blocks=f"{WORK}/blocks.npz",
            model=f"{RUN}/model.json",
            passed_over=f"{WORK}/passed_over.json",
        output:
            declare_table("variables"),
        log:
            f"{RUN}/logs/variables.log",
        benchmark:
            f"{RUN}/benchmarks/variables.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=scale_memory_by_shape(copies=0.2),
            runtime=require_fixed_minutes(),
        params:
            code=compute_script_digest("tabulate_variables"),
            generator=GENERATOR,
        script:
            "../../scripts/tabulate_variables.py"
