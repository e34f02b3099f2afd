# Paths and fingerprints that the stages share.

from pathlib import Path

from blockmiss.pipeline.config import resolve_path, get_method_spec, build_read_options
from blockmiss.pipeline.fingerprints import compute_file_fingerprints, find_method_files
from blockmiss.numerics.digests import compute_code_digest, get_module_path
from blockmiss.pipeline.grid import MethodSetting, list_candidates
from blockmiss.imputation import DEFAULT_SINGLE, MULTIPLE
from blockmiss.formats.project_root import PROJECT_ROOT

RUN = f"results/{config['name']}"
WORK = f"{RUN}/work"
ENVIRONMENT = str(PROJECT_ROOT / "envs" / "environment.yaml")
HAS_COHORT = not config["model"]
IS_EXAMPLE_COHORT = HAS_COHORT and not config["cohort"]["path"]
GENERATOR = "paper" if IS_EXAMPLE_COHORT and config["generator"] == "auto" else config["generator"]
REPLICATES = range(1, config["replicates"] + 1)
COMPARED_CANDIDATES = list_candidates(config)
BASELINE_CANDIDATE = MethodSetting("mean", {})  # the real-data check always includes it
CANDIDATES = {
    (candidate.method, candidate.slug): candidate
    for candidate in [*COMPARED_CANDIDATES, BASELINE_CANDIDATE]
}
UKB_FILES = sorted((PROJECT_ROOT / "config" / "ukb").iterdir())
CONVENTION_FILES = sorted((PROJECT_ROOT / "config" / "conventions").iterdir())
LEARNER_FILES = [file for name in MULTIPLE for file in find_method_files(name)]
EXAMPLE_COHORT_FILES = [
    f"{RUN}/standin/cohort.parquet",
    f"{RUN}/standin/dictionary.csv",
] * IS_EXAMPLE_COHORT

# Users' files are params and not inputs, so their names need not be safe as Snakemake patterns.
with handle_input_errors():
    if IS_EXAMPLE_COHORT:
        READ_OPTIONS = {
            "path": EXAMPLE_COHORT_FILES[:1],
            "dictionary": EXAMPLE_COHORT_FILES[1],
            "id": "eid",
        }
        SOURCE_DESCRIPTION, INPUT_FINGERPRINTS = "a synthetic stand-in for UK Biobank", []
    else:
        READ_OPTIONS = build_read_options(config)
        SOURCE_DESCRIPTION = ", ".join(Path(path).name for path in READ_OPTIONS["path"][:3])
        SOURCE_DESCRIPTION += " and others" if len(READ_OPTIONS["path"]) > 3 else ""
        INPUT_FINGERPRINTS = compute_file_fingerprints(
            filter(None, [*READ_OPTIONS["path"], READ_OPTIONS["dictionary"]])
        )
    if config["model"]:
        IS_UKB = config["model"] in ("ukb", "ukb_wide_core")
        INPUT_FINGERPRINTS = compute_file_fingerprints(
            UKB_FILES if IS_UKB else [resolve_path(config["model"])]
        )
    METHOD_FILES = {
        name: find_method_files(get_method_spec(config, name))
        for name in {*(method for method, _ in CANDIDATES), config["impute"]["method"]}
    }
COHORT_PARAMS = {"reading": READ_OPTIONS, "stamps": INPUT_FINGERPRINTS}


wildcard_constraints:
    replicate=r"(real-|twin-)?\d+",
    method=r"[^/]+",
    setting=r"[^/]+",


def compute_script_digest(script, *dependencies):
    """Return a digest of `script`, its imports and `dependencies`, which Snakemake does not track."""
    return compute_code_digest(PROJECT_ROOT / "scripts" / f"{script}.py", *dependencies)


def wrap_literal_param(value):
    """Wrap a param that holds users' text, whose braces Snakemake would expand as wildcards."""
    return lambda wildcards: value


def get_candidate(wildcards):
    return CANDIDATES[wildcards.method, wildcards.setting]


def get_imputation_priority(wildcards):
    """Return a priority that starts slow jobs first. It is negative, so generation precedes all."""
    options = {} if wildcards.method in config["imputers"] else get_candidate(wildcards).options
    relative_cost = options.get("k", 0) + (100 + 100 * options["rank"] if "rank" in options else 0)
    return -1 / (1 + relative_cost + {"gaussian": 200, "auto": 400}.get(wildcards.method, 0))


def build_imputer_params(wildcards):
    """Return the method, options and code digest of one imputation job, and of no other method."""
    return {
        "method": get_method_spec(config, wildcards.method),
        "options": get_candidate(wildcards).options,
        "code": compute_script_digest("impute", *METHOD_FILES[wildcards.method]),
    }


def list_loss_jobs(replicate, candidates=None):
    """Return (score columns, losses path) for each of `candidates` on the table `replicate`."""
    return [
        (
            {"method": candidate.method, "setting": candidate.setting},
            f"{WORK}/losses/{replicate}/{candidate.method}/{candidate.slug}.npz",
        )
        for candidate in candidates or COMPARED_CANDIDATES
    ]


def get_caption_path(name):
    return str(PROJECT_ROOT / "workflow" / "report" / f"{name}.rst")


def declare_figure(name):
    return {
        "pdf": f"{RUN}/figures/{name}.pdf",
        "png": report(
            f"{RUN}/figures/{name}.png", get_caption_path(name), "Figures", labels={"name": name}
        ),
    }


def declare_table(name):
    return report(
        f"{RUN}/tables/{name}.csv", get_caption_path(name), "Tables", labels={"name": name}
    )


def list_rule_outputs(rule_names):
    return [path for name in rule_names for path in getattr(rules, name).output]


def build_selection_params(wildcards):
    """Return a method's settings, of which the job selects the best in the simulation's summary."""
    return {
        "method": get_method_spec(config, wildcards.method),
        "settings": {
            candidate.setting: candidate.options
            for candidate in COMPARED_CANDIDATES
            if candidate.method == wildcards.method
        },
        "code": compute_script_digest("select_variables", *METHOD_FILES.get(wildcards.method, [])),
    }


def split_replicates(replicates, size):
    """Return ranges such as `1-50`, of at most `size`, that cover 1 to `replicates`."""
    return [
        f"{first}-{min(first + size - 1, replicates)}" for first in range(1, replicates + 1, size)
    ]


def get_cdc_path(component, cycle):
    stem = format_file_stem(component, cycle)
    if NHANES["folder"]:
        return find_file(resolve_path(NHANES["folder"]), stem)
    return f"results/downloads/{cycle}/{stem}.xpt"


def list_validation_files(wildcards):
    components = TRAP_COMPONENTS if wildcards.trap == "nhanes" else []
    return [get_cdc_path(component, NHANES["cycles"][0]) for component in components]


def list_siims_batch_files(wildcards):
    design = config["siims"][wildcards.study]
    return [
        f"{WORK}/trials/{wildcards.study}/{scenario}/{size['subjects']}/{method}/{batch}.parquet"
        for scenario in design["scenarios"]
        for size in design["sizes"]
        for method in METHODS[wildcards.study]
        for batch in split_replicates(size["replicates"], BATCH)
    ]


def list_nhanes_inputs(wildcards):
    return [f"{WORK}/nhanes_adults.parquet"] if wildcards.study == "nhanes" else []
