# The talk's two studies of SIIMS.

from blockmiss.studies.siims.cdc import format_file_stem, find_file
from blockmiss.studies.siims.methods import METHODS

SIIMS = f"{RUN}/siims"
NHANES = config["siims"]["nhanes"]
STUDIES = ["small", "nhanes"] if NHANES["folder"] or NHANES["download"] else ["small"]
STUDY_FIGURES = ["pattern", "bias", "rmse", "variance", "coverage", "run_time", "choices"]
BATCH = 50  # replicates per job, enough to amortize its start-up time

with handle_input_errors():
    CDC_FILES = [
        [get_cdc_path(component, cycle) for component in NHANES["components"]]
        for cycle in NHANES["cycles"]
    ]


wildcard_constraints:
    study="small|nhanes",
    figure="|".join(STUDY_FIGURES[1:]),
    scenario="[a-z]+",
    subjects=r"\d+",
    first=r"\d+",
    last=r"\d+",


rule siims:
    input:
        expand(f"{SIIMS}/{{study}}/{{figure}}.png", study=STUDIES, figure=STUDY_FIGURES),
        expand(f"{SIIMS}/{{study}}/{{table}}.csv", study=STUDIES, table=["performance", "choices"]),


rule download:
    """Download one CDC file. This is a local rule, since compute nodes are often offline."""
    output:
        r"results/downloads/{cycle,\d+}/{stem,\w+}.xpt",
    log:
        "results/downloads/{cycle}/{stem}.log",
    benchmark:
        "results/downloads/{cycle}/{stem}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        url=wrap_literal_param(NHANES["url"]),
    script:
        "../../scripts/download.py"


rule nhanes_adults:
    """Join and pool the CDC's files, and select the auxiliary variables."""
    input:
        [] if NHANES["folder"] else sum(CDC_FILES, []),
    output:
        f"{WORK}/nhanes_adults.parquet",
    log:
        f"{RUN}/logs/nhanes_adults.log",
    benchmark:
        f"{RUN}/benchmarks/nhanes_adults.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(2000),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("prepare_nhanes"),
        files=wrap_literal_param(CDC_FILES),
        stamps=lambda wildcards: NHANES["folder"] and compute_file_fingerprints(sum(CDC_FILES, [])),
        aliases=NHANES["aliases"],
        auxiliaries=NHANES["auxiliaries"],
    script:
        "../../scripts/prepare_nhanes.py"


rule siims_batch:
    """One method on a batch of replicates. Every method receives the same samples."""
    input:
        list_nhanes_inputs,
    output:
        f"{WORK}/trials/{{study}}/{{scenario}}/{{subjects}}/{{method}}/{{first}}-{{last}}.parquet",
    log:
        f"{RUN}/logs/trials/{{study}}/{{scenario}}/{{subjects}}/{{method}}/{{first}}-{{last}}.log",
    benchmark:
        f"{RUN}/benchmarks/trials/{{study}}/{{scenario}}/{{subjects}}/{{method}}/{{first}}-{{last}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=lambda wildcards, attempt: compute_minutes_request(
            10 + int(wildcards.subjects) / 25, attempt
        ),
    params:
        code=compute_script_digest("run_siims", *LEARNER_FILES),
        m=config["siims"]["m"],
        iterations=config["siims"]["iterations"],
        seed=config["seed"],
    script:
        "../../scripts/run_siims.py"


rule performance:
    """Bias, RMSE, variance, coverage, run time and choices."""
    input:
        list_siims_batch_files,
    output:
        performance=f"{SIIMS}/{{study}}/performance.csv",
        choices=f"{SIIMS}/{{study}}/choices.csv",
    log:
        f"{RUN}/logs/siims/{{study}}/performance.log",
    benchmark:
        f"{RUN}/benchmarks/siims/{{study}}/performance.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("tabulate_performance"),
    script:
        "../../scripts/tabulate_performance.py"


rule study_figure:
    input:
        performance=f"{SIIMS}/{{study}}/performance.csv",
        choices=f"{SIIMS}/{{study}}/choices.csv",
    output:
        multiext(f"{SIIMS}/{{study}}/{{figure}}", ".pdf", ".png"),
    log:
        f"{RUN}/logs/siims/{{study}}/{{figure}}.log",
    benchmark:
        f"{RUN}/benchmarks/siims/{{study}}/{{figure}}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("plot_study"),
    script:
        "../../scripts/plot_study.py"


rule study_pattern:
    input:
        list_nhanes_inputs,
    output:
        multiext(f"{SIIMS}/{{study}}/pattern", ".pdf", ".png"),
    log:
        f"{RUN}/logs/siims/{{study}}/pattern.log",
    benchmark:
        f"{RUN}/benchmarks/siims/{{study}}/pattern.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=require_fixed_memory(),
        runtime=require_fixed_minutes(),
    params:
        code=compute_script_digest("plot_pattern"),
        scenarios=config["siims"]["small"]["scenarios"],
        seed=config["seed"],
    script:
        "../../scripts/plot_pattern.py"
