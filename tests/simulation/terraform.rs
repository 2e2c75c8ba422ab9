//! The calls that Terraform and Pulumi make for one application, and what the resources turn them into.

use std::sync::Arc;
use std::time::Duration;

use flink_provider::clock::Budget;
use flink_provider::handover::{Amendment, Deletion, Drift, Handover, Lookup, Report, Request, SavepointOrder, Wish};
use flink_provider::ledger::{JobSettings, Policy, SavepointFormat, SecretArgs};
use flink_provider::problem::{Problem, Result};
use flink_provider::service::{ApplicationKey, Scope};

use crate::bucket::add_version;
use crate::flink::respell;
use crate::history::{Jar, Order, Run};
use crate::oracle::Intent;
use crate::process::Process;
use crate::world::NAME;

#[derive(Clone, Debug)]
pub struct Config {
    pub jar: Jar,
    pub build: u32,
    /// Stands for the settings that force a replacement.
    pub arguments: u32,
    pub restart_enabled: bool,
    pub secret: bool,
    pub policy: Policy,
    pub wish: Wish,
    /// The parts of `wish` that the user has seen applied, and to which application.
    pub applied: (Wish, String),
    pub suspended: bool,
    pub deployed: bool,
    pub keep_savepoints: Option<u32>,
    /// The savepoint resource's `triggers`, if there is such a resource.
    pub savepoint: Option<u32>,
}

impl Config {
    /// What the user expects the next start of `application` to apply.
    pub fn new_wish(&self, application: Option<&ApplicationKey>) -> Wish {
        let (applied, to) = &self.applied;
        let mut wish = self.wish.clone();
        if application.is_some_and(|application| application.id == *to) {
            wish.starting_savepoint.take_if(|path| applied.starting_savepoint.as_ref() == Some(path));
            wish.take_over_job_id.take_if(|id| applied.take_over_job_id.as_ref() == Some(id));
        }
        wish
    }
}

#[derive(Clone, Debug, Default)]
pub struct State {
    pub application: Option<ApplicationKey>,
    pub keep_savepoints: Option<u32>,
    pub version: Option<Version>,
    pub deployment: Option<Deployment>,
    pub deposed_versions: Vec<Version>,
    pub deposed: Vec<Deployment>,
    /// Its ID and its `triggers`.
    pub savepoint: Option<(String, u32)>,
}

#[derive(Clone, Debug)]
pub struct Version {
    pub id: String,
    pub number: Option<u32>,
    /// An imported version adopts the configuration's.
    pub build: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Deployment {
    pub id: String,
    pub intent: usize,
    version_id: String,
    arguments: u32,
    policy: Policy,
    wish: Wish,
    suspended: bool,
    tainted: bool,
}

impl Deployment {
    pub fn recalled(report: &Report) -> Self {
        let deployment = &report.deployment;
        Self {
            id: deployment.id.clone(),
            intent: deployment.job.program_args[0].parse().unwrap(),
            version_id: deployment.jar.version_id.clone(),
            arguments: deployment.job.program_args[1].parse().unwrap(),
            policy: deployment.policy.clone(),
            wish: Wish::default(),
            suspended: deployment.suspended,
            tainted: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Apply,
    Destroy,
    ForceDestroy,
    ForceDestroyDeployment,
}

impl Command {
    pub fn is_forced(self) -> bool {
        matches!(self, Command::ForceDestroy | Command::ForceDestroyDeployment)
    }
}

pub fn scope() -> Scope {
    Scope { project: "default".to_owned(), service_name: "default".to_owned() }
}

/// One run of the CLI.
pub struct Cli {
    pub process: Arc<Process>,
    pub run: Run,
    pub config: Config,
    pub state: State,
    /// No other run is under way.
    pub alone: bool,
    pub warnings: Vec<Problem>,
    /// The plan had something to do to the deployment.
    pub changed: bool,
    /// A job has become healthy.
    pub started: bool,
}

impl Cli {
    pub async fn execute(&mut self, command: Command) -> Result<()> {
        let forced = command.is_forced();
        let (planner, provider) = (self.process.provider(forced), self.process.provider(forced));
        let mut lookup = None;
        if !self.is_pulumi() && !forced {
            lookup = self.budget().spend(self.refresh(&planner)).await?;
        }
        if command == Command::Apply {
            let replace = self.budget().spend(self.plan(&planner, lookup)).await?;
            return self.apply(&provider, replace).await;
        }
        if forced {
            self.process.world.flink().oracle.give_up_running_jobs();
        }
        self.delete_savepoint(&provider).await?;
        self.delete_deployment(&provider, false).await?;
        self.delete_deposed(&provider).await?;
        let Some(key) = self.state.application.clone().filter(|_| command != Command::ForceDestroyDeployment) else {
            return Ok(());
        };
        self.state.deposed_versions.extend(self.state.version.take());
        self.delete_deposed(&provider).await?;
        self.process.ctrl_c_ends_the_run()?;
        self.process.world.flink().oracle.disown(&key.id);
        if forced {
            self.process.world.flink().oracle.forsake(0);
        }
        let warnings = provider.delete_application(&key, &self.budget()).await?;
        self.state = State::default();
        self.told_that_nothing_runs(&key, warnings);
        Ok(())
    }

    fn is_pulumi(&self) -> bool {
        matches!(self.run.order, Order::Pulumi | Order::PulumiDeleteFirst)
    }

    fn budget(&self) -> Budget {
        Budget::new(Duration::from_secs(self.run.timeout.map_or(1200, u64::from)), self.process.ctrl_c.clone())
    }

    fn key(&self) -> ApplicationKey {
        self.state.application.clone().unwrap()
    }

    async fn refresh(&mut self, provider: &Handover) -> Result<Option<Lookup>> {
        let (Some(key), catalog) = (self.state.application.clone(), &provider.service().catalog) else {
            return Ok(None);
        };
        let Some(app) = catalog.application(&key).await? else {
            self.state = State::default();
            return Ok(None);
        };
        self.state.keep_savepoints = app.ledger.keep_savepoints;
        self.state.savepoint.take_if(|(id, _)| app.ledger.requested_savepoints.iter().all(|known| known.id != *id));
        self.warnings.extend(provider.review(app).await?.unowned_job());
        if let Some(version) = &self.state.version
            && catalog.version(&key, &version.id, version.number).await?.is_none()
        {
            self.state.version = None;
        }
        let Some(deployment) = &self.state.deployment else { return Ok(None) };
        provider.look_up(&key, &deployment.id).await.map(Some)
    }

    /// Says whether a deployment is to be created.
    async fn plan(&mut self, provider: &Handover, lookup: Option<Lookup>) -> Result<bool> {
        let Some(key) = self.state.application.clone() else {
            provider.check_name(&scope(), NAME, None).await?;
            return Ok(self.config.deployed);
        };
        let config = &self.config;
        if let Some(version) = &mut self.state.version {
            version.build.get_or_insert(config.build);
        }
        let version = self.state.version.as_ref().filter(|version| version.build == Some(config.build));
        let unchanged = self.state.deployment.as_ref().filter(|prior| {
            let same =
                version.is_some_and(|version| version.id == prior.version_id) && prior.arguments == config.arguments;
            same && !prior.tainted && (config.suspended || !prior.suspended)
        });
        let replace = match unchanged {
            _ if !config.deployed => return Ok(false),
            None => true,
            Some(prior) => {
                let lookup = match lookup {
                    None => provider.look_up(&key, &prior.id).await.ok(),
                    read => read,
                };
                let (drifted, applied) = match lookup {
                    None => (false, Wish::default()),
                    Some(Lookup::Current(report)) => {
                        let is_meant = report.drift == Some(Drift::Down) && config.suspended;
                        (report.drift.is_some() && !is_meant, report.applied)
                    }
                    Some(_) => (true, Wish::default()),
                };
                let is_new = |pick: fn(&Wish) -> &Option<String>| {
                    pick(&config.wish).is_some()
                        && [&prior.wish, &applied].iter().all(|old| pick(old) != pick(&config.wish))
                };
                drifted || is_new(|wish| &wish.starting_savepoint) || is_new(|wish| &wish.take_over_job_id)
            }
        };
        if replace {
            let app = provider.service().catalog.application(&key).await?;
            let app = app.ok_or_else(|| key.gone())?;
            if !config.suspended {
                let forecast = provider.forecast(app, &config.wish, config.policy.keeps_state()).await;
                self.warnings.extend(forecast.ok().flatten());
            }
        }
        Ok(replace)
    }

    async fn apply(&mut self, provider: &Handover, replace: bool) -> Result<()> {
        if self.state.application.is_none() {
            let scope = scope();
            let create = provider.service().catalog.create_application(&scope, NAME);
            self.state.application = Some(self.budget().spend(create).await?.key);
        }
        let key = self.key();
        if self.state.keep_savepoints != self.config.keep_savepoints {
            self.warnings.extend(provider.keep_savepoints(&key, self.config.keep_savepoints, &self.budget()).await?);
            self.state.keep_savepoints = self.config.keep_savepoints;
        }
        let savepoint_stays = self.state.savepoint.as_ref().map(|(_, triggers)| *triggers) == self.config.savepoint;
        if replace || !self.config.deployed || !savepoint_stays {
            self.delete_savepoint(provider).await?;
        }

        let deletes_first = matches!(self.run.order, Order::DeleteFirst | Order::PulumiDeleteFirst);
        if !self.config.deployed || (replace && deletes_first) {
            self.delete_deployment(provider, replace && !self.is_pulumi()).await?;
        }
        let outdated = self.state.version.take_if(|version| version.build != Some(self.config.build));
        self.state.deposed_versions.extend(outdated);
        if deletes_first && self.state.deposed.is_empty() {
            self.delete_deposed(provider).await?;
        }
        if self.state.version.is_none() {
            let added = add_version(&self.process.world.bucket(), &key.id).await;
            let (id, number) = added.ok_or_else(|| key.gone())?;
            self.state.version = Some(Version { id, number: Some(number), build: Some(self.config.build) });
        }
        if replace {
            self.create(provider).await?;
        } else {
            self.update(provider).await?;
        }
        self.delete_deposed(provider).await?;
        self.take_savepoint(provider).await
    }

    async fn create(&mut self, provider: &Handover) -> Result<()> {
        self.process.ctrl_c_ends_the_run()?;
        self.changed = true;
        let (config, key) = (&self.config, self.key());
        let intent = {
            let mut flink = self.process.world.flink();
            let takes_over = config.new_wish(Some(&key)).take_over_job_id.and_then(|id| flink.listed(&id));
            let intents = &mut flink.oracle.intents;
            intents.push(Intent {
                application: key.id.clone(),
                jar: config.jar,
                build: config.build,
                stateless: !config.policy.keeps_state(),
                starting_savepoint: config.wish.starting_savepoint.as_deref().map(respell),
                start_is_new: config.new_wish(Some(&key)).starting_savepoint.is_some(),
                takes_over,
                may_drop_state: config.policy.allow_non_restored_state,
                blue_green: config.policy.blue_green.is_some(),
                ..Intent::default()
            });
            intents.len() - 1
        };
        let request = Request {
            key: key.clone(),
            version_id: self.state.version.as_ref().unwrap().id.clone(),
            job: JobSettings {
                program_args: vec![intent.to_string(), config.arguments.to_string()],
                secret_args: SecretArgs::new(
                    config.secret.then(|| "--password=hunter2".to_owned()).into_iter().collect(),
                ),
                restart_enabled: config.restart_enabled,
                ..JobSettings::default()
            },
            policy: config.policy.clone(),
            wish: config.wish.clone(),
            suspended: config.suspended,
            created_by: "engineer".to_owned(),
        };
        let (created, result) = match provider.create(&request, &self.budget()).await {
            Ok(done) => {
                if request.suspended {
                    self.told_that_nothing_runs(&key, done.warnings);
                } else {
                    self.warnings.extend(done.warnings);
                    self.process.world.flink().oracle.deployed(intent, self.alone);
                    self.started = true;
                }
                (Some(Deployment { wish: request.wish, ..Deployment::recalled(&done.value) }), Ok(()))
            }
            Err(failure) => {
                let survivor = failure.survivor.filter(|_| !self.is_pulumi());
                let tainted = |report: Box<Report>| Deployment { tainted: true, ..Deployment::recalled(&report) };
                (survivor.map(tainted), Err(failure.problem))
            }
        };
        if let Some(created) = created {
            self.state.deposed.extend(self.state.deployment.replace(created));
        }
        result
    }

    async fn update(&mut self, provider: &Handover) -> Result<()> {
        let (config, key) = (self.config.clone(), self.key());
        let differs = |prior: &Deployment| {
            (&prior.policy, &prior.wish, prior.suspended) != (&config.policy, &config.wish, config.suspended)
        };
        let Some(prior) = self.state.deployment.clone().filter(differs) else { return Ok(()) };
        self.process.ctrl_c_ends_the_run()?;
        self.changed = true;
        let Config { policy, wish, suspended, .. } = config;
        // A change that fails may have been recorded all the same.
        let amend_intent = |certain: bool| {
            let intent = &mut self.process.world.flink().oracle.intents[prior.intent];
            intent.stateless = !policy.keeps_state() || (intent.stateless && !certain);
            intent.may_drop_state |= policy.allow_non_restored_state;
        };
        amend_intent(false);
        let amendment = Amendment { key, deployment_id: prior.id.clone(), policy: policy.clone(), wish: wish.clone() };
        if suspended && !prior.suspended {
            let done = provider.suspend(&amendment, &self.budget()).await?;
            amend_intent(self.alone);
            self.told_that_nothing_runs(&amendment.key, done.warnings);
        } else {
            self.budget().spend(provider.amend(&amendment)).await?;
            amend_intent(self.alone);
        }
        self.state.deployment = Some(Deployment { policy, wish, suspended, ..prior });
        Ok(())
    }

    fn told_that_nothing_runs(&mut self, key: &ApplicationKey, warnings: Vec<Problem>) {
        let doubts = ["The job is lost", "A job may still start", "FLINK_FORCE_DESTROY is set"];
        if self.alone && !warnings.iter().any(|warning| doubts.contains(&&*warning.summary)) {
            self.process.world.flink().oracle.stopped(&key.id);
        }
        self.warnings.extend(warnings);
    }

    async fn delete(&mut self, provider: &Handover, deployment: Deployment, replaced: bool) -> Result<()> {
        self.process.ctrl_c_ends_the_run()?;
        self.changed = true;
        self.process.world.flink().oracle.intents[deployment.intent].stateless |= !deployment.policy.keeps_state();
        let deletion = Deletion { key: self.key(), deployment_id: deployment.id, policy: deployment.policy, replaced };
        self.warnings.extend(provider.delete(&deletion, &self.budget()).await?);
        Ok(())
    }

    async fn delete_deployment(&mut self, provider: &Handover, replaced: bool) -> Result<()> {
        if let Some(deployment) = self.state.deployment.clone() {
            self.delete(provider, deployment, replaced).await?;
            self.state.deployment = None;
        }
        Ok(())
    }

    async fn delete_deposed(&mut self, provider: &Handover) -> Result<()> {
        while let Some(deployment) = self.state.deposed.last().cloned() {
            self.delete(provider, deployment, false).await?;
            self.state.deposed.pop();
        }
        while let Some(version) = self.state.deposed_versions.last() {
            self.budget().spend(provider.service().catalog.delete_version(&self.key(), &version.id)).await?;
            self.state.deposed_versions.pop();
        }
        Ok(())
    }

    async fn take_savepoint(&mut self, provider: &Handover) -> Result<()> {
        let deployment = self.state.deployment.as_ref().filter(|deployment| !deployment.suspended);
        let (Some(deployment), Some(triggers), None) = (deployment, self.config.savepoint, &self.state.savepoint)
        else {
            return Ok(());
        };
        let (deployment_id, format) = (deployment.id.clone(), SavepointFormat::Canonical);
        let order = SavepointOrder { key: self.key(), deployment_id, directory: None, format };
        self.state.savepoint = Some((provider.take_savepoint(&order, &self.budget()).await?.id, triggers));
        self.process.world.flink().reach("a savepoint on demand");
        Ok(())
    }

    async fn delete_savepoint(&mut self, provider: &Handover) -> Result<()> {
        if let Some((id, _)) = &self.state.savepoint {
            let deleted = provider.delete_savepoint(&self.key(), id, true, &self.budget()).await;
            self.warnings.extend(provider.excuse(deleted)?);
            self.state.savepoint = None;
        }
        Ok(())
    }
}

impl Process {
    /// After Ctrl-C the CLI begins no further operation.
    fn ctrl_c_ends_the_run(&self) -> Result<()> {
        Budget::new(Duration::MAX, self.ctrl_c.clone()).check()
    }
}
