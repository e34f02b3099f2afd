from blockmiss.commands.snakemake_log import describe_failure, parse_log


def format_failed_logs(*paths):
    return [f"    log: {path} (check log file(s) for error details)" for path in paths]


def test_group_failure_omits_the_raw_log_successful_jobs_and_retried_attempts(tmp_path):
    (tmp_path / "slurm_logs").mkdir()
    logs = {
        "slurm_logs/77.log": "Building DAG of jobs...",
        "generate.log": "2026-01-31 12:00:00,000 Done in 1.0 s, with 200 MB at the peak",
        "impute.log": "2026-01-31 12:00:01,000 k must be at least 1.",
    }
    for name, text in logs.items():
        (tmp_path / name).write_text(text)
    timeout = "SLURM ended the job for impute with the state TIMEOUT."
    log_lines = format_failed_logs(*(tmp_path / name for name in logs))
    lines = [f"SLURM error in job a-1: {timeout}", *log_lines]
    assert describe_failure(parse_log(lines)) == timeout

    lines += [
        "Trying to restart job a-1.",
        "SLURM error in job b-2: SLURM ended the job for impute with the state FAILED.",
    ]
    expected = f"k must be at least 1.\n(in {tmp_path / 'impute.log'})"
    assert describe_failure(parse_log(lines)) == expected
