//! What is wrong with a bucket, in words that hold no secret.

use crate::secrets;

#[derive(Debug, thiserror::Error)]
pub enum BucketError {
    #[error(
        "`{0}` is not an option of S3, Google Cloud Storage or Azure. Options have names such as `aws_region`, \
         `aws_endpoint`, `google_service_account` and `azure_storage_account_name`"
    )]
    UnknownOption(String),
    #[error("`{0}` must be a URL without credentials, such as https://storage.example.com")]
    Endpoint(String),
    /// The URL is left out: a malformed one may hold credentials.
    #[error("the bucket URL {0}. Write it as s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH")]
    Url(&'static str),
    #[error("cannot set up access to {bucket}: {cause}. Check `store_options` and the cloud's environment variables")]
    Setup { bucket: String, cause: String },
}

/// `error` in one line, without the secrets that a server or a parser may have echoed.
pub fn describe(error: &object_store::Error) -> String {
    let mut text = without_document(&error.to_string());
    let mut cause: &dyn std::error::Error = error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    // The library's own text stops short of "connection refused" and the like.
    if cause.is::<std::io::Error>() && !text.contains(&cause.to_string()) {
        text = format!("{text}: {cause}");
    }
    // The machine's own role is the last place that is asked for credentials.
    if text.contains("/latest/api/token") {
        text += ". No AWS credentials were found, and profiles in ~/.aws are not read. For a profile, run \
                     `eval \"$(aws configure export-credentials --format env)\"` first";
    }
    secrets::scrub(&text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Keeps only the code and message of an error document. The rest may quote the request with its session token.
fn without_document(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let start = ["<?xml", "<error", "<!doctype", "<html"].iter().filter_map(|opening| lower.find(opening)).min();
    let Some((before, document)) = start.map(|start| text.split_at(start)) else { return text.to_owned() };
    let element = |name: &str| document.split_once(&format!("<{name}>"))?.1.split('<').next();
    match element("Code") {
        Some(code) => format!("{before}{code}: {}", element("Message").unwrap_or_default().trim_end_matches('.')),
        None => format!("{before}a web page"),
    }
}
