use jiff::tz::{TimeZone, offset};
use tenko_schemas::{Seconds, Time, spoken_duration};

#[test]
fn durations_are_read_as_people_type_them() {
    for (typed, seconds) in
        [("90", 90.0), (" 0.5 ", 0.5), ("250ms", 0.25), ("5M", 300.0), ("1h 30m", 5400.0), ("2 days", 172_800.0)]
    {
        assert_eq!(typed.parse(), Ok(Seconds(seconds)), "{typed}");
    }
    for typed in ["", "soon", "-1", "-5m", "NaN", "inf", "1e30", "1 month"] {
        typed.parse::<Seconds>().expect_err(typed);
    }
}

#[test]
fn moments_are_read_as_people_type_them() {
    let now: Time = "2027-01-02T10:00:00Z".parse().unwrap();
    let read = |typed| Time::parse_typed(typed, now, &TimeZone::fixed(offset(9))).map(|time| time.to_string());
    for (typed, meant) in [
        ("NOW", "2027-01-02T10:00:00.000Z"),
        ("2h ago", "2027-01-02T08:00:00.000Z"),
        ("90 minutes Ago", "2027-01-02T08:30:00.000Z"),
        ("2027-01-02T10:00:00.25+01:00", "2027-01-02T09:00:00.250Z"),
        ("2027-01-02 10:00", "2027-01-02T01:00:00.000Z"),
        ("2027-01-02", "2027-01-01T15:00:00.000Z"),
        ("20270102", "2027-01-01T15:00:00.000Z"),
        ("1801011200", "2027-01-27T00:53:20.000Z"),
        ("1798884000", "2027-01-02T10:00:00.000Z"),
    ] {
        assert_eq!(read(typed).as_deref(), Ok(meant), "{typed}");
    }
    // Each could be read in two ways.
    for typed in ["01/02/2027", "1798884000000", "2h"] {
        assert!(read(typed).expect_err(typed).contains("RFC 3339"));
    }
}

#[test]
fn durations_are_spoken_in_the_unit_that_suits_them() {
    let spoken = [-5, 550, 9_999, 119_999, 120_000, 3_600_000, 11_100_000, 187_200_000].map(spoken_duration);
    assert_eq!(spoken, ["0 s", "0.5 s", "9.9 s", "119 s", "2 min", "1 h", "3 h 5 min", "2 d 4 h"]);
}
