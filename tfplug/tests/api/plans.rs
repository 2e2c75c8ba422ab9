use serde_json::{Value as Json, json};
use tfplug::Value::{Known, Null, Unknown};
use tfplug::{CreatePlan, List, Map, Model, UpdatePlan, Value};

#[derive(Clone, Debug, Default, PartialEq, Model)]
struct Disk {
    #[tf(computed, stable)]
    id: Value<String>,
    #[tf(computed, stable)]
    origin: Value<String>,
    #[tf(computed)]
    updated: Value<i64>,
    #[tf(optional, computed, forces_replacement)]
    zone: Value<String>,
    #[tf(default = 10)]
    size: Value<i64>,
    #[tf(optional, forces_replacement)]
    boot: Value<Mount>,
    #[tf(optional)]
    mounts: Value<List<Mount>>,
    #[tf(optional)]
    named: Value<Map<Mount>>,
}

#[derive(Clone, Debug, Default, PartialEq, Model)]
struct Mount {
    #[tf(optional, forces_replacement)]
    path: Value<String>,
    #[tf(optional, computed)]
    device: Value<String>,
}

fn disk(json: Json) -> Disk {
    Disk::from_json(&json).unwrap()
}

fn plan(config: Disk) -> UpdatePlan<Disk> {
    UpdatePlan::new(config, disk(json!({ "id": "d", "updated": 1, "zone": "a", "size": 10 }))).unwrap()
}

fn paths(plan: &UpdatePlan<Disk>) -> Vec<String> {
    plan.replace_paths().iter().map(ToString::to_string).collect()
}

#[test]
fn a_create_has_defaults_and_unknowns() {
    let planned = CreatePlan::new(disk(json!({ "zone": "a", "boot": {} }))).unwrap().planned;
    assert_eq!((planned.id, planned.updated, planned.size), (Unknown, Unknown, Known(10)));
    assert_eq!((planned.zone, planned.boot), ("a".into(), Known(Mount { path: Null, device: Unknown })));
}

#[test]
fn computed_values_become_unknown_only_on_a_change_and_stable_ones_never() {
    let same = plan(Disk::default());
    assert_eq!(same.planned, same.prior);
    let grown = plan(disk(json!({ "size": 20 })));
    assert_eq!(grown.planned, Disk { size: Known(20), updated: Unknown, ..grown.prior.clone() });
    assert!(grown.changes() && !grown.replaces());
}

#[test]
fn an_update_keeps_what_is_computed_inside_a_forcing_attribute() {
    let prior = disk(json!({ "size": 10, "boot": { "device": "sda" }, "mounts": [{ "device": "sdb" }] }));
    let plan = UpdatePlan::new(disk(json!({ "size": 20, "boot": {}, "mounts": [{}] })), prior).unwrap();
    assert_eq!(plan.planned.boot, plan.prior.boot);
    assert!(plan.planned.mounts.has_unknown() && !plan.replaces());
}

#[test]
fn changed_or_unknown_forcing_attributes_replace() {
    for (config, expected) in [
        (disk(json!({ "zone": "a", "mounts": [{}], "named": { "a": {} } })), &[][..]),
        (disk(json!({ "zone": "b", "boot": {} })), &["zone", "boot"]),
        (disk(json!({ "mounts": [{}, { "path": "/" }], "named": { "a": { "path": "/" } } })), &["mounts", "named"]),
        (Disk { zone: Unknown, mounts: Unknown, named: Unknown, ..Disk::default() }, &["zone", "mounts", "named"]),
    ] {
        assert_eq!(paths(&plan(config)), expected);
    }
}

#[test]
fn a_resource_edits_adds_and_withdraws() {
    let mut plan = plan(Disk::default());
    plan.require_replace("size");
    assert!(!plan.replaces());
    (plan.planned.size, plan.planned.zone) = (Known(5), "b".into());
    assert_eq!(paths(&plan), ["zone", "size"]);
    plan.allow_in_place("zone");
    plan.allow_in_place("size");
    assert!(!plan.replaces());

    plan.recompute();
    assert_eq!((plan.planned.updated, plan.planned.size), (Unknown, Known(5)));
    plan.keep_computed();
    assert_eq!((plan.planned.updated, plan.planned.size), (Known(1), Known(5)));
}

#[test]
fn a_forced_replacement_has_an_unknown_to_blame() {
    let mut plan = plan(Disk::default());
    plan.force_replace("id");
    assert_eq!((paths(&plan), plan.planned.id), (vec!["id".to_owned()], Unknown));
}
