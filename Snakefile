# cohort → blocks → model → synthetic datasets → imputations → scores → figures and report

import json
import os

from snakemake.utils import min_version

from blockmiss.errors import handle_input_errors
from blockmiss.pipeline.config import build_regression_options, load_config
from blockmiss.pipeline.slurm import install_slurm_error_reporting
from blockmiss.pipeline.yaml_files import write_yaml

min_version("9.27")

if os.name == "nt":
    raise SystemExit("Error: the workflow does not run on Windows. Run it under WSL.")
if any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method):
    raise SystemExit("Error: omit --sdm conda, and activate envs/environment.yaml's environment.")


install_slurm_error_reporting()

# The files are parsed again, because Snakemake accepts duplicate keys and reads `31_0` as 310.
with handle_input_errors():
    if workflow.remote_exec:
        # The user may have edited the config since the run started, so read the saved copy.
        RESOLVED_CONFIG = load_config([os.environ["BLOCKMISS_CONFIG"]])
    else:
        CONFIG_FILES = json.loads(os.getenv("BLOCKMISS_CONFIG_FILES", "[]"))  # from `blockmiss run`
        CONFIG_FILES += workflow.config_settings.configfiles
        RESOLVED_CONFIG = load_config(CONFIG_FILES, workflow.config_settings.config)
config.update(RESOLVED_CONFIG, regression=build_regression_options(RESOLVED_CONFIG))
os.environ["BLOCKMISS_CONFIG"] = os.path.abspath(f"results/{config['name']}/config.yaml")


envvars:
    "BLOCKMISS_CONFIG",


include: "workflow/rules/common.smk"
include: "workflow/rules/resources.smk"
include: "workflow/rules/analysis.smk"
include: "workflow/rules/simulation.smk"
include: "workflow/rules/figures.smk"
include: "workflow/rules/cohort_figures.smk"
include: "workflow/rules/check.smk"
include: "workflow/rules/selection.smk"
include: "workflow/rules/siims.smk"
include: "workflow/rules/traps.smk"
include: "workflow/rules/regression.smk"
include: "workflow/rules/outputs.smk"
include: "workflow/rules/filling.smk"
include: "workflow/rules/published.smk"


onstart:
    write_yaml(f"{RUN}/config.yaml", RESOLVED_CONFIG)


rule all:
    default_target: True
    input:
        list_rule_outputs([*REPORTED_RULES, "report"]),
        f"{RUN}/model.json",
        f"{RUN}/scores.parquet",
