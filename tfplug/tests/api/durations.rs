use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tfplug::DurationError::*;
use tfplug::parse_duration;

const SECOND: u64 = 1_000_000_000;

#[test]
fn go_forms_are_accepted() {
    for (text, nanoseconds) in [
        ("0", 0),
        ("-0", 0),
        ("-0s", 0),
        ("+90s", 90 * SECOND),
        ("1h30m", 5400 * SECOND),
        ("30m1h", 5400 * SECOND),
        ("1.5h", 5400 * SECOND),
        ("2.s", 2 * SECOND),
        (".25s", SECOND / 4),
        ("1s.5s", 3 * SECOND / 2),
        ("007ms", 7_000_000),
        ("1us2\u{b5}s3\u{3bc}s", 6_000),
        ("1.9ns", 1),
        ("0.33333333333333333333333333h", 1200 * SECOND),
        ("9223372036854775807ns", i64::MAX as u64),
        ("2562047h47m16.854775807s", i64::MAX as u64),
    ] {
        assert_eq!(parse_duration(text), Ok(Duration::from_nanos(nanoseconds)), "{text}");
    }
}

#[test]
fn other_forms_are_refused_with_their_cause() {
    for (cause, texts) in [
        (MissingNumber, &["", "-", "s", ".s", " 1s", "+-1s", "1s.", "１s"][..]),
        (MissingUnit, &["30", "00", "0.0", "1h30", "1..s"]),
        (UnknownUnit, &["1d", "1 s", "1s ", "1H", "1e3s", "1h-5m", "1,5s"]),
        (TooLong, &["9223372036854775808ns", "2562048h", "2562047h48m", "99999999999999999999999s"]),
        (Negative, &["-1ns"]),
    ] {
        texts.iter().for_each(|text| assert_eq!(parse_duration(text), Err(cause), "{text:?}"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_go_prints_is_read_back(nanoseconds in 0..=i64::MAX as u64) {
        let (seconds, fraction) = (nanoseconds / SECOND, nanoseconds % SECOND);
        let text = format!("{}h{}m{}.{fraction:09}s", seconds / 3600, seconds / 60 % 60, seconds % 60);
        prop_assert_eq!(parse_duration(&text), Ok(Duration::from_nanos(nanoseconds)));
    }

    #[test]
    fn terms_add_up(
        first in "[0-9]{1,5}(\\.[0-9]{0,25})?(ns|us|µs|ms|s|m|h)",
        second in "[0-9]{0,5}\\.[0-9]{1,25}(ns|us|µs|ms|s|m|h)",
    ) {
        prop_assert_eq!(parse_duration(&format!("{first}{second}"))?, parse_duration(&first)? + parse_duration(&second)?);
    }
}
