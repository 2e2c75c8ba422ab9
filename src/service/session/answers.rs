//! Tells Flink's own answers from everything else that a network sends.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Response;
use crate::problem::Problem;
use crate::service::flink::causes;

/// Flink's own answer: what was asked for, or its refusal.
pub type Answer<T> = Result<T, Refusal>;

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: u16,
    /// Java stack traces, which may quote secrets. Show only [`Refusal::cause`].
    text: String,
}

/// What came instead of Flink's answer. The request may have been carried out all the same.
#[derive(Clone, Debug)]
pub enum Noise {
    Silence(String),
    Denied(u16),
    Redirect(u16),
    WebPage(u16),
    Other(u16),
    /// Flink itself, unable to say.
    Busy(Refusal),
}

impl Refusal {
    pub fn says(&self, words: &str) -> bool {
        self.text.contains(words)
    }

    pub fn cause(&self) -> String {
        causes::root_cause(&self.text)
    }

    pub fn is_unknown_job(&self) -> bool {
        self.says("FlinkJobNotFoundException") || (self.status == 404 && !self.is_unknown_path())
    }

    pub fn is_unknown_path(&self) -> bool {
        self.status == 404 && self.text.starts_with("Not found")
    }
}

pub fn interpret<T: DeserializeOwned>(Response { status, body }: &Response) -> Result<Answer<T>, Noise> {
    #[derive(Deserialize)]
    struct Errors {
        errors: Vec<String>,
    }
    let status = *status;
    let foreign =
        || if body.trim_ascii_start().starts_with(b"<") { Noise::WebPage(status) } else { Noise::Other(status) };
    match status {
        200..300 => serde_json::from_slice(body).map(Ok).map_err(|_| foreign()),
        300..=399 => Err(Noise::Redirect(status)),
        401 | 403 | 407 => Err(Noise::Denied(status)),
        413 => Err(Noise::Other(status)),
        _ => {
            let Errors { errors } = serde_json::from_slice(body).map_err(|_| foreign())?;
            let refusal = Refusal { status, text: errors.join("\n") };
            // A 500 is Flink's verdict only with a stack trace, and not when Flink gave up waiting for itself.
            let is_verdict =
                refusal.says("Exception") && !refusal.says("AskTimeoutException") && !refusal.says("Fencing");
            match status {
                408 | 429 | 501.. => Err(Noise::Busy(refusal)),
                500 if !is_verdict => Err(Noise::Busy(refusal)),
                _ => Ok(Err(refusal)),
            }
        }
    }
}

impl std::fmt::Display for Noise {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Noise::Silence(why) => f.write_str(why),
            Noise::Denied(status) | Noise::Other(status) => write!(f, "HTTP {status}"),
            Noise::Redirect(status) => write!(f, "HTTP {status}, a redirect"),
            Noise::WebPage(status) => write!(f, "HTTP {status} with an HTML page"),
            Noise::Busy(refusal) => write!(f, "HTTP {}: {}", refusal.status, refusal.cause()),
        }
    }
}

pub fn not_flink(address: &str, why: &str) -> Problem {
    let detail = format!(
        "{address} does not answer as Flink's REST API does: {why}. Set `session.endpoint` to the address at which Flink's web UI \
             opens, with any path prefix of a proxy and nothing after it."
    );
    Problem::new("The endpoint is not Flink", detail)
}

/// Why the endpoint cannot be used, once `noise` is all that it sends.
pub fn unusable(address: &str, noise: &Noise) -> Problem {
    let credentials = "Check `token`, or `username` and `password`, `headers` and the client certificate in `session`.";
    match noise {
        Noise::Denied(_) => {
            Problem::new("Access to Flink was denied", format!("{address} answered {noise}. {credentials}"))
        }
        Noise::Redirect(_) | Noise::WebPage(200) => Problem::new(
            "The endpoint is not Flink, or wants a login",
            format!("{address} answered {noise}, as a login page does. Check `session.endpoint`. {credentials}"),
        ),
        Noise::Other(413) | Noise::WebPage(413) => Problem::new(
            "The request is too large for the cluster",
            format!(
                "{address} answered HTTP 413. Raise the proxy's limit on request bodies, or Flink's `rest.server.max-content-length`."
            ),
        ),
        Noise::WebPage(400) => Problem::new(
            "The proxy in front of Flink refused the request",
            format!(
                "{address} answered {noise}. Check whether it needs https://, or a client certificate, in `session`."
            ),
        ),
        Noise::WebPage(..500) | Noise::Other(..429) => not_flink(address, &format!("it answered {noise}")),
        _ => {
            let is_tls = matches!(noise, Noise::Silence(why) if why.to_lowercase().contains("certificate"));
            let advice = if is_tls {
                "Set `session.ca_certificate` for a private CA, and `client_certificate` and `client_key` if the server wants them."
            } else {
                "Check `session.endpoint`, and that the cluster is up. If it is gone for good, destroy with FLINK_FORCE_DESTROY=1."
            };
            Problem::new(
                "The Flink cluster cannot be reached",
                format!("Asking {address} gave:\n\n  {noise}\n\n{advice}"),
            )
        }
    }
}
