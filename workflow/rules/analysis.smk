# From a cohort to a model (paper §2.3).


if IS_EXAMPLE_COHORT:

    rule standin:
        """Generate the example cohort from UK Biobank's published parameters."""
        output:
            cohort=READ_OPTIONS["path"][0],
            dictionary=READ_OPTIONS["dictionary"],
        log:
            f"{RUN}/logs/standin.log",
        benchmark:
            f"{RUN}/benchmarks/standin.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=require_fixed_memory(
                estimate_megabytes(
                    config["standin"]["subjects"],
                    sum(config["standin"]["variables"]),
                    copies=1.5,
                    squares=0,
                )
            ),
            runtime=require_fixed_minutes(30),
        params:
            code=compute_script_digest("standin", *UKB_FILES),
            sizes={key: config["standin"][key] for key in ("subjects", "variables", "core")},
            seed=config["seed"],
        script:
            "../../scripts/standin.py"


if HAS_COHORT:

    rule read:
        """Validate the table, infer each variable's type, and store it as arrays."""
        input:
            EXAMPLE_COHORT_FILES,
        output:
            cohort=directory(f"{WORK}/cohort"),
            passed_over=f"{WORK}/passed_over.json",
            shape=f"{WORK}/cohort_shape.json",
        log:
            f"{RUN}/logs/read.log",
        benchmark:
            f"{RUN}/benchmarks/read.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=scale_by_file_size(1500, 8),
            runtime=scale_by_file_size(10, 0.01),
        params:
            code=compute_script_digest("read", *CONVENTION_FILES),
            cohort=wrap_literal_param(COHORT_PARAMS),
        script:
            "../../scripts/read.py"

    rule cluster:
        """Cluster the variables by their missingness patterns."""
        input:
            cohort=f"{WORK}/cohort",
            shape=f"{WORK}/cohort_shape.json",
        output:
            f"{WORK}/blocks.npz",
        log:
            f"{RUN}/logs/cluster.log",
        benchmark:
            f"{RUN}/benchmarks/cluster.tsv"
        conda:
            ENVIRONMENT
        threads: MAX_THREADS
        resources:
            mem_mb=scale_memory_by_shape(copies=0.3, squares=2.2),
            runtime=scale_minutes_by_shape(per_cell=5, per_pair=0.3),
        params:
            code=compute_script_digest("cluster"),
            clusters=config["clusters"],
            refine=config["refine"],
        script:
            "../../scripts/cluster.py"

    rule estimate:
        """Estimate the generative model."""
        input:
            cohort=f"{WORK}/cohort",
            shape=f"{WORK}/cohort_shape.json",
            blocks=f"{WORK}/blocks.npz",
        output:
            model=f"{RUN}/model.json",
            correlation=[] if GENERATOR == "paper" else f"{RUN}/model.correlation.npy",
            shape=f"{WORK}/twin_shape.json",
        log:
            f"{RUN}/logs/estimate.log",
        benchmark:
            f"{RUN}/benchmarks/estimate.tsv"
        conda:
            ENVIRONMENT
        threads: MAX_THREADS
        resources:
            mem_mb=scale_memory_by_shape(copies=2, squares=1),
            runtime=scale_minutes_by_shape(per_cell=100),
        params:
            code=compute_script_digest("estimate"),
            options=config["estimation"],
            source=wrap_literal_param(SOURCE_DESCRIPTION),
            subjects=config["subjects"],
            generator=GENERATOR,
            seed=config["seed"],
        script:
            "../../scripts/estimate.py"

else:

    rule adopt:
        """Load a saved model, or UK Biobank's published parameters."""
        output:
            model=f"{RUN}/model.json",
            shape=f"{WORK}/twin_shape.json",
        log:
            f"{RUN}/logs/adopt.log",
        benchmark:
            f"{RUN}/benchmarks/adopt.tsv"
        conda:
            ENVIRONMENT
        resources:
            mem_mb=require_fixed_memory(),
            runtime=require_fixed_minutes(),
        params:
            code=compute_script_digest("adopt"),
            model=wrap_literal_param(resolve_path(config["model"])),
            stamps=INPUT_FINGERPRINTS,
            subjects=config["subjects"],
            generator=GENERATOR,
        script:
            "../../scripts/adopt.py"
