"""The replicate runner of the SIIMS studies, the validation study and the method comparison."""

import logging
from collections.abc import Callable, Iterable, Sequence

import pandas as pd
from numpy.random import Generator

from blockmiss.errors import InputError
from blockmiss.numerics.streams import create_rng, derive_seed
from blockmiss.numerics.threads import use_threads
from blockmiss.numerics.timing import measure_cpu_time

log = logging.getLogger(__name__)


def run_replicates[SampleT](
    generate_sample: Callable[[Generator], SampleT],
    analyze_sample: Callable[[SampleT, int], pd.DataFrame],
    replicates: Iterable[int],
    *,
    seed: int,
    stream_names: Sequence[object],
    analysis_stream_name: str = "draws",
    skip_input_errors: bool = False,
    threads: int | None = None,
) -> pd.DataFrame:
    """Generate and analyze one sample per replicate, and concatenate the estimates.

    A replicate's random streams depend only on `seed`, the stream names and its number, so the
    results do not depend on how a study is split into batches. Replicates run sequentially,
    because CPU time is measured for the whole process.

    Args:
        generate_sample: Returns a sample, given the replicate's random generator.
        analyze_sample: Returns a table of estimates, given a sample and a seed.
        replicates: The replicate numbers of this batch.
        seed: The study's seed.
        stream_names: Identify the design cell. Equal names give equal samples.
        analysis_stream_name: Identifies the seed passed to `analyze_sample` within a replicate.
        skip_input_errors: If true, a replicate whose analysis raises `InputError` is logged and
            has no rows. An error in `generate_sample` always propagates.
        threads: The thread limit within a replicate. None keeps the current limit.

    Returns:
        The rows of `analyze_sample`, with the columns `replicate` and `seconds` (the CPU time of
        the analysis) appended. The table is empty if every replicate was skipped.
    """
    tables = []
    with use_threads(threads):
        for replicate in replicates:
            log.info("Replicate %d", replicate)
            sample = generate_sample(create_rng(seed, *stream_names, replicate))
            analysis_seed = derive_seed(seed, *stream_names, replicate, analysis_stream_name)
            try:
                with measure_cpu_time() as clock:
                    estimates = analyze_sample(sample, analysis_seed)
            except InputError as error:
                if not skip_input_errors:
                    raise
                log.warning("Skipped replicate %d: %s", replicate, error)
            else:
                tables.append(estimates.assign(replicate=replicate, seconds=clock.seconds))
    if not tables:
        return pd.DataFrame({"replicate": pd.Series(dtype=int), "seconds": pd.Series(dtype=float)})
    return pd.concat(tables, ignore_index=True)
