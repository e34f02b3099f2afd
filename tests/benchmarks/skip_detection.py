"""False alarms, power and speed of the skip detection."""

import time

import numpy as np

from tests.data_model.skip_tables import (
    detect_patterns,
    encode_frame,
    simulate_age_limit,
    simulate_block_table,
    simulate_cohort,
)

SUBJECT_COUNTS = (100, 300, 1000, 5000)


def count_false_alarms(coefficient, table_count):
    tables = (
        simulate_cohort(seed, SUBJECT_COUNTS[seed % len(SUBJECT_COUNTS)], coefficient)
        for seed in range(table_count)
    )
    return sum(bool(detect_patterns(encode_frame(frame))) for frame in tables)


def measure_power(subject_count, exception_rate, table_count=50):
    tables = (
        simulate_age_limit(seed, subject_count, exception_rate) for seed in range(table_count)
    )
    return np.mean(["answer" in detect_patterns(encode_frame(frame)) for frame in tables])


def measure_seconds(data):
    start = time.process_time()
    detect_patterns(data)
    return time.process_time() - start


def measure_skip_detection():
    for coefficient, table_count in ((0, 2000), (1, 400), (2, 400), (3, 400)):
        alarm_count = count_false_alarms(coefficient, table_count)
        print(f"Log odds ratio {coefficient} per SD: {alarm_count} of {table_count} tables")
    for subject_count in (200, 500, 3000):
        powers = [measure_power(subject_count, rate) for rate in (0, 0.01)]
        print(f"Power with {subject_count} subjects, without and with 1% exceptions:", *powers)
    data = encode_frame(simulate_block_table())
    print(f"9,000 x 420: {min(measure_seconds(data) for _ in range(5)):.3f} s of CPU")
