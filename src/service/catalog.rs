//! Applications, their versions, and the ledger that each application has.

use std::path::PathBuf;

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ledger::{Deployment, Jar, Ledger};
use crate::problem::{Problem, Result};

/// The service that applications live in.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Scope {
    pub project: String,
    pub service_name: String,
}

/// Names an application. A back end whose IDs are unique by themselves goes by `id` alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ApplicationKey {
    pub scope: Scope,
    pub id: String,
}

impl ApplicationKey {
    /// The error for an operation that needs this application, once that is known to be deleted.
    pub fn gone(&self) -> Problem {
        let detail = format!("Application {} has been deleted. Plan again, or correct `application_id`.", self.id);
        Problem::new("The application does not exist", detail).at("application_id")
    }
}

/// The application's import ID.
impl std::fmt::Display for ApplicationKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}/{}", self.scope.project, self.scope.service_name, self.id)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Application {
    pub key: ApplicationKey,
    pub name: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    pub created_by: String,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
    pub updated_by: String,
    pub versions: Vec<Version>,
    pub ledger: Ledger,
}

impl Application {
    /// The error for an operation that has lost its turn.
    pub fn taken_over(&self) -> Problem {
        let detail = format!(
            "A later apply or destroy began to work on {:?}, so this one stopped. That run finishes or undoes whatever \
             this one began. When it has ended, plan again.",
            self.name
        );
        Problem::new("Another run took over this application", detail)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Version {
    pub id: String,
    pub number: u32,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    pub created_by: String,
    /// The SHA-256 of the jar that the user named.
    pub source_checksum: Option<String>,
    /// The SHA-256 of each library, where the back end can tell.
    pub library_checksums: Option<Vec<String>>,
    pub main_class: Option<String>,
    pub file: FileInfo,
    /// The `local://` URL of a jar that is in the job's image, of which the catalog holds nothing.
    pub in_image: Option<String>,
}

impl Version {
    pub fn jar(&self) -> Jar {
        Jar {
            version_id: self.id.clone(),
            version: self.number,
            source_checksum: self.source_checksum.clone(),
            in_image: self.in_image.clone(),
        }
    }
}

/// The file that the back end holds: the user's jar, with any libraries packed into it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileInfo {
    pub sha256: Option<String>,
    pub size: Option<u64>,
    pub status: Option<String>,
    pub verify_error_code: Option<i64>,
    pub verify_error_message: Option<String>,
}

/// A checked jar on disk, about to become a version.
#[derive(Clone, Debug)]
pub struct NewVersion {
    pub path: PathBuf,
    pub sha256: String,
    pub size: u64,
    pub source_checksum: String,
    pub library_checksums: Vec<String>,
    pub main_class: Option<String>,
}

/// Where applications and versions are kept. `None` means known to be gone; not being able to tell is an error.
#[async_trait]
pub trait Catalog: Send + Sync {
    async fn create_application(&self, scope: &Scope, name: &str) -> Result<Application>;

    /// The answer may be a moment old. What acts on a job goes by the [`Journal`] instead.
    async fn application(&self, key: &ApplicationKey) -> Result<Option<Application>>;

    /// All applications, or those of one name, that share a service or a store with `scope`.
    async fn applications(&self, scope: &Scope, name: Option<&str>) -> Result<Vec<Application>>;

    async fn rename_application(&self, key: &ApplicationKey, name: &str) -> Result<Application>;

    /// Removes an application whose job has ended, unless its turn has since changed hands.
    /// Returns a warning if its savepoints may have gone with it.
    async fn delete_application(&self, app: &Application) -> Result<Vec<Problem>>;

    /// Where to make the file for [`Self::create_version`]. One that is made where it will be kept needs no second copy.
    async fn staging_directory(&self, _: &ApplicationKey) -> Result<PathBuf> {
        Ok(std::env::temp_dir())
    }

    async fn create_version(&self, key: &ApplicationKey, jar: &NewVersion) -> Result<Version>;

    /// Records a jar that is in a container image. Only for a back end that [runs pods](super::Rules::runs_pods).
    async fn create_image_version(&self, _: &ApplicationKey, url: &str, _checksum: Option<&str>) -> Result<Version> {
        Err(Problem::new("The jar cannot be used", format!("{url} is in an image, and this service runs none.")))
    }

    /// `number`, where the caller knows it, tells a deleted version from one that the catalog never had.
    async fn version(&self, key: &ApplicationKey, id: &str, number: Option<u32>) -> Result<Option<Version>>;

    /// Removes a version. Its jar stays for as long as a rollback could need it.
    async fn delete_version(&self, key: &ApplicationKey, id: &str) -> Result<()>;
}

/// A change to a ledger. It may be tried again on a newer ledger, even on its own result.
pub type Change<'a> = &'a (dyn Fn(&mut Ledger) -> Result<()> + Sync);

/// Where ledgers are written.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Applies `change` to the newest ledger, atomically and durably, and returns the result.
    async fn update(&self, key: &ApplicationKey, change: Change<'_>) -> Result<Option<Application>>;

    /// Tells a journal that [keeps no notes](super::Rules::keeps_notes) what Terraform's state has kept instead.
    fn remind(&self, _key: &ApplicationKey, _reminder: Reminder) {}
}

/// A deployment as Terraform's state has it.
#[derive(Clone, Debug)]
pub struct Reminder {
    /// Of its jar, only the version's ID is known.
    pub deployment: Deployment,
    pub job_id: Option<String>,
    pub starting_savepoint: Option<String>,
}
