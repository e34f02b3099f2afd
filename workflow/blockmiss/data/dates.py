"""Conversion of dates and durations to days, and back to a column's own representation."""

from typing import Any

import numpy as np
import pandas as pd

from blockmiss.numerics.arrays import Float64Array

ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d([ T].*)?"
_EPOCH = pd.Timestamp("1970-01-01", tz="UTC").as_unit("us")
_DAY = pd.Timedelta(days=1).as_unit("us")
_MICROSECONDS_PER_DAY = 86_400e6
# The range of YYYYMMDD numbers that are taken for dates: every living subject's birth and more.
_MIN_DATE_NUMBER = 1850_00_00
_MAX_DATE_NUMBER = 2100_00_00
_DATE_NUMBER_FORMAT = "%Y%m%d"
_DURATION_TYPES = ("timedelta64", "timedelta")
_DATE_TYPES = ("datetime64", "datetime", "date")


def is_temporal(cells: pd.Series) -> bool:
    """Return whether `cells` hold dates or durations as such, not as text or numbers."""
    return cells.dtype.kind in "mM" or (
        cells.dtype.kind == "O" and _infer_type(cells) in (*_DATE_TYPES, *_DURATION_TYPES)
    )


def convert_to_days(cells: pd.Series) -> pd.Series:
    """Convert durations to days, and dates or ISO 8601 text to days since 1970-01-01 UTC.

    A cell that is neither becomes NaN.
    """
    if _is_duration(cells):
        return (pd.to_timedelta(cells).astype("m8[us]") / _DAY).astype(float)
    times = pd.to_datetime(cells, utc=True, format="ISO8601", errors="coerce")
    return ((times.astype("datetime64[us, UTC]") - _EPOCH) / _DAY).astype(float)


def parse_date_numbers(values: Float64Array) -> Float64Array | None:
    """Return days since 1970-01-01 if all observed `values` are YYYYMMDD dates, or else None."""
    minimum = np.fmin.reduce(values, initial=np.inf)
    if not _MIN_DATE_NUMBER < minimum < _MAX_DATE_NUMBER:
        return None
    indices, distinct = pd.factorize(values)
    if distinct.max() >= _MAX_DATE_NUMBER or (distinct % 1).any():
        return None
    text = pd.Series(distinct.astype(int).astype(str))
    times = pd.to_datetime(text, format=_DATE_NUMBER_FORMAT, errors="coerce")
    return None if times.hasnans else np.append(convert_to_days(times), np.nan)[indices]


def convert_from_days(days: Float64Array, template: pd.Series) -> Any | None:
    """Invert `convert_to_days` or `parse_date_numbers` for the column `template`.

    Return an array with the shape of `days` in `template`'s representation, or None if `template`
    holds no dates or durations. Missing codes among its cells are allowed.
    """
    if is_temporal(template):
        return _convert_to_temporal(days, template)
    if template.dtype.kind in "iuf":
        numbers = np.asarray(template.array, float)
        if not np.fmax.reduce(numbers, initial=0) > _MIN_DATE_NUMBER:
            return None
        is_date = template.between(_MIN_DATE_NUMBER, _MAX_DATE_NUMBER).fillna(False)
        # Day counts are far below any YYYYMMDD number, which tells them from imputed amounts.
        if days.max() >= _MIN_DATE_NUMBER / 100 or not _is_majority(is_date, template):
            return None
        if parse_date_numbers(template[is_date].to_numpy(float)) is None:
            return None
        return _format_days(np.rint(days), _DATE_NUMBER_FORMAT).astype(int)
    text = pd.Series(template.dropna().unique()).astype("str").str.strip()
    if len(iso_text := text[text.str.fullmatch(ISO_DATE_PATTERN)]):
        return _format_days(days, _infer_iso_format(iso_text, days))
    if days.max() < _MIN_DATE_NUMBER / 100 and text.str.fullmatch(r"\d{8}").any():
        dates = convert_from_days(days, pd.to_numeric(text, errors="coerce"))
        return None if dates is None else dates.astype(str).astype(object)
    return None


def _infer_type(cells: pd.Series) -> str:
    return str(pd.api.types.infer_dtype(cells))


def _is_duration(cells: pd.Series) -> bool:
    return cells.dtype.kind == "m" or _infer_type(cells) in _DURATION_TYPES


def _is_majority(is_selected: pd.Series, cells: pd.Series) -> bool:
    return bool(2 * cells[is_selected].nunique() > cells.nunique()) if is_selected.any() else False


def _convert_to_durations(days: Float64Array) -> pd.Series:
    return pd.Series(np.rint(days * _MICROSECONDS_PER_DAY).astype("m8[us]"))


def _convert_to_temporal(days: Float64Array, template: pd.Series) -> Any:
    values = _convert_to_durations(days)
    if not _is_duration(template):
        observed = template.dropna()
        time_zone = getattr(observed.iloc[0] if len(observed) else template.dtype, "tzinfo", None)
        time_zone = time_zone or getattr(template.dtype, "tz", None)
        values = (_EPOCH + values).dt.tz_convert(time_zone)
    if template.dtype == object and _infer_type(template) == "date":
        return values.dt.round("D").dt.date.to_numpy()
    return values.dt.round("s").astype(template.dtype).array


def _infer_iso_format(iso_text: pd.Series, days: Float64Array) -> str:
    """Return the format of a date, with a time if `iso_text` has times or `days` has fractions."""
    if not (days % 1).any() and (iso_text.str.len() == len("1970-01-01")).all():
        return "%Y-%m-%d"
    separator = "T" if iso_text.str.contains("T").any() else " "
    zone = "Z" if iso_text.str.contains(r":.*[Z+-]").any() else ""
    return f"%Y-%m-%d{separator}%H:%M:%S{zone}"


def _format_days(days: Float64Array, date_format: str) -> np.ndarray:
    times = (_EPOCH + _convert_to_durations(days)).dt.round("s")
    return np.asarray(times.dt.strftime(date_format), object)
