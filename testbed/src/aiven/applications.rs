//! Applications, and the rules for their names and their deletion.

use serde_json::{Value, json};

use super::calls::Target;
use super::model::{self, Answer, Application, Refusal, World, check_text, new_id, now};

pub fn create(world: &mut World, target: &Target, body: &Value) -> Answer {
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

pub fn list(world: &World, target: &Target) -> Answer {
    let here = world.applications.iter().filter(|application| application.service == target.service);
    Ok(json!({ "applications": model::list(here.map(Application::summary), &world.reading) }))
}

pub fn rename(world: &mut World, target: &Target, body: &Value) -> Answer {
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

pub fn delete(world: &mut World, target: &Target) -> Answer {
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
