"""The context of every script: logging, the thread limit, and error reporting."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from blockmiss.errors import InputError
from blockmiss.numerics.memory import describe_memory_error
from blockmiss.numerics.threads import use_threads
from blockmiss.numerics.usage import disable_final_collection, get_peak_megabytes


@contextmanager
def run_job(snakemake: Any) -> Iterator[None]:
    """Log to `snakemake.log[0]`, whose last entry `blockmiss run` reads as the job's outcome."""
    disable_final_collection()
    logging.basicConfig(
        filename=snakemake.log[0], filemode="w", format="%(asctime)s %(message)s", encoding="utf-8"
    )
    logging.captureWarnings(True)
    logger = logging.getLogger("blockmiss")
    logger.setLevel(logging.INFO)
    start_time = time.perf_counter()
    try:
        with use_threads(snakemake.threads):
            yield
    except (InputError, MemoryError) as error:
        message = describe_memory_error(error) if isinstance(error, MemoryError) else str(error)
        logger.error("%s", message)
        sys.exit(f"Error: {message}")
    except Exception:
        logger.exception("Failed")
        raise
    elapsed_seconds = time.perf_counter() - start_time
    logger.info("Done in %.1f s, with %.0f MB at the peak", elapsed_seconds, get_peak_megabytes())
