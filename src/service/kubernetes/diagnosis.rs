//! Why a job is not running, from its pods, its events and the operator's error.

use jiff::Timestamp;
use serde_json::Value;

use super::Kubernetes;
use super::api::{EVENTS, PODS, name_of};
use super::object::{JOB, Object};
use super::spec::MAIN;
use crate::problem::Result;
use crate::service::Application;
use crate::service::flink::causes::root_cause;

const IMAGE_ADVICE: &str = "Check `kubernetes.image` and `image_pull_secrets`.";
const LOG_ADVICE: &str = "For more of its log, let the provider's user `get` the resource `pods/log`.";
const PLUGIN_ADVICE: &str =
    "Enable Flink's plugin for that file system with ENABLE_BUILT_IN_PLUGINS in `kubernetes.env`.";

impl Kubernetes {
    pub(super) async fn cause(&self, app: &Application, object: &Object) -> Result<Option<String>> {
        let (trouble, exception) =
            futures::try_join!(self.pod_trouble(app, object, false), self.exception(app, object))?;
        Ok(trouble.or(object.error().map(operator_error)).or(exception))
    }

    /// The job's latest exception. Operators from 1.12 on turn each into an event, and keep one event for each text.
    pub(super) async fn exception(&self, app: &Application, object: &Object) -> Result<Option<String>> {
        let Some(since) = object.start_time() else { return Ok(None) };
        let selector = format!("involvedObject.uid={},reason=JobException", object.uid());
        let events =
            self.api.collection(EVENTS, &app.key.scope.project)?.list(Some(("fieldSelector", &selector))).await?;
        let thrown = events.iter().filter_map(|event| {
            let at: Timestamp = event["metadata"]["annotations"]["exception-timestamp"].as_str()?.parse().ok()?;
            Some((at.as_millisecond(), event["message"].as_str()?))
        });
        Ok(thrown.filter(|(at, _)| *at >= since).max().map(|(_, trace)| root_cause(trace)))
    }

    /// Why one of the job's containers will not run. A pod that waits for a node or for its queue is in no trouble.
    ///
    /// For a job that `is_new`, one restart of Flink is trouble too. A JobManager that cannot restore its job ends,
    /// and comes back without the job.
    pub(super) async fn pod_trouble(&self, app: &Application, object: &Object, is_new: bool) -> Result<Option<String>> {
        let Some(job) = object.label(JOB) else { return Ok(None) };
        for pod in self.pods(app, &format!("{JOB}={job}")).await? {
            let lists = ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].as_array());
            for container in lists.into_iter().flatten().flatten() {
                let name = text(container, "/name");
                let has_ended = is_new && name == MAIN && container["lastState"]["terminated"].is_object();
                if has_ended || text(container, "/state/waiting/reason") == "CrashLoopBackOff" {
                    let log =
                        self.api.collection(PODS, &app.key.scope.project)?.previous_log(name_of(&pod), name).await;
                    return Ok(Some(why_it_ended(name_of(&pod), container, log.as_deref())));
                } else if let Some(trouble) = why_it_waits(name_of(&pod), container) {
                    return Ok(Some(trouble));
                }
            }
        }
        Ok(None)
    }
}

fn text<'a>(container: &'a Value, pointer: &str) -> &'a str {
    container.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn why_it_waits(pod: &str, container: &Value) -> Option<String> {
    let (reason, image) = (text(container, "/state/waiting/reason"), text(container, "/image"));
    let said = root_cause(text(container, "/state/waiting/message"));
    let container = format!("Container {} of pod {pod}", text(container, "/name"));
    Some(match reason {
        "ImagePullBackOff" | "ErrImagePull" | "InvalidImageName" | "ErrImageNeverPull" => {
            format!("{container} cannot pull the image {image} ({reason}): {said}\n{IMAGE_ADVICE}")
        }
        "CreateContainerConfigError" | "RunContainerError" => format!("{container} cannot be run ({reason}): {said}"),
        _ => return None,
    })
}

/// The status holds the log's last 2 KiB, which Flink often fills with its shutdown.
fn why_it_ended(pod: &str, container: &Value, log: Option<&str>) -> String {
    let (name, how) = (text(container, "/name"), text(container, "/lastState/terminated/reason"));
    let said = log.filter(|log| log.contains("Exception")).unwrap_or(text(container, "/lastState/terminated/message"));
    let advice = match log {
        _ if said.contains("UnsupportedFileSystemSchemeException") => PLUGIN_ADVICE,
        None if !said.contains("Exception") => LOG_ADVICE,
        _ => "",
    };
    format!("Container {name} of pod {pod} ended ({how}):\n{}\n{advice}", root_cause(last_words(said)))
        .trim_end()
        .to_owned()
}

/// The end of a log: its last cause, or else its last few lines.
fn last_words(log: &str) -> &str {
    let said = log.lines().rfind(|line| !line.starts_with(char::is_whitespace) && line.contains("Exception"));
    let start =
        said.and_then(|line| log.rfind(line)).or_else(|| log.trim_end().rmatch_indices('\n').nth(3).map(|(at, _)| at));
    log[start.unwrap_or(0)..].trim_start().trim_start_matches("Caused by: ")
}

/// The operator's error is JSON, with the outermost few causes of an exception.
pub fn operator_error(error: &str) -> String {
    let Ok(outer @ Value::Object(_)) = serde_json::from_str(error) else { return root_cause(error) };
    let chain = [&outer].into_iter().chain(outer["throwableList"].as_array().into_iter().flatten());
    let lines = chain.map(|cause| {
        let (kind, message) =
            (cause["type"].as_str().unwrap_or_default(), cause["message"].as_str().unwrap_or_default());
        // Flink's own wrapper for an exception whose class the operator lacks. Its message names that class.
        if kind.ends_with("SerializedThrowable") { message.to_owned() } else { format!("{kind}: {message}") }
    });
    root_cause(&lines.collect::<Vec<_>>().join("\nCaused by: "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_crashing_container_is_explained_by_the_end_of_its_log() {
        let log = "INFO Starting\nERROR Could not create application program.\na.FlinkException: no jar\n\tat a.B.c(B.java:1)\n\
                   Caused by: a.UnsupportedFileSystemSchemeException: no scheme 's3'\n\t... 3 more\nINFO Shutting down\n";
        let container = json!({
            "name": "main",
            "state": { "waiting": { "reason": "CrashLoopBackOff" } },
            "lastState": { "terminated": { "reason": "Error", "message": log } },
        });
        let expected = "Container main of pod p ended (Error):\na.UnsupportedFileSystemSchemeException: no scheme 's3'";
        assert_eq!(why_it_ended("p", &container, None), format!("{expected}\n{PLUGIN_ADVICE}"));
        assert!(why_it_ended("p", &json!({}), None).ends_with(LOG_ADVICE));
        assert_eq!(why_it_waits("p", &json!({ "state": { "waiting": { "reason": "PodInitializing" } } })), None);
    }
}
