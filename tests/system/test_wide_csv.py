"""A wide CSV file under `ulimit -v`."""

from tests.system.test_inputs_and_limits import run_with_address_space_limit, write_cohort


def test_wide_csv_is_read_within_the_address_space_limit(tmp_path):
    write_cohort(tmp_path, 100, 8000)
    arguments = ("regress", "cohort.csv", "x0 ~ x1", "-m", "2", "--include", "x0", "x1")
    process = run_with_address_space_limit(arguments, tmp_path, 2000)
    assert process.returncode == 0, process.stderr
