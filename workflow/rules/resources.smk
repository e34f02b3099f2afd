# Memory and run time, estimated from the data's size and increased on each retry.

from blockmiss.formats.files import read_json
from blockmiss.imputation.lookup import get_method_class
from blockmiss.numerics.memory import (
    configure_allocators,
    get_memory_limit_megabytes,
    estimate_megabytes,
    require_memory,
)
from blockmiss.pipeline.fingerprints import list_data_files

# For the rules that run once. It equals `cores` in the SLURM profile.
MAX_THREADS = 8
# The peak of a chunked imputation, which does not grow with the table.
CHUNKED_MEGABYTES = 6000
# A single replicate would otherwise leave the second core idle.
REPLICATE_THREADS = max(config["threads"], 2 // config["replicates"])
IS_LOCAL = workflow.resource_settings.nodes is None and not workflow.remote_exec

# The jobs inherit the environment variables that this sets.
with handle_input_errors():
    configure_allocators()

# On one machine, the concurrent jobs must fit in its memory.
if IS_LOCAL and "mem_mb" not in workflow.global_resources:
    workflow.register_resource("mem_mb", get_memory_limit_megabytes())


def compute_memory_request(required_megabytes, attempt):
    """Reject a local job that cannot fit. Snakemake would cap its request and start it."""
    if IS_LOCAL:
        require_memory(required_megabytes, "This job")
    return int(required_megabytes * 1.5 ** (attempt - 1))


def compute_minutes_request(required_minutes, attempt):
    return int(required_minutes * 2 ** (attempt - 1))


def scale_memory_by_shape(copies, squares=0):
    """Return a resource function that applies `estimate_megabytes` to the rule's input `shape`."""
    return lambda wildcards, input, attempt: compute_memory_request(
        estimate_megabytes(**read_json(input.shape), copies=copies, squares=squares), attempt
    )


def require_fixed_memory(required_megabytes=1000):
    return lambda wildcards, attempt: compute_memory_request(required_megabytes, attempt)


def estimate_imputation_memory(wildcards, input, attempt):
    required_megabytes = get_method_class(wildcards.method).estimate_megabytes(
        **read_json(input.shape)
    )
    return compute_memory_request(required_megabytes, attempt)


def estimate_scores_memory(wildcards, input, attempt):
    """Allow 600 bytes for each row of scores: two mechanisms by three kinds of cell."""
    row_count = 6 * read_json(input.shape)["variables"] * len(CANDIDATES) * len(REPLICATES)
    return compute_memory_request(700 + 600e-6 * row_count, attempt)


def scale_minutes_by_shape(per_cell=0, per_pair=0):
    """Return a resource function for the rule's input `shape`, with a threefold margin.

    `per_cell` is the seconds for 10⁸ cells, and `per_pair` for 10¹¹ pairs of cells within rows.
    """

    def estimate_minutes(wildcards, input, attempt):
        shape = read_json(input.shape)
        cell_count = shape["subjects"] * shape["variables"]
        seconds = per_cell * cell_count / 1e8 + per_pair * cell_count * shape["variables"] / 1e11
        return compute_minutes_request(5 + 3 * seconds / 60, attempt)

    return estimate_minutes


def require_fixed_minutes(required_minutes=10):
    return lambda wildcards, attempt: compute_minutes_request(required_minutes, attempt)


def scale_by_file_size(base, per_megabyte):
    """Return a resource function for a rule that reads the cohort, whose shape is not yet known."""

    def estimate_resource(wildcards, attempt):
        files = [file for path in READ_OPTIONS["path"] for file in list_data_files(Path(path))]
        file_megabytes = sum(file.stat().st_size for file in files) / 1e6
        return int((base + per_megabyte * file_megabytes) * 2 ** (attempt - 1))

    return estimate_resource


def estimate_cohort_imputation_memory(wildcards, attempt):
    """A single Parquet file or directory is imputed in chunks, which bounds the memory."""
    paths = [Path(path) for path in READ_OPTIONS["path"]]
    is_chunked = len(paths) == 1 and (paths[0].suffix == ".parquet" or paths[0].is_dir())
    if not is_chunked:
        return scale_by_file_size(1500, 30)(wildcards, attempt)
    return min(scale_by_file_size(2000, 200)(wildcards, attempt), CHUNKED_MEGABYTES * attempt)


def get_shape_path(wildcards):
    is_real = wildcards.replicate.startswith("real")
    return f"{WORK}/{'real' if is_real else 'twin'}_shape.json"
