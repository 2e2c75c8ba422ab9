//! What a failed request means, and when it is repeated.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use tokio::time::sleep;

use crate::http;
use crate::problem::Problem;

const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const MOST_REPEATS: u32 = 6;

/// Why a request did not succeed.
#[derive(Debug)]
pub(super) struct Failure {
    /// `None` if no answer came.
    pub status: Option<u16>,
    pub message: String,
    /// The request may have taken effect.
    pub in_doubt: bool,
    retry_after: Option<Duration>,
}

pub(super) type Answer<T> = Result<T, Failure>;

impl Failure {
    pub fn unanswered(error: reqwest::Error) -> Self {
        Self { status: None, in_doubt: !error.is_connect(), message: http::describe(error), retry_after: None }
    }

    pub fn answered(status: u16, headers: &HeaderMap, message: String) -> Self {
        let retry_after = headers.get(RETRY_AFTER).and_then(|value| delay(value.to_str().ok()?));
        Self { status: Some(status), message, in_doubt: !(300..500).contains(&status) || status == 408, retry_after }
    }

    pub fn is_missing(&self) -> bool {
        self.status == Some(404)
    }

    /// Aiven understood the request, and turned it down for what it asks.
    pub fn is_refusal(&self) -> bool {
        self.status.is_some_and(|status| (400..500).contains(&status) && ![401, 403, 408, 429].contains(&status))
    }

    fn may_pass(&self) -> bool {
        self.in_doubt || matches!(self.status, None | Some(429))
    }

    /// `doing` completes "cannot".
    pub fn problem(&self, doing: &str) -> Problem {
        let advice = match self.status {
            Some(401 | 403) => {
                "Check `aiven.api_token` or AIVEN_TOKEN. The token needs the permissions `service:data:write`, for \
                 reading too, and `project:services:read`."
            }
            Some(404) => "Check `project` and `service_name`, and that the service is a Flink service and powered on.",
            _ if self.is_refusal() => {
                "Check that the service is powered on, and was created with `custom_code = true` in its Flink settings."
            }
            _ => "Check `aiven.url` or AIVEN_WEB_URL and your connection, and try again.",
        };
        Problem::new(format!("Cannot {doing} on Aiven"), format!("{self}.")).and(advice)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.message.trim_end_matches('.');
        match self.status {
            Some(status) => write!(f, "The answer was HTTP {status}: {message}"),
            None => write!(f, "No answer came: {message}"),
        }
    }
}

/// `Retry-After` is a number of seconds or a date.
fn delay(written: &str) -> Option<Duration> {
    written.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let at = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(written).ok()?;
        Some(Duration::from_secs((at.as_second() - Timestamp::now().as_second()).max(0).unsigned_abs()))
    })
}

/// Whether a request can be sent again although it may have taken effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeat {
    Freely,
    IfUndone,
}

/// Tries until `attempt` succeeds, fails for good, or has been repeated enough.
pub(super) async fn persist<T, F: Future<Output = Answer<T>>>(repeat: Repeat, attempt: impl Fn() -> F) -> Answer<T> {
    for repeats in 0..MOST_REPEATS {
        match attempt().await {
            Err(failure) if failure.may_pass() && (repeat == Repeat::Freely || !failure.in_doubt) => {
                tracing::debug!(%failure, "repeating a request to Aiven");
                sleep(failure.retry_after.unwrap_or_default().clamp(back_off(repeats), LONGEST_WAIT)).await;
            }
            answer => return answer,
        }
    }
    attempt().await
}

pub(super) fn back_off(repeats: u32) -> Duration {
    FIRST_WAIT.saturating_mul(2u32.saturating_pow(repeats)).min(LONGEST_WAIT)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use reqwest::header::HeaderValue;
    use tokio::time::Instant;

    use super::*;

    /// How often a request that always fails is sent, and over how long.
    async fn attempts(repeat: Repeat, status: u16, retry_after: Option<&'static str>) -> (u32, Duration) {
        let headers = retry_after.map(|after| (RETRY_AFTER, HeaderValue::from_static(after))).into_iter().collect();
        let (count, began) = (Cell::new(0), Instant::now());
        let attempt = || async {
            count.set(count.get() + 1);
            Err::<(), _>(Failure::answered(status, &headers, String::new()))
        };
        assert!(persist(repeat, attempt).await.is_err());
        (count.get(), began.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn only_what_is_safe_and_may_pass_is_repeated() {
        assert_eq!(attempts(Repeat::Freely, 503, None).await, (7, Duration::from_millis(15_750)));
        assert_eq!(attempts(Repeat::IfUndone, 429, Some("30")).await, (7, Duration::from_secs(180)));
        let far_off = Some("Thu, 01 Jan 2099 00:00:00 GMT");
        assert_eq!(attempts(Repeat::Freely, 429, far_off).await, (7, 6 * LONGEST_WAIT));
        for (repeat, status) in [(Repeat::IfUndone, 503), (Repeat::IfUndone, 408), (Repeat::Freely, 409)] {
            assert_eq!(attempts(repeat, status, None).await, (1, Duration::ZERO), "{status}");
        }
    }
}
