//! Runs a namespace's pods, reports their status, and gives each Service a name. Init containers are not run.

use std::collections::HashMap;
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::container::Container;
use crate::flink::Rest;
use crate::kubernetes::{ApiServer, backend, items, node, text};
use crate::lock;

/// With these, a JVM resolves only the names in the `hosts` file that the kubelet keeps in its working directory.
pub const NAME_SERVICE: [&str; 3] =
    ["-Djdk.net.hosts.file=hosts", "-Dsun.net.inetaddr.ttl=0", "-Dsun.net.inetaddr.negative.ttl=0"];

pub struct Kubelet {
    pub(super) server: &'static ApiServer,
    pub(super) namespace: String,
    pub(super) directory: PathBuf,
    host_name: String,
    /// By the UID of their pods.
    containers: Mutex<HashMap<String, Container>>,
}

impl Kubelet {
    /// It works until it is dropped.
    pub fn start(server: &'static ApiServer, namespace: &str, directory: &Path) -> Result<Arc<Self>> {
        let kubelet = Arc::new(Self {
            server,
            namespace: namespace.to_owned(),
            directory: directory.to_owned(),
            host_name: String::from_utf8(Command::new("uname").arg("-n").output()?.stdout)?.trim().to_owned(),
            containers: Mutex::default(),
        });
        kubelet.write_hosts(&HashMap::new())?;
        let weak = Arc::downgrade(&kubelet);
        std::thread::spawn(move || {
            while let Some(outcome) = weak.upgrade().map(|kubelet| kubelet.tick()) {
                outcome.unwrap_or_else(|error| eprintln!("the kubelet will try again after: {error:#}"));
                std::thread::sleep(Duration::from_millis(300));
            }
        });
        Ok(kubelet)
    }

    pub fn job_managers(&self) -> Vec<Rest> {
        lock(&self.containers).values().filter_map(Container::rest).collect()
    }

    pub(super) fn path(&self, plural: &str) -> String {
        backend::path(&self.namespace, plural)
    }

    fn tick(&self) -> Result<()> {
        let (pods, mut containers) = (self.server.list(&self.path("pods"))?, lock(&self.containers));
        containers.retain(|uid, _| pods.iter().any(|pod| pod["metadata"]["uid"] == *uid));
        let outcomes: Vec<_> = pods.iter().map(|pod| self.sync(pod, &mut containers)).collect();
        outcomes.into_iter().collect()
    }

    fn sync(&self, pod: &Value, containers: &mut HashMap<String, Container>) -> Result<()> {
        let (name, uid) = (text(&pod["metadata"]["name"]), text(&pod["metadata"]["uid"]));
        let path = format!("{}/{name}", self.path("pods"));
        if !pod["metadata"]["deletionTimestamp"].is_null() {
            if containers.get_mut(uid).map_or(Ok(true), Container::terminate)? {
                self.server.delete(&format!("{path}?gracePeriodSeconds=0"))?;
            }
            return Ok(());
        } else if pod["spec"]["nodeName"].is_null() {
            // A pod that has a node stays until its kubelet has ended it.
            let binding = json!({ "metadata": { "name": name }, "target": { "name": node::NAME } });
            self.server.create(&format!("{path}/binding"), binding)?;
        }
        if !containers.contains_key(uid) {
            containers.insert(uid.to_owned(), Container::new(self, pod)?);
            self.write_hosts(containers)?;
        }
        let Some(container) = containers.get_mut(uid) else { return Ok(()) };
        let (phase, status) = container.sync(|log| self.server.node.note_end(pod, log))?;
        let known = items(&pod["status"]["containerStatuses"]).next().unwrap_or(&Value::Null);
        if ["state", "ready", "restartCount"].iter().any(|field| known[field] != status[field]) {
            let is_ready = if status["ready"] == true { "True" } else { "False" };
            let ready = json!({ "type": "Ready", "status": is_ready, "lastTransitionTime": jiff::Timestamp::now().to_string() });
            let status = json!({ "phase": phase, "conditions": [ready], "containerStatuses": [status] });
            self.server.patch(&format!("{path}/status"), &json!({ "status": status }))?;
        }
        Ok(())
    }

    fn write_hosts(&self, containers: &HashMap<String, Container>) -> Result<()> {
        let mut hosts = String::new();
        for Container { address, cluster, .. } in containers.values().filter(|it| it.rest().is_some()) {
            hosts += &format!("{address} {cluster}.{0} {cluster}-rest.{0}\n", self.namespace);
        }
        let places = containers.values().map(|container| (&container.directory, container.address));
        for (directory, own) in places.chain([(&self.directory, Ipv4Addr::LOCALHOST)]) {
            fs::write(directory.join("hosts.new"), format!("{own} localhost {}\n{hosts}", self.host_name))?;
            fs::rename(directory.join("hosts.new"), directory.join("hosts"))?;
        }
        Ok(())
    }
}
