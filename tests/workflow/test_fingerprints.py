import pytest

from blockmiss import InputError
from blockmiss.pipeline.fingerprints import compute_file_fingerprints


def test_directory_fingerprint_tracks_data_files_and_ignores_metadata(tmp_path):
    with pytest.raises(InputError, match="no file in the directory"):
        compute_file_fingerprints([tmp_path])
    (partition := tmp_path / "site=1").mkdir()
    (partition / "a.parquet").write_text("first")
    fingerprints = compute_file_fingerprints([tmp_path])
    (tmp_path / "_SUCCESS").touch()
    (partition / "a.parquet").touch()
    assert compute_file_fingerprints([tmp_path]) == fingerprints

    (partition / "a.parquet").write_text("other")
    fingerprints += compute_file_fingerprints([tmp_path])
    (partition / "b.parquet").write_text("second")
    fingerprints += compute_file_fingerprints([tmp_path])
    partition.rename(tmp_path / "site=2")
    fingerprints += compute_file_fingerprints([tmp_path])
    assert len(set(fingerprints)) == 4
