from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.tables.times import AmbiguousDate, format_time, format_times, parse_time, parse_times

TEN = datetime(2026, 3, 24, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-24T10:00:00Z",
        " 2026-03-24 10:00 ",
        "2026-03-24T12:00:00+02:00",
        "2026-03-24 10:00:00 +0000 UTC",
        "2026-03-24 10:00:00.000000000Z",
        "2026/03/24 10:00",
        "2026-03-24 12:00 GMT+2",
        "2026-03-24 06:00 EDT",
        "24/03/2026 10:00",
        "3/24/26, 10:00 AM",
        "24.03.2026 10:00:00",
        "24-Mar-2026 10:00",
        "March 24, 2026 10am",
        "Tue, 24 Mar 2026 10:00:00 GMT",
        "Tue Mar 24 2026 12:00:00 GMT+0200 (Eastern European Time)",
        "20260324100000",
        1774346400,
        "1774346400",
        1774346400.0,
        1774346400_000,
        1774346400_000_000,
        1774346400_000_000_000,
        46105 + 10 / 24,
        datetime(2026, 3, 24, 10),
    ],
)
def test_each_spelling_of_a_time_reads_the_same(value):
    assert parse_time(value) == TEN


def test_a_date_is_its_midnight_in_utc():
    assert {parse_time(each) for each in (date(2026, 3, 24), "2026-03-24", "20260324")} == {TEN.replace(hour=0)}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("March 2026", "not a whole date"),
        ("10:00", "not a whole date"),
        ("2026", "neither a date nor a Unix time"),
        ("2026-03-24 10:00 IST", "zone 'IST'"),
        ("10:00 03/04/2026", "does not start with its date"),
        ("2026-02-30", "not a time"),
        ("0001-01-01T00:00:00+05:00", "out of the range"),
        ("soon", "not a time"),
        (True, "not a time"),
        (None, "not a time"),
    ],
)
def test_what_is_not_one_time_is_refused_with_its_cause(value, cause):
    with pytest.raises(ValueError, match=cause):
        parse_time(value)


def test_day_and_month_are_never_guessed():
    with pytest.raises(AmbiguousDate, match="03 April or 04 March"):
        parse_time("03/04/2026")
    assert [parse_time("03/04/2026", order).month for order in ("dmy", "mdy")] == [4, 3]
    with pytest.raises(ValueError, match="no month 24"):
        parse_time("03/24/2026", "dmy")


@given(st.datetimes(timezones=st.just(UTC)))
def test_a_time_survives_being_written_alone_or_in_a_column(time):
    assert format_times([time, None]) == [format_time(time), None]
    assert parse_times([format_time(time)]) == [parse_time(format_time(time))] == [time]


@given(st.text("0123456789-/.:TZ+ AMPmar", max_size=25) | st.floats() | st.integers())
def test_any_value_gives_a_time_or_a_value_error(value):
    try:
        time = parse_time(value)
    except ValueError:
        return
    assert time.tzinfo is UTC


WRITTEN_TIMES = st.builds(
    lambda time, separator, fraction: time.isoformat(separator, "seconds") + fraction,
    st.datetimes(),
    st.sampled_from("T t"),
    st.from_regex(r"(\.[0-9]{1,9})?", fullmatch=True),
)
ZONES = st.lists(st.sampled_from(["", "Z", "+02:00", "-0530", "+00:00"]), min_size=1, max_size=2)


@given(st.lists(st.none() | WRITTEN_TIMES, max_size=4), ZONES)
def test_a_column_of_times_reads_as_each_does_alone(written, zones):
    values = [value and value + zone for value, zone in zip(written, zones * 4, strict=False)]
    try:
        expected = [value and parse_time(value) for value in values]
    except ValueError:
        with pytest.raises(ValueError, match="time"):
            parse_times(values)
    else:
        assert format_times(parse_times(values)) == format_times(expected)
