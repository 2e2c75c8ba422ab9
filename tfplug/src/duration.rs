//! Durations as Go writes them.

use std::time::Duration;

/// Why a text is not a duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    /// A number is missing, as in `""`, `"h"` or `" 1h"`.
    #[error("it does not start with a number")]
    MissingNumber,
    /// A number has no unit, as in `"30"`.
    #[error("a number has no unit (ns, us, ms, s, m or h)")]
    MissingUnit,
    /// Something else follows a number, as in `"1d"` or `"1 h"`.
    #[error("the only units are ns, us, ms, s, m and h, in lower case and without spaces")]
    UnknownUnit,
    /// It does not fit Go's 64 bits of nanoseconds.
    #[error("it is longer than 292 years")]
    TooLong,
    /// It is valid in Go, but no use as a time to wait.
    #[error("it is negative")]
    Negative,
}

/// Parses a duration such as `90s`, `1.5h` or `1h30m` as Go's `time.ParseDuration` does, but refuses a negative one.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut total = take_term(&mut rest)?;
    while !rest.is_empty() {
        total = total.saturating_add(take_term(&mut rest)?);
    }
    match total {
        1.. if text.starts_with('-') => Err(DurationError::Negative),
        _ if total > i64::MAX as u64 => Err(DurationError::TooLong),
        _ => Ok(Duration::from_nanos(total)),
    }
}

/// Takes one number and its unit, and gives nanoseconds.
fn take_term(rest: &mut &str) -> Result<u64, DurationError> {
    let whole = take_while(rest, |c| c.is_ascii_digit());
    *rest = rest.strip_prefix('.').unwrap_or(rest);
    let fraction = take_while(rest, |c| c.is_ascii_digit());
    if whole.is_empty() && fraction.is_empty() {
        return Err(DurationError::MissingNumber);
    }
    let unit: u64 = match take_while(rest, |c| c != '.' && !c.is_ascii_digit()) {
        "" => return Err(DurationError::MissingUnit),
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return Err(DurationError::UnknownUnit),
    };
    let whole = whole.bytes().try_fold(0, append_digit).ok_or(DurationError::TooLong)?;
    // Go keeps the digits that fit in 63 bits and scales them in floating point; the same steps round the same way.
    let (mut numerator, mut scale) = (0, 1.0);
    for digit in fraction.bytes() {
        let Some(longer) = append_digit(numerator, digit) else { break };
        (numerator, scale) = (longer, scale * 10.0);
    }
    Ok(whole.saturating_mul(unit).saturating_add((numerator as f64 * (unit as f64 / scale)) as u64))
}

fn append_digit(number: u64, digit: u8) -> Option<u64> {
    number.checked_mul(10)?.checked_add(u64::from(digit - b'0')).filter(|longer| *longer <= 1 << 63)
}

fn take_while<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, left) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    *rest = left;
    taken
}
