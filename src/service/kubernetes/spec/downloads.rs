//! Init containers that fetch files before Flink starts. They run no shell, so a name is never taken for a command.

use serde_json::{Value, json};
use url::Url;

use super::pods::literal;
use crate::ledger::Download;

const RCLONE: &str = "docker.io/rclone/rclone:1.68";
const CURL: &str = "docker.io/curlimages/curl:8.11.1";
const UV: &str = "ghcr.io/astral-sh/uv:0.8-python3.12-alpine";
const HUGGING_FACE_CLIENT: &str = "huggingface_hub==0.35.3";

pub fn check_source(source: &str) -> Result<(), String> {
    command(source, "/", false).map(drop)
}

pub fn container(download: &Download) -> Result<Value, String> {
    let (image, command) = command(&download.source, &download.directory, download.secret.is_some())?;
    Ok(json!({
        "image": download.image.as_deref().unwrap_or(image),
        "command": command.iter().map(|word| literal(word)).collect::<Vec<_>>(),
        "envFrom": download.secret.as_ref().map(|secret| json!([{ "secretRef": { "name": secret } }])),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }))
}

/// The image, and what to run in it.
fn command(source: &str, directory: &str, has_secret: bool) -> Result<(&'static str, Vec<String>), String> {
    let words = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
    let (scheme, path) = source.trim().split_once("://").ok_or("it has no scheme")?;
    if path.split('/').next().is_some_and(|host| host.is_empty() || host.contains('@')) {
        return Err("it names no host or bucket, or holds credentials, which belong in `secret`".to_owned());
    }
    let cloud = match scheme.to_ascii_lowercase().as_str() {
        "s3" => "s3,provider=AWS",
        "gs" => "gcs",
        "az" => "azureblob",
        "https" => {
            let url = Url::parse(source.trim()).map_err(|error| error.to_string())?;
            if url.path().ends_with('/') {
                return Err("it names no file".to_owned());
            }
            let mut curl = words(&["curl", "--fail", "--location", "--globoff", "--no-progress-meter", "--retry", "3"]);
            curl.extend(words(&[
                "--proto",
                "=https",
                "--output-dir",
                directory,
                "--remote-name",
                "--url",
                url.as_str(),
            ]));
            if has_secret {
                curl.extend(words(&["--variable", "%AUTHORIZATION"]));
                curl.extend(words(&["--expand-header", "Authorization: {{AUTHORIZATION:trim}}"]));
            }
            return Ok((CURL, curl));
        }
        "hf" => {
            let mut hf = words(&["uvx", "--from", HUGGING_FACE_CLIENT, "hf", "download"]);
            hf.push(format!("--local-dir={directory}"));
            hf.extend(repository(path)?);
            return Ok((UV, hf));
        }
        other => return Err(format!("its scheme is {other:?}")),
    };
    // Copying nothing is an error, or a misspelt path would pass. So a second attempt must copy everything again.
    let remote = format!(":{cloud},env_auth=true:{path}");
    Ok((RCLONE, words(&["rclone", "copy", "--error-on-no-transfer", "--ignore-times", &remote, directory])))
}

/// The arguments for `[datasets/]OWNER/NAME[@REVISION][/FILE]`.
fn repository(path: &str) -> Result<Vec<String>, String> {
    let (kind, path) = path.strip_prefix("datasets/").map_or(("model", path), |rest| ("dataset", rest));
    let mut parts = path.trim_end_matches('/').splitn(3, '/');
    let (owner, name) = parts.next().zip(parts.next()).ok_or("it needs an owner and a name, as in hf://OWNER/NAME")?;
    let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
    let named =
        [format!("--repo-type={kind}"), format!("--revision={revision}"), "--".into(), format!("{owner}/{name}")];
    Ok(named.into_iter().chain(parts.next().map(str::to_owned)).collect())
}
