//! What the resource and the data source both report of an application. The lists are shaped as Aiven's.

use tfplug::{List, Model, Value};

use crate::handover::{Report, Review};
use crate::ledger::Savepoint;
use crate::resources::Backend;
use crate::resources::version::FileModel;
use crate::service::Version;

const LISTED_SAVEPOINTS: usize = 10;

#[derive(Clone, Default, Model)]
pub struct Facts {
    /// When the application was created.
    #[tf(computed, stable)]
    created_at: Value<String>,
    /// Who created it.
    #[tf(computed, stable)]
    created_by: Value<String>,
    /// When it was last renamed.
    #[tf(computed)]
    updated_at: Value<String>,
    /// Who last renamed it.
    #[tf(computed)]
    updated_by: Value<String>,
    /// Its versions, as of the last refresh.
    #[tf(computed)]
    application_versions: Value<List<VersionFacts>>,
    /// Its latest deployment, if it has had one, as of the last refresh.
    #[tf(computed)]
    current_deployment: Value<List<DeploymentFacts>>,
    /// The last ten savepoints that replacing, suspending or destroying a deployment took, newest first, as of the last
    /// refresh.
    #[tf(computed)]
    savepoints: Value<List<SavepointFacts>>,
}

#[derive(Clone, Default, Model)]
struct VersionFacts {
    /// The version's ID.
    #[tf(computed)]
    id: Value<String>,
    /// Its number.
    #[tf(computed)]
    version: Value<i64>,
    /// When it was created.
    #[tf(computed)]
    created_at: Value<String>,
    /// Who created it.
    #[tf(computed)]
    created_by: Value<String>,
    /// The stored jar.
    #[tf(computed)]
    file_info: Value<List<FileModel>>,
}

#[derive(Clone, Default, Model)]
struct DeploymentFacts {
    /// The deployment's ID.
    #[tf(computed)]
    id: Value<String>,
    /// The version that it runs.
    #[tf(computed)]
    version_id: Value<String>,
    /// Its status.
    #[tf(computed)]
    status: Value<String>,
    /// The parallelism that it was given.
    #[tf(computed)]
    parallelism: Value<i64>,
    /// Its arguments.
    #[tf(computed, sensitive)]
    program_args: Value<List<String>>,
    /// The entry class that it was given.
    #[tf(computed)]
    entry_class: Value<String>,
    /// The ID of its Flink job.
    #[tf(computed)]
    job_id: Value<String>,
    /// The savepoint or checkpoint that the job started from.
    #[tf(computed)]
    starting_savepoint: Value<String>,
    /// The savepoint that the job was stopped with.
    #[tf(computed)]
    last_savepoint: Value<String>,
    /// Why the job failed or restarts. Left out for a job with `secret_args`.
    #[tf(computed)]
    error_msg: Value<String>,
    /// When it was created.
    #[tf(computed)]
    created_at: Value<String>,
    /// Who created it.
    #[tf(computed)]
    created_by: Value<String>,
}

#[derive(Clone, Default, Model)]
struct SavepointFacts {
    /// Where the savepoint is. This is a valid `starting_savepoint`.
    #[tf(computed)]
    path: Value<String>,
    /// When it was taken.
    #[tf(computed)]
    created_at: Value<String>,
    /// The number of the version that wrote it.
    #[tf(computed)]
    version: Value<i64>,
    /// The SHA-256 of the jar that wrote it.
    #[tf(computed)]
    source_checksum: Value<String>,
}

impl Facts {
    pub async fn of(backend: &Backend, review: &Review) -> Self {
        let app = &review.app;
        let report = backend.handover.report(review).await.map(Report::without_possible_secrets);
        Self {
            created_at: app.created_at.to_string().into(),
            created_by: app.created_by.clone().into(),
            updated_at: app.updated_at.to_string().into(),
            updated_by: app.updated_by.clone().into(),
            application_versions: app.versions.iter().map(VersionFacts::from).collect(),
            current_deployment: report.into_iter().map(DeploymentFacts::from).collect(),
            savepoints: app.ledger.savepoints.iter().rev().take(LISTED_SAVEPOINTS).map(SavepointFacts::from).collect(),
        }
    }

    pub fn is_pending(&self) -> bool {
        self.updated_at.is_unknown()
    }
}

impl From<&Version> for VersionFacts {
    fn from(version: &Version) -> Self {
        Self {
            id: version.id.clone().into(),
            version: i64::from(version.number).into(),
            created_at: version.created_at.to_string().into(),
            created_by: version.created_by.clone().into(),
            file_info: FileModel::list(&version.file),
        }
    }
}

impl From<Report> for DeploymentFacts {
    fn from(report: Report) -> Self {
        let deployment = report.deployment;
        Self {
            id: deployment.id.into(),
            version_id: deployment.jar.version_id.into(),
            status: report.status.into(),
            parallelism: deployment.job.parallelism.map(i64::from).into(),
            program_args: deployment.job.program_args.into_iter().collect(),
            entry_class: deployment.job.entry_class.into(),
            job_id: report.job_id.into(),
            starting_savepoint: report.restored_from.into(),
            last_savepoint: report.last_savepoint.into(),
            error_msg: report.error_msg.into(),
            created_at: deployment.created_at.to_string().into(),
            created_by: deployment.created_by.into(),
        }
    }
}

impl From<&Savepoint> for SavepointFacts {
    fn from(savepoint: &Savepoint) -> Self {
        Self {
            path: savepoint.path.clone().into(),
            created_at: savepoint.created_at.to_string().into(),
            version: savepoint.jar.as_ref().map(|jar| i64::from(jar.version)).into(),
            source_checksum: savepoint.jar.as_ref().and_then(|jar| jar.source_checksum.clone()).into(),
        }
    }
}
