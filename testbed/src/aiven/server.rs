//! The HTTP side: faults, authentication, and the service itself.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::calls::{Call, Fault, Target, route};
use super::model::{Answer, Refusal};
use super::{PROJECT, Shared, TOKEN, applications, deployments, versions};
use crate::lock;
use crate::web::{Server, broken_connection};

pub fn start(shared: Arc<Shared>) -> anyhow::Result<Server> {
    Server::start(Router::new().fallback(handle).with_state(shared))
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
        Some(Fault::LoseAnswer) => return broken_connection(),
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
        Call::CreateApplication => applications::create(world, target, &body),
        Call::ListApplications => applications::list(world, target),
        Call::GetApplication => Ok(world.application(target)?.show(&world.reading)),
        Call::RenameApplication => applications::rename(world, target, &body),
        Call::DeleteApplication => applications::delete(world, target),
        Call::CreateVersion => versions::create(world, target, request),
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
