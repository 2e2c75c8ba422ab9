//! Which calls a deployment accepts in which status. The [`Runner`] does the work.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Shared;
use super::calls::Target;
use super::engine::Launch;
use super::model::{self, Answer, Deployment, File, Refusal, World, check_text, new_id, now};
use super::runner::{Order, Runner};

const RUNNING_APPLICATIONS: usize = 4;

pub fn create(shared: &Arc<Shared>, world: &mut World, target: &Target, request: Value) -> Answer {
    let (reading, application) = (&world.reading, world.application(target)?);
    check_fields(&request, if reading.limits_argument_length { 64 } else { usize::MAX })?;
    let File::Ready { path: jar, .. } = &application.version(request["version_id"].as_str().unwrap_or_default())?.file
    else {
        return Err(world.refuse("The version is not ready"));
    };
    if reading.refuses_second_live && application.is_live() {
        return Err(world.refuse("The application has an active deployment"));
    }
    let history = &application.deployments;
    let counted = history.iter().filter(|record| reading.history_counts_every_record || record.savepoint.is_some());
    if counted.count() >= reading.history_limit {
        return Err(world.refuse("The savepoint history is full"));
    }
    let running = world.applications.iter().filter(|it| it.service == target.service && it.is_live());
    if running.filter(|other| other.id != application.id).count() >= RUNNING_APPLICATIONS {
        return Err(world.refuse("The service runs as many applications as it can"));
    }
    if let Some(start) = request["starting_savepoint"].as_str()
        && reading.validates_savepoint
        && !history.iter().any(|record| record.savepoint.as_deref() == Some(start))
    {
        return Err(world.refuse("The savepoint does not belong to this application"));
    }

    let id = new_id();
    let launch = Launch {
        deployment: id.clone(),
        name: application.name.clone(),
        jar: jar.clone(),
        restarts: request["restart_enabled"] != false || !reading.honours_restart_enabled,
        request: request.clone(),
    };
    let deployment = Deployment {
        id,
        created_at: now(),
        request,
        status: "INITIALIZING",
        job_id: None,
        error: None,
        savepoint: None,
        finish_reported: false,
        runner: Runner::spawn(shared.clone(), launch),
    };
    let shown = deployment.show(reading);
    world.application_mut(target)?.deployments.push(deployment);
    Ok(shown)
}

fn check_fields(request: &Value, argument_length: usize) -> Result<(), Refusal> {
    check_text(request, "version_id", 36..=36)?;
    check_text(request, "entry_class", 1..=128)?;
    check_text(request, "starting_savepoint", 1..=2048)?;
    let fits = |argument: &Value| argument.as_str().is_some_and(|text| text.chars().count() <= argument_length);
    for (field, value) in request.as_object().into_iter().flatten() {
        let valid = match field.as_str() {
            "version_id" | "entry_class" | "starting_savepoint" => value.is_string(),
            "parallelism" => value.as_u64().is_some_and(|number| (1..=128).contains(&number)),
            "program_args" => value.as_array().is_some_and(|list| list.len() <= 32 && list.iter().all(fits)),
            "restart_enabled" => value.is_boolean(),
            _ => false,
        };
        if !valid {
            return Err(Refusal::new(400, format!("Invalid input for {field}")));
        }
    }
    if request["version_id"].is_null() { Err(Refusal::new(400, "version_id is required")) } else { Ok(()) }
}

pub fn list(world: &mut World, target: &Target) -> Answer {
    let reading = world.reading.clone();
    let history = world.application_mut(target)?.deployments.iter_mut();
    Ok(json!({ "deployments": model::list(history.map(|record| record.report(&reading)), &reading) }))
}

pub fn get(world: &mut World, target: &Target) -> Answer {
    let reading = world.reading.clone();
    Ok(deployment(world, target)?.report(&reading))
}

pub fn stop(world: &mut World, target: &Target) -> Answer {
    let order = |world: &mut World| Order::Stop(world.next_stop_failure.take());
    transition(world, target, &["RUNNING"], "SAVING_AND_STOP_REQUESTED", order)
}

pub fn cancel(world: &mut World, target: &Target) -> Answer {
    let from = ["CREATED", "RUNNING", "RESTARTING", "SUSPENDED"];
    transition(world, target, &from, "CANCELLING_REQUESTED", |_| Order::Cancel)
}

pub fn delete(world: &mut World, target: &Target) -> Answer {
    transition(world, target, &["FINISHED", "CANCELED", "FAILED"], "DELETE_REQUESTED", |_| Order::Delete)
}

fn transition(
    world: &mut World,
    target: &Target,
    from: &[&str],
    to: &'static str,
    order: impl FnOnce(&mut World) -> Order,
) -> Answer {
    let status = deployment(world, target)?.status;
    if !from.contains(&status) {
        return Err(world.refuse(format!("The deployment is {status}")));
    }
    let (order, reading) = (order(world), world.reading.clone());
    let deployment = deployment(world, target)?;
    deployment.status = to;
    deployment.runner.send(order);
    Ok(deployment.show(&reading))
}

fn deployment<'a>(world: &'a mut World, target: &Target) -> Result<&'a mut Deployment, Refusal> {
    let history = &mut world.application_mut(target)?.deployments;
    history.iter_mut().find(|it| it.id == target.item).ok_or_else(|| Refusal::new(404, "Deployment not found"))
}
