//! A stand-in for Aiven's jar application API, on loopback, that runs the jobs on [`RealFlink`] or an [`Imitation`].
//!
//! It follows Aiven's API description and documentation. Where they say nothing, a [`Reading`] decides.

mod applications;
mod calls;
mod deployments;
mod engine;
mod go_client;
mod imitation;
mod model;
mod peer;
mod reading;
mod runner;
mod server;
mod versions;

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use serde_json::Value;

pub use calls::{Call, Fault};
pub use engine::{Engine, Launch, RealFlink};
pub use go_client::check_with_go_client;
pub use imitation::{IMITATED_SLOTS, ImitatedJob, Imitation};
pub use peer::Peer;
pub use reading::{Leftover, Reading};
pub use runner::StopFailure;

use crate::lock;
use crate::process::Scratch;
use crate::web::Server;
use model::World;

pub const TOKEN: &str = "stand-in-token-7f3a9c";
pub const PROJECT: &str = "shop";
/// The service that every stand-in starts with.
pub const SERVICE: &str = "streams";
/// Part of every upload URL, so that a test can look for leaks.
pub const UPLOAD_SIGNATURE: &str = "signature-5be1d0";

type Interceptor = Box<dyn FnMut(Call) -> Option<Fault> + Send>;

/// Dropping it stops the server and cancels its jobs.
pub struct StandIn {
    url: String,
    shared: Arc<Shared>,
    server: Option<Server>,
}

struct Shared {
    engine: Arc<dyn Engine>,
    /// Holds the jars, checkpoints and savepoints.
    files: Scratch,
    world: Mutex<World>,
    calls: Mutex<Vec<Call>>,
    interceptor: Mutex<Option<Interceptor>>,
}

impl StandIn {
    pub fn start(engine: Arc<dyn Engine>, reading: Reading) -> Result<Self> {
        let shared = Arc::new(Shared {
            engine,
            files: Scratch::new("aiven")?,
            world: Mutex::new(World::new(reading)),
            calls: Mutex::default(),
            interceptor: Mutex::default(),
        });
        let server = server::start(shared.clone())?;
        Ok(Self { url: server.url().to_owned(), shared, server: Some(server) })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn engine(&self) -> &dyn Engine {
        &*self.shared.engine
    }

    /// Deletes every ended deployment's record, as a user can in Aiven's console.
    pub fn clear_histories(&self) {
        let mut world = self.shared.world();
        world.applications.iter_mut().for_each(|application| application.deployments.retain(|it| it.is_live()));
    }

    pub fn set_reading(&self, reading: Reading) {
        self.shared.world().reading = reading;
    }

    pub fn add_service(&self, name: &str) {
        self.shared.world().services.insert(name.to_owned());
    }

    /// Only the answers change: the jobs run on, and everything is there again afterwards.
    pub fn set_powered(&self, powered: bool) {
        self.shared.world().powered = powered;
    }

    pub fn fail_next_stop(&self, failure: StopFailure) {
        self.shared.world().next_stop_failure = Some(failure);
    }

    /// Makes the next uploaded jar fail its verification.
    pub fn reject_next_jar(&self) {
        self.shared.world().rejects_next_jar = true;
    }

    /// Lets `interceptor` see each request before it is served, in place of any earlier one.
    pub fn intercept(&self, interceptor: impl FnMut(Call) -> Option<Fault> + Send + 'static) {
        *lock(&self.shared.interceptor) = Some(Box::new(interceptor));
    }

    /// Meets the next request of each kind with its fault. A kind that is listed twice is met twice.
    pub fn inject(&self, faults: &[(Call, Fault)]) {
        let mut faults = faults.to_vec();
        self.intercept(move |call| faults.iter().position(|(at, _)| *at == call).map(|index| faults.remove(index).1));
    }

    /// The requests since the last look.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut lock(&self.shared.calls))
    }

    /// Every application as the API shows it, with its history, oldest first, under `deployments`.
    pub fn applications(&self) -> Vec<Value> {
        let world = self.shared.world();
        let with_history = |application: &model::Application| {
            let mut shown = application.show(&world.reading);
            shown["deployments"] = application.deployments.iter().map(|record| record.show(&world.reading)).collect();
            shown
        };
        world.applications.iter().map(with_history).collect()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // First, so that no request starts a job behind the clean-up.
        self.server = None;
        let applications = std::mem::take(&mut self.shared.world().applications);
        let runners = applications.into_iter().flat_map(|application| application.deployments).map(|it| it.runner);
        runners.collect::<Vec<_>>().into_iter().for_each(runner::Runner::dismiss);
    }
}

impl Shared {
    fn world(&self) -> MutexGuard<'_, World> {
        lock(&self.world)
    }
}
