# The validation study: regression scenarios with known coefficients.

TRAP_COMPONENTS = ["DEMO", "BMX", "BPX", "BIOPRO", "HDL", "GHB"]
VALIDATION_SCENARIOS = config["traps"]["scenarios"] + (["nhanes"] if "nhanes" in STUDIES else [])
VALIDATION_BATCH_SIZE = 150  # replicates per job, enough to amortize its start-up time


rule traps:
    """Coverage and bias of the default method and of complete cases."""
    input:
        [
            f"{WORK}/traps/{scenario}/{batch}.parquet"
            for scenario in VALIDATION_SCENARIOS
            for batch in split_replicates(config["traps"]["replicates"], VALIDATION_BATCH_SIZE)
        ],
    output:
        table=f"{RUN}/traps/performance.csv",
        figure=multiext(f"{RUN}/traps/traps", ".pdf", ".png"),
    log:
        f"{RUN}/logs/traps.log",
    benchmark:
        f"{RUN}/benchmarks/traps.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("summarize_validation"),
    script:
        "../../scripts/summarize_validation.py"


rule validation_batch:
    """Run a batch of one scenario's replicates."""
    input:
        lambda wildcards: [] if NHANES["folder"] else list_validation_files(wildcards),
    output:
        f"{WORK}/traps/{{trap}}/{{first}}-{{last}}.parquet",
    log:
        f"{RUN}/logs/traps/{{trap}}/{{first}}-{{last}}.log",
    benchmark:
        f"{RUN}/benchmarks/traps/{{trap}}/{{first}}-{{last}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("run_validation", *LEARNER_FILES),
        files=list_validation_files,
        m=config["traps"]["m"],
        seed=config["seed"],
    script:
        "../../scripts/run_validation.py"
