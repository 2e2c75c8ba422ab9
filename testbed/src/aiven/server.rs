//! The HTTP side: faults, authentication, the service, and its applications.

use std::net::TcpListener;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::calls::{Call, Fault, Target, route};
use super::model::{Answer, Application, Refusal, World, check_text, list, new_id, now};
use super::{PROJECT, Shared, TOKEN, deployments, lock, versions};

pub fn serve(listener: TcpListener, shared: Arc<Shared>) -> anyhow::Result<Runtime> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let router = Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(shared);
    runtime.spawn(axum::serve(listener, router).into_future());
    Ok(runtime)
}

async fn handle(State(shared): State<Arc<Shared>>, request: Parts, body: Bytes) -> Response {
    // Interceptors may block, and a request is served to its end even if the client hangs up.
    let served = tokio::task::spawn_blocking(move || respond(&shared, &request, &body)).await;
    served.unwrap_or_else(|panic| Refusal::new(500, panic.to_string()).into_response())
}

fn respond(shared: &Arc<Shared>, request: &Parts, body: &[u8]) -> Response {
    let Some((call, target)) = route(request.method.as_str(), request.uri.path()) else {
        return Refusal::new(404, "Not found").into_response();
    };
    lock(&shared.calls).push(call);
    let fault = lock(&shared.interceptor).as_mut().and_then(|interceptor| interceptor(call));
    if let Some(Fault::Refuse(status)) = fault {
        return failure(status);
    }
    let serve = || match call {
        Call::Upload => versions::upload(shared, &target, request, body).into_response(),
        _ => answer(shared, call, &target, request, body).map(Json).into_response(),
    };
    if fault == Some(Fault::RivalBefore) {
        serve();
    }
    let response = serve();
    match fault {
        Some(Fault::FailAfterwards(status)) => return failure(status),
        Some(Fault::LoseAnswer) => {
            let broken = futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("the answer is lost"))]);
            return Body::from_stream(broken).into_response();
        }
        Some(Fault::RivalAfter) => drop(serve()),
        _ => {}
    }
    response
}

fn failure(status: u16) -> Response {
    match status {
        429 => ([(header::RETRY_AFTER, "1")], Refusal::new(status, "Too many requests")).into_response(),
        502 => (StatusCode::BAD_GATEWAY, "<html><h1>Bad Gateway</h1></html>").into_response(),
        _ => Refusal::new(status, "The request failed").into_response(),
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut error = json!({ "message": self.message, "status": self.status });
        if let Some(code) = self.code {
            error["error_code"] = code.into();
        }
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, Json(json!({ "message": self.message, "errors": [error] }))).into_response()
    }
}

fn answer(shared: &Arc<Shared>, call: Call, target: &Target, request: &Parts, body: &[u8]) -> Answer {
    if request.headers.get(header::AUTHORIZATION).is_none_or(|given| *given != format!("aivenv1 {TOKEN}")) {
        return Err(Refusal::new(403, "Invalid token"));
    }
    let is_json = request.headers.get(header::CONTENT_TYPE).is_some_and(|given| given == "application/json");
    let body = match serde_json::from_slice(body) {
        _ if body.is_empty() => Value::Null,
        Ok(body) if is_json => body,
        _ => return Err(Refusal::new(400, "The body is not JSON")),
    };
    let world = &mut *shared.world();
    if target.project != PROJECT || !world.services.contains(&target.service) {
        return Err(Refusal::new(404, format!("Service {} does not exist", target.service)).coded("service_not_found"));
    }
    match call {
        Call::GetService => {
            let state = if world.powered { "RUNNING" } else { "POWEROFF" };
            Ok(json!({ "service": { "service_name": target.service, "service_type": "flink", "state": state } }))
        }
        _ if !world.powered && world.reading.powered_off_is_not_found => Err(Refusal::new(404, "Not found")),
        _ if !world.powered => Err(Refusal::new(409, "The service is not powered on").coded("not_powered")),
        Call::GetOverview => shared.engine.overview().map_err(|error| Refusal::new(503, error.to_string())),
        Call::CreateApplication => create_application(world, target, &body),
        Call::ListApplications => {
            let here = world.applications.iter().filter(|application| application.service == target.service);
            Ok(json!({ "applications": list(here.map(Application::summary), &world.reading) }))
        }
        Call::GetApplication => Ok(world.application(target)?.show(&world.reading)),
        Call::RenameApplication => rename_application(world, target, &body),
        Call::DeleteApplication => delete_application(world, target),
        Call::CreateVersion => versions::create(shared, world, target),
        Call::GetVersion => versions::get(world, target),
        Call::DeleteVersion => versions::delete(world, target),
        Call::CreateDeployment => deployments::create(shared, world, target, body),
        Call::ListDeployments => deployments::list(world, target),
        Call::GetDeployment => deployments::get(world, target),
        Call::StopDeployment => deployments::stop(world, target),
        Call::CancelDeployment => deployments::cancel(world, target),
        Call::DeleteDeployment => deployments::delete(world, target),
        Call::Upload => unreachable!("the bucket is not part of the API"),
    }
}

fn create_application(world: &mut World, target: &Target, body: &Value) -> Answer {
    let application = Application {
        id: new_id(),
        service: target.service.clone(),
        name: free_name(world, target, body)?,
        created_at: now(),
        updated_at: now(),
        versions_made: 0,
        versions: Vec::new(),
        deployments: Vec::new(),
    };
    let shown = application.show(&world.reading);
    world.applications.push(application);
    Ok(shown)
}

fn rename_application(world: &mut World, target: &Target, body: &Value) -> Answer {
    let name = free_name(world, target, body)?;
    let application = world.application_mut(target)?;
    (application.name, application.updated_at) = (name, now());
    Ok(world.application(target)?.show(&world.reading))
}

fn free_name(world: &World, target: &Target, body: &Value) -> Result<String, Refusal> {
    check_text(body, "name", 0..=128)?;
    let name = body["name"].as_str().ok_or_else(|| Refusal::new(400, "name is required"))?;
    let mut others = world.applications.iter().filter(|it| it.service == target.service && it.id != target.application);
    if world.reading.unique_names && others.any(|other| other.name == name) {
        return Err(Refusal::new(409, format!("Application {name} already exists")));
    }
    Ok(name.to_owned())
}

fn delete_application(world: &mut World, target: &Target) -> Answer {
    let application = world.application(target)?;
    if !application.deployments.is_empty() {
        return Err(Refusal::new(417, format!("The application has {} deployments", application.deployments.len())));
    }
    if world.reading.versions_hold_application && !application.versions.is_empty() {
        return Err(Refusal::new(417, format!("The application has {} versions", application.versions.len())));
    }
    let shown = application.show(&world.reading);
    world.applications.retain(|application| application.id != target.application);
    Ok(shown)
}
