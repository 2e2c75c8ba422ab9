//! One run's calls to the outside, and the faults that befall them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use flink_provider::handover::Handover;
use flink_provider::service::session::{Request, Response, Session, Transport};
use flink_provider::store::Store;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::bucket::Bucket;
use crate::flink::Reply;
use crate::history::{Cue, Fault, Landmark};
use crate::oracle::Caller;
use crate::world::World;

const LATENCY: Duration = Duration::from_millis(20);
/// How long Flink waits for a JobMaster.
const ASK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Flink,
    Store,
}

pub struct Process {
    pub world: Arc<World>,
    pub caller: Caller,
    pub killed: CancellationToken,
    pub ctrl_c: CancellationToken,
    address: String,
    pub script: Mutex<Script>,
}

#[derive(Default)]
pub struct Script {
    pub calls: u16,
    /// Terraform's state is as it was before the run.
    pub unsaved: bool,
    faults: Vec<(Cue, Fault)>,
    /// Each landmark that has been passed, and at which call.
    landmarks: Vec<(Landmark, u16)>,
    outages: Vec<(Peer, Instant)>,
}

impl Script {
    fn next(&mut self, mut landmark: Option<Landmark>) -> Option<Fault> {
        let passed = |landmark| self.landmarks.iter().any(|(passed, _)| *passed == landmark);
        if landmark == Some(Landmark::Submit) && passed(Landmark::Submit) {
            landmark = Some(Landmark::SecondSubmit);
        }
        let first_time = landmark.filter(|landmark| !passed(*landmark));
        self.landmarks.extend(first_time.map(|landmark| (landmark, self.calls)));
        let is_due = |Cue(landmark, after): Cue| {
            self.landmarks.iter().any(|(passed, at)| *passed == landmark && at + after <= self.calls)
        };
        let due = self.faults.iter().position(|(cue, _)| is_due(*cue));
        self.calls = self.calls.saturating_add(1);
        due.map(|due| self.faults.remove(due).1)
    }
}

fn seconds(count: u16) -> Duration {
    Duration::from_secs(count.into())
}

impl Process {
    pub fn new(world: &Arc<World>, caller: Caller, faults: &[(Cue, Fault)]) -> Arc<Self> {
        let script = Script { faults: faults.to_vec(), landmarks: vec![(Landmark::Beginning, 0)], ..Script::default() };
        Arc::new(Self {
            world: world.clone(),
            caller,
            killed: CancellationToken::new(),
            ctrl_c: CancellationToken::new(),
            address: format!("http://flink-{}:8081", world.flink().site),
            script: script.into(),
        })
    }

    /// A provider that has just been started, and remembers nothing.
    pub fn provider(self: &Arc<Self>, forced: bool) -> Handover {
        let store = Store::on(Arc::new(Bucket::new(self.clone())), "engineer".to_owned());
        let session = Session::new(Arc::new(Wire(self.clone())), Arc::new(store), self.world.clone());
        Handover::new(session.into_service(), forced)
    }

    /// Makes one call. `effect` is given the fault that befalls it, if any. An error is a broken connection.
    pub async fn call<T, F>(
        &self,
        peer: Peer,
        landmark: Option<Landmark>,
        effect: impl FnOnce(Option<Fault>) -> F + Send + 'static,
    ) -> Result<T, &'static str>
    where
        F: Future<Output = T> + Send + 'static,
    {
        if self.killed.is_cancelled() {
            std::future::pending::<()>().await;
        }
        sleep(LATENCY).await;
        let fault = self.script.lock().unwrap().next(landmark);
        if let Some(fault) = fault {
            self.world.flink().log(|| format!("run {}: {fault:?}", self.caller.run));
        }
        match fault {
            Some(Fault::Kill | Fault::KillUnsaved | Fault::KillInFlight(_)) => {
                self.script.lock().unwrap().unsaved = fault == Some(Fault::KillUnsaved);
                self.killed.cancel();
            }
            Some(Fault::CtrlC) => self.ctrl_c.cancel(),
            Some(Fault::Freeze(time)) => sleep(seconds(time)).await,
            Some(Fault::Outage(time)) => {
                self.script.lock().unwrap().outages.push((peer, Instant::now() + seconds(time)))
            }
            Some(Fault::Meanwhile(event)) => self.world.flink().happen(event),
            _ => {}
        }
        let is_out =
            self.script.lock().unwrap().outages.iter().any(|(out, until)| *out == peer && Instant::now() < *until);
        let result = match fault {
            Some(Fault::KillInFlight(time) | Fault::ArriveLate(time)) => {
                tokio::spawn(async move {
                    sleep(seconds(time)).await;
                    effect(None).await;
                });
                Err("connection reset")
            }
            _ if is_out || self.killed.is_cancelled() || fault == Some(Fault::LoseRequest) => Err("connection refused"),
            _ => Some(effect(fault).await).filter(|_| fault != Some(Fault::LoseAnswer)).ok_or("connection reset"),
        };
        if self.killed.is_cancelled() || fault == Some(Fault::Hang) {
            std::future::pending::<()>().await;
        }
        result
    }
}

struct Wire(Arc<Process>);

fn landmark(request: &Request) -> Option<Landmark> {
    Some(match (request.method.as_str(), request.path.last()?.as_str()) {
        ("POST", "upload") => Landmark::Upload,
        ("POST", "stop") => Landmark::Stop,
        ("POST", "savepoints") => Landmark::Savepoint,
        ("POST", "run") => Landmark::Submit,
        ("POST", "checkpoints") => Landmark::Checkpoint,
        ("POST", "savepoint-disposal") => Landmark::Dispose,
        ("PATCH", _) => Landmark::Cancel,
        _ => return None,
    })
}

async fn serve(world: Arc<World>, request: Request, by: Caller, fault: Option<Fault>) -> Option<Response> {
    let reply = {
        let mut flink = world.flink();
        if request.method != "GET" {
            flink.log(|| format!("run {}: {} /{}", by.run, request.method, request.path.join("/")));
        }
        flink.handle(&request, by, fault == Some(Fault::Omit))
    };
    let answer = match reply {
        Reply::Now(response) => futures::future::Either::Left(std::future::ready(Some(response))),
        Reply::Down => return None,
        Reply::Later(main) => {
            let main = tokio::spawn(async move {
                sleep(Duration::from_millis(main.takes)).await;
                world.flink().end_main(&main)
            });
            futures::future::Either::Right(async { main.await.unwrap() })
        }
    };
    match fault {
        Some(Fault::FalseAnswer(500)) => {
            let body = r#"{"errors":["Internal server error.","org.apache.pekko.pattern.AskTimeoutException"]}"#;
            Some(Response { status: 500, body: body.into() })
        }
        Some(Fault::FalseAnswer(status)) => Some(Response { status, body: "<html>nginx</html>".into() }),
        Some(Fault::LoseAnswer) => None,
        Some(Fault::Omit) => {
            sleep(ASK_TIMEOUT).await;
            answer.await
        }
        _ => answer.await,
    }
}

#[async_trait]
impl Transport for Wire {
    fn address(&self) -> &str {
        &self.0.address
    }

    async fn send(&self, request: Request) -> Result<Response, String> {
        let (world, by, landmark) = (self.0.world.clone(), self.0.caller, landmark(&request));
        let answer = self.0.call(Peer::Flink, landmark, move |fault| serve(world, request, by, fault)).await?;
        answer.ok_or_else(|| "connection reset".to_owned())
    }
}
