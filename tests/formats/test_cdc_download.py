"""Validation of a downloaded SAS transport file."""

import pytest

import blockmiss as bm
from blockmiss.studies.siims.cdc import _XPORT_SIGNATURE, _validate_download


def test_download_must_end_at_a_record_boundary(tmp_path):
    path = tmp_path / "DEMO.xpt"
    path.write_bytes(_XPORT_SIGNATURE.ljust(160))
    _validate_download(path, path.name, None)
    path.write_bytes(_XPORT_SIGNATURE.ljust(150))
    with pytest.raises(bm.InputError, match="truncated after 150 bytes"):
        _validate_download(path, path.name, None)
