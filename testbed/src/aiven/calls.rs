//! The API's endpoints, and what can go wrong with a request to one.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    GetService,
    GetOverview,
    CreateApplication,
    ListApplications,
    GetApplication,
    RenameApplication,
    DeleteApplication,
    CreateVersion,
    /// The `PUT` to the pre-signed URL.
    Upload,
    GetVersion,
    DeleteVersion,
    CreateDeployment,
    ListDeployments,
    GetDeployment,
    StopDeployment,
    CancelDeployment,
    DeleteDeployment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Answers with this status and does nothing. A 429 carries `Retry-After: 1`, and a 502 is not JSON.
    Refuse(u16),
    /// Serves the request, and then answers with this status.
    FailAfterwards(u16),
    /// Serves the request, and then breaks the connection.
    LoseAnswer,
    /// Serves the same request from someone else just before.
    RivalBefore,
    /// Serves it again just after, as when an earlier copy of it arrives late.
    RivalAfter,
}

/// What a path names. A part that it lacks is empty.
#[derive(Default)]
pub(super) struct Target {
    pub project: String,
    pub service: String,
    pub application: String,
    /// A version or a deployment.
    pub item: String,
}

pub(super) fn route(method: &str, path: &str) -> Option<(Call, Target)> {
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    let (project, service, rest) = match (method, segments.as_slice()) {
        ("PUT", ["bucket", application, version]) => {
            let (application, item) = (application.to_string(), version.to_string());
            return Some((Call::Upload, Target { application, item, ..Target::default() }));
        }
        (_, ["v1", "project", project, "service", service, rest @ ..]) => (project, service, rest),
        _ => return None,
    };
    let call = match (method, rest) {
        ("GET", []) => Call::GetService,
        ("GET", ["flink", "overview"]) => Call::GetOverview,
        (_, ["flink", "jar_application", rest @ ..]) => match (method, rest) {
            ("POST", []) => Call::CreateApplication,
            ("GET", []) => Call::ListApplications,
            ("GET", [_]) => Call::GetApplication,
            ("PUT", [_]) => Call::RenameApplication,
            ("DELETE", [_]) => Call::DeleteApplication,
            ("POST", [_, "version"]) => Call::CreateVersion,
            ("GET", [_, "version", _]) => Call::GetVersion,
            ("DELETE", [_, "version", _]) => Call::DeleteVersion,
            ("POST", [_, "deployment"]) => Call::CreateDeployment,
            ("GET", [_, "deployment"]) => Call::ListDeployments,
            ("GET", [_, "deployment", _]) => Call::GetDeployment,
            ("POST", [_, "deployment", _, "stop"]) => Call::StopDeployment,
            ("POST", [_, "deployment", _, "cancel"]) => Call::CancelDeployment,
            ("DELETE", [_, "deployment", _]) => Call::DeleteDeployment,
            _ => return None,
        },
        _ => return None,
    };
    let part = |index: usize| rest.get(index).map(ToString::to_string).unwrap_or_default();
    Some((
        call,
        Target { project: project.to_string(), service: service.to_string(), application: part(2), item: part(4) },
    ))
}
