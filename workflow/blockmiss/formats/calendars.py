"""Dates and times in Stata, SPSS and SAS: numbers whose display format gives their unit."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

# Time units, in microseconds.
_MILLISECOND = 1000
_SECOND = 1000 * _MILLISECOND
_DAY = 86_400 * _SECOND

_STATA_EPOCH = "1960-01-01"
_SPSS_EPOCH = "1582-10-14"
_SAS_EPOCH = "1960-01-01"
_SAS_DATE_FORMATS = (
    "DATE|DAY|DDMMYY|DOWNAME|JULDAY|JULIAN|MMDDYY|MMYY|MONNAME|MONTH|MONYY|QTR|WEEKDATE|WEEKDATX|"
    "WEEKDAY|WEEK[UVW]|WORDDATE|WORDDATX|YEAR|YYMM|YYMMDD|YYMON|YYQ|YYQR|[BE]8601DA|IS8601DA|NLDATE.*"
)


@dataclass(frozen=True)
class Calendar:
    """The encoding of times as a count of units since an epoch.

    Attributes:
        pattern: A regular expression for the display formats that use this encoding.
        epoch: The time that 0 represents, or None for durations.
        unit_microseconds: The length of a unit, if it is fixed.
        unit_months: The length of a unit, if it is a number of months. An encoding with neither
            unit, such as Stata's business days, cannot be converted.
        output_format: The display format that is written.
        is_date: Whether the display formats show no time of day.
    """

    pattern: str
    epoch: str | None
    unit_microseconds: int = 0
    unit_months: int = 0
    output_format: str = ""
    is_date: bool = False

    def to_times(self, numbers: pd.Series) -> pd.Series:
        is_observed = numbers.notna().to_numpy()
        counts = numbers.to_numpy(float, na_value=0)
        if self.unit_months:
            times = np.datetime64(self.epoch, "M") + (counts * self.unit_months).astype("m8[M]")
        elif self.unit_microseconds:
            # The parts are scaled separately, because a double cannot hold all the microseconds.
            integer_part = np.floor(counts)
            remainder = np.rint((counts - integer_part) * self.unit_microseconds).astype(np.int64)
            microseconds = integer_part.astype(np.int64) * self.unit_microseconds + remainder
            times = microseconds.astype("m8[us]")
            if self.epoch:
                times = np.datetime64(self.epoch, "us") + times
        else:
            return numbers
        converted = pd.Series(times.astype("M8[us]" if self.epoch else "m8[us]"), numbers.index)
        converted = converted.where(is_observed)
        if self.is_date and (converted.dt.normalize() == converted)[is_observed].all():
            return converted.dt.date.where(is_observed, None)
        return converted

    def to_numbers(self, times: pd.Series) -> pd.Series:
        if self.epoch:
            elapsed = times.to_numpy("M8[us]") - np.datetime64(self.epoch, "us")
        else:
            elapsed = times.to_numpy("m8[us]")
        counts, remainders = np.divmod(elapsed.astype(np.int64), self.unit_microseconds)
        numbers = pd.Series(counts + remainders / self.unit_microseconds, times.index)
        return numbers.where(times.notna())


# Each program's first three calendars are those for writing dates, datetimes and durations.
CALENDARS = {
    "stata": [
        Calendar(r"%-?t?d.*", _STATA_EPOCH, _DAY, output_format="%td", is_date=True),
        Calendar(r"%-?t[cC].*", _STATA_EPOCH, _MILLISECOND, output_format="%tc"),
        Calendar(r"(?!)", None, _SECOND),  # Stata has no duration format, so this never matches
        Calendar(r"%-?tm.*", _STATA_EPOCH, unit_months=1, is_date=True),
        Calendar(r"%-?tq.*", _STATA_EPOCH, unit_months=3, is_date=True),
        Calendar(r"%-?th.*", _STATA_EPOCH, unit_months=6, is_date=True),
        Calendar(r"%-?t.*", None),
    ],
    "spss": [
        Calendar(
            r"([AEJS]?DATE|[QM]O?YR|WKYR)[\d.]*",
            _SPSS_EPOCH,
            _SECOND,
            output_format="DATE11",
            is_date=True,
        ),
        Calendar(r"(DATETIME|YMDHMS)[\d.]*", _SPSS_EPOCH, _SECOND, output_format="DATETIME20"),
        Calendar(r"[DM]?TIME[\d.]*", None, _SECOND, output_format="TIME11"),
    ],
    "sas": [
        Calendar(
            rf"({_SAS_DATE_FORMATS})[BCDNPS]?[\d.]*",
            _SAS_EPOCH,
            _DAY,
            output_format="DATE9",
            is_date=True,
        ),
        Calendar(
            r"(DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|NLDATM.*|([BE]|IS)8601D[NTXZ])[\d.]*",
            _SAS_EPOCH,
            _SECOND,
            output_format="DATETIME20",
        ),
        Calendar(
            r"(TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601T[MXZ])[\d.]*",
            None,
            _SECOND,
            output_format="TIME11",
        ),
    ],
}


def find_calendar(program: str, display_format: str | None) -> Calendar | None:
    """Return the calendar of `display_format`, or None if it is not a format for times."""
    for calendar in CALENDARS[program]:
        if re.fullmatch(calendar.pattern, display_format or ""):
            return calendar
    return None


def encode_times(program: str, values: pd.Series) -> tuple[pd.Series, str] | None:
    """Return `values` as numbers of `program`, and their display format; None if not times."""
    date_calendar, datetime_calendar, duration_calendar = CALENDARS[program][:3]
    object_type = (
        pd.api.types.infer_dtype(values.astype(object)) if values.dtype.kind == "O" else ""
    )
    if object_type == "time":
        values = pd.to_timedelta(values.astype(object).map(str, na_action="ignore"))
    elif object_type == "timedelta":
        values = pd.to_timedelta(values)
    elif object_type in ("date", "datetime"):
        values = pd.to_datetime(values)
    if values.dtype.kind == "m":
        calendar = duration_calendar
    elif values.dtype.kind == "M":
        calendar = date_calendar if object_type == "date" else datetime_calendar
        if getattr(values.dtype, "tz", None):
            values = values.dt.tz_localize(None)
    else:
        return None
    return calendar.to_numbers(values), calendar.output_format
