//! A deployment's attributes, and what they mean to a hand-over.

use tfplug::{List, Map, Model, Timeouts, Value};

use super::kubernetes::{self, KubernetesModel};
use crate::handover::{Report, Wish};
use crate::ledger::{BlueGreen, Deployment, Jar, JobSettings, Policy, SavepointFormat, SecretArgs, UpgradeMode};
use crate::problem::Result;
use crate::resources::Backend;
use crate::resources::place::Place;
use crate::resources::text::{self, Word, directory, folded, hexadecimal, one_line, plain_id, spell_duration, trimmed};
use crate::service::Reminder;

const MOST_ENTRIES: i64 = 10_000;
/// Flink's own limit.
const HIGHEST_PARALLELISM: i64 = 32_768;

/// One run of a version. Replacing it stops the old job with its state, starts the new job from that state, and
/// restarts the old one if the new one does not become healthy. No `lifecycle` block is needed.
#[derive(Clone, Default, Model)]
pub struct DeploymentModel {
    #[tf(flatten)]
    pub place: Place,
    /// The application whose job this is, and which owns the job's state.
    #[tf(required, forces_replacement, identity, validate(plain_id()))]
    pub application_id: Value<String>,
    /// The `application_version_id` of the version to run.
    #[tf(required, forces_replacement, validate(plain_id()))]
    pub version_id: Value<String>,
    /// The class whose `main` builds the job. By default, the one in the jar's manifest.
    #[tf(optional, forces_replacement, validate(length(1..=128), one_line()))]
    pub entry_class: Value<String>,
    /// The job's default parallelism. By default, the cluster's, and on Aiven 1.
    #[tf(optional, forces_replacement, validate(range(1..=HIGHEST_PARALLELISM)))]
    pub parallelism: Value<i64>,
    /// The job's arguments. Their order, repeats and every character arrive as written. Arguments and options may take
    /// 16 MiB in all.
    #[tf(optional, forces_replacement, validate(items(..=MOST_ENTRIES)))]
    pub program_args: Value<List<String>>,
    /// Arguments that follow `program_args` and are never shown, even where Flink quotes them. The store keeps them only
    /// while a rollback could need them.
    #[tf(optional, sensitive, forces_replacement, validate(items(..=MOST_ENTRIES)))]
    pub secret_args: Value<List<String>>,
    /// Whether Flink restarts the job after a failure, with its configured restart strategy. With `false`, the first
    /// failure ends the job, and the next apply starts it again.
    #[tf(default = true, forces_replacement)]
    pub restart_enabled: Value<bool>,
    /// Flink options for this job, such as `execution.checkpointing.interval`. Those that would put the job's state at
    /// risk during a replacement are refused.
    #[tf(optional, forces_replacement, validate(items(..=MOST_ENTRIES)))]
    pub flink_configuration: Value<Map<String>>,
    /// The job's pods. Required on Kubernetes, and refused elsewhere.
    #[tf(optional, forces_replacement)]
    pub kubernetes: Value<KubernetesModel>,
    /// A savepoint or retained checkpoint to start from instead of the newest state. It is applied once: setting or
    /// changing it replaces the deployment, and leaving it in place does not rewind later upgrades.
    #[tf(optional, validate(length(1..=2048), one_line()))]
    pub starting_savepoint: Value<String>,
    /// The ID of a running job that something else started. That job is stopped with a savepoint, and this one starts
    /// from it. It is applied once, like `starting_savepoint`.
    #[tf(optional, validate(hexadecimal(32)))]
    pub take_over_job_id: Value<String>,
    /// How state is carried over. `savepoint` stops the old job with a savepoint. `last_state` cancels it and resumes
    /// from its newest checkpoint. `stateless` starts empty. A suspension or a destroy ends the job in the same way.
    #[tf(default = "savepoint", validate(UpgradeMode::validator()))]
    pub upgrade_mode: Value<String>,
    /// Where savepoints go, each job's into a directory of its own. The JobManager and every TaskManager must reach it.
    /// By default, a session cluster's savepoint directory. On Kubernetes, or if the cluster has none, it is required
    /// unless `upgrade_mode` is `stateless`.
    #[tf(optional, validate(length(..=2048), one_line(), directory()))]
    pub savepoint_directory: Value<String>,
    /// The format of the savepoint that stops the job. By default a replacement takes a `native` one, which is fast. A
    /// destroy, a suspension, a take-over and a change of state backend in `flink_configuration` take a `canonical` one,
    /// which any state backend restores. The ForSt backend has only the `native` format.
    #[tf(optional, validate(SavepointFormat::validator()))]
    pub savepoint_format: Value<String>,
    /// Whether the job may drop the state of operators that its jar no longer has.
    #[tf(default = false)]
    pub allow_non_restored_state: Value<bool>,
    /// How long a new job must run without a restart to count as healthy. Unless it is `stateless` or on Aiven, it must
    /// then complete a checkpoint too. The apply waits for both.
    #[tf(default = "5s", validate(duration()))]
    pub healthy_after: Value<String>,
    /// Whether to dry-run the new jar's `main` before the old job stops. Its side effects then happen twice. On Kubernetes
    /// only the spec gets a dry run.
    #[tf(default = true)]
    pub preflight: Value<bool>,
    /// Whether to restart the old deployment if the new job does not become healthy.
    #[tf(default = true)]
    pub rollback: Value<bool>,
    /// Starts the new job beside the old one, from a savepoint that does not stop it. Both jobs emit output while they
    /// overlap, so this is for jobs with idempotent sinks.
    #[tf(optional)]
    pub blue_green: Value<BlueGreenModel>,
    /// `true` stops the job with its state. Going back to `false` replaces the deployment, which resumes the job.
    #[tf(default = false)]
    pub suspended: Value<bool>,
    /// The deployment's ID.
    #[tf(computed, stable, identity)]
    pub deployment_id: Value<String>,
    #[tf(flatten)]
    pub facts: Facts,
    #[tf(block)]
    pub timeouts: Value<Timeouts>,
}

#[derive(Clone, Default, Model)]
pub struct BlueGreenModel {
    /// How long both jobs run once the new one is healthy.
    #[tf(default = "0s", validate(duration()))]
    deletion_delay: Value<String>,
    /// How long the new job has to become healthy. If it does not, it is ended and the old job is left untouched.
    #[tf(default = "10m", validate(duration()))]
    abort_grace_period: Value<String>,
}

/// What the resource and the data source both report.
#[derive(Clone, Default, Model)]
pub struct Facts {
    /// The ID of the Flink job. A rollback changes it.
    #[tf(computed, stable)]
    pub job_id: Value<String>,
    /// `RUNNING`, `RESTARTING`, `SUSPENDED`, `FINISHED`, `CANCELED`, `FAILED`, or one of Aiven's names for a passing
    /// state. A lost job is `FAILED`, and a superseded deployment `FINISHED`.
    #[tf(computed)]
    pub status: Value<String>,
    /// Flink's root cause, if the job has failed or is restarting.
    #[tf(computed)]
    pub error_msg: Value<String>,
    /// The savepoint or checkpoint that the job started from.
    #[tf(computed, stable)]
    pub restored_from: Value<String>,
    /// The savepoint that the job was stopped with, once it has been stopped.
    #[tf(computed)]
    pub last_savepoint: Value<String>,
    /// The job's page in Flink's web UI.
    #[tf(computed)]
    pub web_url: Value<String>,
    /// When the deployment was created.
    #[tf(computed, stable)]
    pub created_at: Value<String>,
    /// Who created it.
    #[tf(computed, stable)]
    pub created_by: Value<String>,
}

impl From<Report> for Facts {
    fn from(report: Report) -> Self {
        Self {
            job_id: report.job_id.into(),
            status: report.status.into(),
            error_msg: report.error_msg.into(),
            restored_from: report.restored_from.into(),
            last_savepoint: report.last_savepoint.into(),
            web_url: report.web_url.into(),
            created_at: report.deployment.created_at.to_string().into(),
            created_by: report.deployment.created_by.into(),
        }
    }
}

impl DeploymentModel {
    pub fn own_id(&self) -> String {
        folded(&self.deployment_id).unwrap_or_default()
    }

    /// From here on, the secret arguments are scrubbed from whatever the provider says.
    pub fn secret_args(&self) -> SecretArgs {
        SecretArgs::new(self.secret_args.items().cloned().collect())
    }

    pub fn job(&self) -> JobSettings {
        JobSettings {
            entry_class: trimmed(&self.entry_class),
            parallelism: self.parallelism.get().and_then(|parallelism| parallelism.try_into().ok()),
            program_args: self.program_args.items().cloned().collect(),
            secret_args: self.secret_args(),
            restart_enabled: self.restart_enabled.get().unwrap_or(true),
            flink_configuration: self
                .flink_configuration
                .entries()
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
            kubernetes: kubernetes::pods(&self.kubernetes).map(Box::new),
        }
    }

    pub fn policy(&self) -> Policy {
        let default = Policy::default();
        Policy {
            upgrade_mode: Word::parse(&self.upgrade_mode).unwrap_or(default.upgrade_mode),
            savepoint_directory: trimmed(&self.savepoint_directory),
            savepoint_format: Word::parse(&self.savepoint_format),
            allow_non_restored_state: self.allow_non_restored_state.is_true(),
            healthy_after: text::duration(&self.healthy_after).unwrap_or(default.healthy_after),
            preflight: self.preflight.get().unwrap_or(default.preflight),
            rollback: self.rollback.get().unwrap_or(default.rollback),
            blue_green: self.blue_green.known().map(|timing| BlueGreen {
                deletion_delay: text::duration(&timing.deletion_delay).unwrap_or_default(),
                abort_grace_period: text::duration(&timing.abort_grace_period).unwrap_or_default(),
            }),
        }
    }

    pub fn wish(&self) -> Wish {
        Wish {
            starting_savepoint: self
                .starting_savepoint
                .as_str()
                .map(|path| path.trim().trim_end_matches('/').to_owned()),
            take_over_job_id: folded(&self.take_over_job_id),
        }
    }

    /// Passes this state on to a back end that cannot keep it.
    pub fn remind(&self, backend: &Backend) -> Result<()> {
        let deployment = Deployment {
            id: self.own_id(),
            created_at: self.facts.created_at.as_str().and_then(|at| at.parse().ok()).unwrap_or_default(),
            created_by: self.facts.created_by.get().unwrap_or_default(),
            jar: Jar {
                version_id: folded(&self.version_id).unwrap_or_default(),
                version: 0,
                source_checksum: None,
                in_image: None,
            },
            job: self.job(),
            policy: self.policy(),
            suspended: self.suspended.is_true(),
        };
        let reminder = Reminder {
            deployment,
            job_id: self.facts.job_id.get(),
            starting_savepoint: self.wish().starting_savepoint,
        };
        backend.handover.service().journal.remind(&self.place.key(backend, &self.application_id)?, reminder);
        Ok(())
    }

    /// The configuration that gives a deployment, as far as it is recorded, and how its job stands.
    pub fn recalled(report: Report) -> Self {
        let Deployment { jar, job, policy, suspended, .. } = report.deployment.clone();
        let recalled = Self {
            application_id: report.key.id.clone().into(),
            version_id: jar.version_id.into(),
            entry_class: job.entry_class.into(),
            parallelism: job.parallelism.map(i64::from).into(),
            program_args: if job.program_args.is_empty() {
                Value::Null
            } else {
                job.program_args.into_iter().collect()
            },
            restart_enabled: job.restart_enabled.into(),
            flink_configuration: match job.flink_configuration {
                none if none.is_empty() => Value::Null,
                options => options.into_iter().collect(),
            },
            kubernetes: job.kubernetes.map(|pods| KubernetesModel::recalled(*pods)).into(),
            upgrade_mode: policy.upgrade_mode.spell(),
            savepoint_directory: policy.savepoint_directory.into(),
            savepoint_format: policy.savepoint_format.map_or(Value::Null, Word::spell),
            allow_non_restored_state: policy.allow_non_restored_state.into(),
            healthy_after: spell_duration(policy.healthy_after),
            preflight: policy.preflight.into(),
            rollback: policy.rollback.into(),
            blue_green: policy
                .blue_green
                .map(|timing| BlueGreenModel {
                    deletion_delay: spell_duration(timing.deletion_delay),
                    abort_grace_period: spell_duration(timing.abort_grace_period),
                })
                .into(),
            suspended: suspended.into(),
            ..Self::default()
        };
        recalled.describing(report)
    }

    pub fn describing(mut self, report: Report) -> Self {
        self.place.settle(&report.key, Some(&report.deployment.id));
        self.deployment_id = report.deployment.id.clone().into();
        self.facts = if self.secret_args().is_empty() { report.without_possible_secrets() } else { report }.into();
        self
    }
}
