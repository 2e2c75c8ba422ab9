//! Writing the FlinkDeployment that starts a job, and all that can be checked before.

use futures::future::try_join_all;
use serde_json::{Value, json};
use url::Url;

use super::api::{DEPLOYMENTS, EVENTS, OPERATOR_API, PODS, ROLE_ADVICE, SNAPSHOTS};
use super::object::{APPLICATION, JOB, Object, STARTED, Started};
use super::{Kubernetes, names, spec};
use crate::clock::Pace;
use crate::ledger::ids::JobId;
use crate::ledger::{Deployment, Run, Site};
use crate::problem::{Problem, Result};
use crate::service::flink::options::{CHECKPOINT_DIRECTORY, SAVEPOINT_DIRECTORY, directory};
use crate::service::{Application, Prepared, Submission};

/// Where a job will run.
struct Place {
    /// The application's lasting name, and this job's, which differ for every other job of a blue/green series.
    base: String,
    name: String,
    occupant: Option<Object>,
    /// All of the application's objects.
    own: Vec<Object>,
}

impl Kubernetes {
    pub(super) async fn stage(&self, app: &Application, deployment: &Deployment) -> Result<Prepared> {
        let Deployment { job, policy, .. } = deployment;
        spec::check(job, policy)?;
        let root = policy.savepoint_directory.as_deref().filter(|_| policy.keeps_state()).map(directory);
        if root.is_none() && policy.keeps_state() {
            let detail = "The job could never be stopped with its state. Name a place that all of its pods can write to:\n\n  \
                          savepoint_directory = \"s3://my-bucket/savepoints\"\n\nFor a job that keeps no state, set \
                          `upgrade_mode = \"stateless\"` instead.";
            return Err(Problem::new("There is no savepoint directory", detail).at("savepoint_directory"));
        }
        let options = spec::options(&app.name, deployment, root.as_deref())?;
        Ok(Prepared {
            site: self.site(app),
            artifact: self.jar_uri(app, deployment).await?,
            checkpoint_root: root.and(CHECKPOINT_DIRECTORY.find(&options).map(str::to_owned)),
            options,
        })
    }

    /// The JobManager fetches its jar from here each time that it starts.
    async fn jar_uri(&self, app: &Application, deployment: &Deployment) -> Result<String> {
        let location = match &deployment.jar.in_image {
            Some(location) => location.clone(),
            None => self.store.locate_jar(&app.key, &deployment.jar.version_id).await?,
        };
        let unreachable =
            |advice: &str| Problem::new("The pods cannot fetch the jar", format!("It is at {location}. {advice}"));
        // The operator parses a URI, where the store's locations are plain text.
        match Url::parse(&location.replace('%', "%25").replace('#', "%23").replace('?', "%3F")) {
            Ok(url) if url.scheme() == "az" => {
                Err(unreachable(&format!("Flink cannot read that `store`. {}", spec::AZURE_ADVICE)))
            }
            Ok(url) if location.contains("://") => Ok(url.into()),
            _ => Err(unreachable(
                "Set the provider's `store` to a bucket that the pods can read, or put the jar in the image and give the version \
                 a `source` such as \"local:///opt/flink/usrlib/job.jar\".",
            )),
        }
    }

    /// Fails now, while the old job runs, for whatever is known to make the start or its health check fail.
    pub(super) async fn rehearse(
        &self,
        app: &Application,
        deployment: &Deployment,
        prepared: &Prepared,
        replacing: Option<&Run>,
    ) -> Result<()> {
        self.check_access(app).await?;
        if let Some(run) = replacing.filter(|run| run.adopted)
            && let Some(object) = self.find(app, run).await?
        {
            check_adoptable(&object)?;
            self.memory.lock().adopted.insert(object.uid().to_owned());
        }
        let place = self.place(app, deployment).await?;
        if deployment.policy.preflight {
            let run = Run::established("0".repeat(32), deployment.clone(), Site::default());
            let deployments = self.deployments(app)?;
            match deployments.create(&manifest(app, &place, None, prepared, &run)?, true).await? {
                Err(status) if status.code != 409 => {
                    return Err(explain(deployments.refused(&status), &status.message));
                }
                _ => {}
            }
        }
        // A stop asks whether the operator is there. Without one, a spec would wait for it unnoticed.
        if let Some(ended) = place.occupant.filter(|object| !object.is_live()) {
            self.look_again(app, ended).await?;
        }
        Ok(())
    }

    async fn check_access(&self, app: &Application) -> Result<()> {
        let namespace = &app.key.scope.project;
        let needs = [DEPLOYMENTS, SNAPSHOTS, PODS, EVENTS].map(|kind| kind.verbs.iter().map(move |verb| (*verb, kind)));
        let needs: Vec<_> = needs.into_iter().flatten().collect();
        let reviews: Vec<_> = needs.iter().map(|(verb, kind)| self.api.forbids(verb, *kind, namespace)).collect();
        let lacking = needs.iter().zip(try_join_all(reviews).await?).filter(|(_, is_forbidden)| *is_forbidden);
        let lacking: Vec<_> = lacking.map(|((verb, kind), _)| format!("{verb} {}", kind.plural)).collect();
        if !lacking.is_empty() {
            let detail = format!("In the namespace {namespace}, the provider may not:\n\n  {}", lacking.join("\n  "));
            return Err(Problem::new("A Kubernetes permission is lacking", detail).and(ROLE_ADVICE));
        }
        // Helm does not add CRDs when it upgrades an operator.
        self.api.collection(SNAPSHOTS, namespace)?.list(Some(("limit", "1"))).await.map(drop)
    }

    async fn place(&self, app: &Application, deployment: &Deployment) -> Result<Place> {
        let all = self.neighbours(app).await?;
        let is_own = |object: &&Object| {
            object.label(APPLICATION) == Some(&app.key.id)
                || self.memory.lock().adopted.contains(object.uid())
                || app.ledger.taken_over.as_deref().is_some_and(|taken| object.job_id() == Some(taken))
        };
        let own: Vec<_> = all.iter().filter(is_own).cloned().collect();
        let latest = own.iter().max_by_key(|object| (object.is_live(), number(object.job_id())));
        let lasting = latest.map(|object| object.started().map_or(object.name().to_owned(), |started| started.name));
        let base =
            spec::pods_of(&deployment.job)?.name.clone().or(lasting).unwrap_or_else(|| names::derived(&app.name));
        let is_busy = own.iter().any(|object| object.name() == base && object.is_live());
        let name = if is_busy && deployment.policy.blue_green.is_some() { names::green(&base) } else { base.clone() };
        let occupant = all.iter().find(|object| object.name() == name);
        match occupant.filter(|object| !is_own(object)) {
            Some(obstacle) => Err(in_the_way(app, obstacle, deployment)),
            None => Ok(Place { base, name, occupant: occupant.cloned(), own }),
        }
    }

    /// The object is the fence: every write names the version that was read, and no later job is ever overwritten.
    pub(super) async fn submit(&self, app: &Application, prepared: &Prepared, run: &mut Run) -> Result<Submission> {
        let (deployments, pace) = (self.deployments(app)?, Pace::brisk());
        let mut has_written = false;
        loop {
            let place = self.place(app, &run.deployment).await?;
            if let Some(holder) = place.own.iter().find(|object| object.job_id() == Some(&run.job_id)) {
                run.cluster = Some(holder.name().to_owned());
                let is_contested = run.trial.as_ref().is_some_and(|trial| trial.contested);
                // A write whose answer was lost is repeated, and then conflicts with itself.
                return Ok(if has_written && !is_contested { Submission::Accepted } else { Submission::Duplicate });
            } else if let Some(rival) = place.own.iter().find(|object| is_rival(object, app, &place, run)) {
                let job = rival.job_id().unwrap_or_default();
                return Ok(Submission::Rejected(format!(
                    "FlinkDeployment {} holds job {job} of this application.",
                    rival.name()
                )));
            }
            run.cluster = Some(place.name.clone());
            self.let_status_settle().await;
            let answer = match &place.occupant {
                Some(ended) if !can_redeploy(ended, run) => {
                    self.remove(app, ended).await?;
                    continue;
                }
                Some(ended) => deployments.replace(&manifest(app, &place, Some(ended), prepared, run)?).await?,
                None => deployments.create(&manifest(app, &place, None, prepared, run)?, false).await?,
            };
            has_written = true;
            match answer {
                Ok(_) => return Ok(Submission::Accepted),
                Err(status) if status.code == 409 || (status.code == 404 && place.occupant.is_some()) => {
                    pace.pause().await
                }
                Err(status) => return Ok(Submission::Rejected(deployments.refused(&status).to_string())),
            }
        }
    }
}

fn number(job_id: Option<&str>) -> Option<u32> {
    JobId::parse(job_id?).map(|id| id.number)
}

/// Whether the object holds a later job than `run`, or a live one that `run` is not meant to start beside.
fn is_rival(object: &Object, app: &Application, place: &Place, run: &Run) -> bool {
    let is_later = object.job_id().and_then(JobId::parse).filter(|id| id.belongs_to(&app.key.id));
    let is_later = is_later.is_some_and(|id| Some(id.number) > number(Some(&run.job_id)));
    let is_occupant = object.name() == place.name;
    let may_overlap = run.deployment.policy.blue_green.is_some() && !is_occupant;
    is_later || (object.is_live() && !may_overlap && !(is_occupant && object.is_deleting()))
}

/// Whether a new nonce starts exactly `run` in this object. Otherwise it is replaced.
///
/// The operator refuses a redeployment without a path, a change of mode, and a change of version after it has removed a
/// job's pods. And if it refuses a spec in the middle of an upgrade, it starts the old job again.
fn can_redeploy(ended: &Object, run: &Run) -> bool {
    run.origin.is_some()
        && ended.is_at_rest()
        && ended.was_seen_to_end()
        && !ended.is_deleting()
        && !ended.is_stuck()
        && ended.text("/spec/mode").is_none_or(|mode| mode == "native")
}

fn manifest(
    app: &Application,
    place: &Place,
    earlier: Option<&Object>,
    prepared: &Prepared,
    run: &Run,
) -> Result<Value> {
    let mut options = prepared.options.clone();
    // With the ledger's ID, the job's directories are its own and known, whatever becomes of the object.
    options.insert("$internal.pipeline.job-id".to_owned(), run.job_id.clone());
    if let Some(root) = SAVEPOINT_DIRECTORY.find(&prepared.options) {
        options.extend(spec::SAVEPOINT_KEYS.map(|key| (key.to_owned(), format!("{root}/{}", run.job_id))));
    }
    let mut spec = spec::of(&run.deployment, &prepared.artifact, &options)?;
    let nonce = |job: &Value| job["savepointRedeployNonce"].as_i64();
    let last_nonce = earlier.and_then(|object| nonce(&object.0["spec"]["job"]).max(nonce(&object.reconciled_job())));
    spec["job"]["savepointRedeployNonce"] = json!(last_nonce.unwrap_or(0).wrapping_add(1));
    if let Some(origin) = &run.origin {
        spec["job"]["initialSavepointPath"] = json!(origin.path);
    } else if run.deployment.policy.keeps_state() {
        spec::merge(&mut spec, &spec::empty_start());
    }

    let pods = spec::pods_of(&run.deployment.job)?;
    if let Some(ingress) = &pods.ingress {
        spec::list_tls_host(&mut spec, ingress, &place.name, &app.key.scope.project);
    }
    let marks = json!({ APPLICATION: app.key.id, JOB: run.job_id });
    spec::merge(&mut spec, &json!({ "podTemplate": { "metadata": { "labels": marks } } }));
    let started = Started {
        name: place.base.clone(),
        spec: spec.clone(),
        earlier_start_time: earlier
            .map(|object| object.0["status"]["jobStatus"]["startTime"].clone())
            .unwrap_or_default(),
        earlier_error: earlier.and_then(|object| object.text("/status/error")).map(str::to_owned),
    };
    let mut metadata = json!({ "name": place.name, "labels": pods.labels, "annotations": pods.annotations });
    spec::merge(&mut metadata, &json!({ "labels": marks, "annotations": { STARTED: json!(started).to_string() } }));
    if let Some(Object(earlier)) = earlier {
        for kept in ["uid", "resourceVersion", "finalizers"] {
            metadata[kept] = earlier["metadata"][kept].clone();
        }
    }
    Ok(json!({ "apiVersion": OPERATOR_API, "kind": "FlinkDeployment", "metadata": metadata, "spec": spec }))
}

fn check_adoptable(object: &Object) -> Result<()> {
    let owner = object.0["metadata"]["ownerReferences"][0]["kind"].as_str();
    let Some(owner) = owner else { return Ok(()) };
    let detail = format!(
        "FlinkDeployment {} belongs to a {owner}, which would start the job again. Delete that with `--cascade=orphan` first.",
        object.name()
    );
    Err(Problem::new("The job has another owner", detail).at("take_over_job_id"))
}

fn in_the_way(app: &Application, obstacle: &Object, deployment: &Deployment) -> Problem {
    let (name, namespace) = (obstacle.name(), &app.key.scope.project);
    let found =
        format!("{namespace}/{name} exists, and application {:?} does not own it. Nothing was started.", app.name);
    let mut problem = Problem::new("A FlinkDeployment is in the way", found).at("kubernetes");
    if let Some(job) = obstacle.job_id() {
        let once = if deployment.policy.blue_green.is_some() { ", and apply once without `blue_green`" } else { "" };
        problem =
            problem.and(format!("To take it over with its state, add this{once}:\n\n  take_over_job_id = {job:?}"));
    }
    problem.and("If it is another job altogether, set `kubernetes.name` to a name that is free.")
}

fn explain(refusal: Problem, message: &str) -> Problem {
    if message.contains("spec.flinkVersion") {
        refusal.and("This operator does not know that Flink. Upgrade it and its CRDs, or change `flink_version`.")
    } else if message.contains("unknown field") {
        refusal
            .and("Check the spelling in `spec_overrides`, and that the operator's CRDs are of version 1.10 or later.")
    } else {
        refusal
    }
}
