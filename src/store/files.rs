//! The few file operations that a store needs, on a directory or a bucket, with errors fit for a user.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Error, ListResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use tokio::sync::OnceCell;

use super::transfer::{JarStream, link, send};
use crate::buckets::{Buckets, describe, is_bucket_url};
use crate::jar::Source;
use crate::problem::{Problem, Result};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Files {
    /// The location, for messages.
    label: String,
    /// Set for a local store, whose directory is made at the first write.
    directory: Option<PathBuf>,
    objects: OnceCell<Arc<dyn ObjectStore>>,
    writable: OnceCell<()>,
}

impl Files {
    pub fn open(location: &str, buckets: &Buckets) -> Result<Self> {
        let location = location.trim();
        let invalid = |why: String| Problem::new("Invalid store", why).at("store");
        let (label, directory, objects) = if is_bucket_url(location) {
            let (bucket, path) = buckets.open(location).map_err(|error| invalid(format!("{error}.")))?;
            let objects: Arc<dyn ObjectStore> = Arc::new(PrefixStore::new(bucket, path));
            (location.trim_end_matches('/').to_owned(), None, Some(objects))
        } else if let Ok(Source::File(path)) = location.parse() {
            let directory = std::path::absolute(path).map_err(|error| invalid(format!("{error}.")))?;
            (directory.display().to_string(), Some(directory), None)
        } else {
            return Err(invalid("Give a directory, or an s3://, gs:// or az:// URL.".to_owned()));
        };
        let objects = OnceCell::new_with(objects);
        Ok(Self { label, directory, objects, writable: OnceCell::new() })
    }

    pub fn on(objects: Arc<dyn ObjectStore>) -> Self {
        let (label, objects) = (objects.to_string(), OnceCell::from(objects));
        Self { label, directory: None, objects, writable: OnceCell::from(()) }
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn locate(&self, path: &Path) -> String {
        format!("{}/{path}", self.label)
    }

    pub async fn files_in(&self, folder: &Path) -> Result<Vec<ObjectMeta>> {
        Ok(self.list(folder).await?.map(|listing| listing.objects).unwrap_or_default())
    }

    pub async fn folders_in(&self, folder: &Path) -> Result<Vec<Path>> {
        Ok(self.list(folder).await?.map(|listing| listing.common_prefixes).unwrap_or_default())
    }

    async fn list(&self, folder: &Path) -> Result<Option<ListResult>> {
        let Some(objects) = self.existing().await? else { return Ok(None) };
        // A folder that is not there lists as empty. "Not found" is about the bucket.
        let listed = within_patience(objects.list_with_delimiter(Some(folder))).await;
        listed.map(Some).map_err(|error| self.failed("read", &error))
    }

    pub async fn get(&self, path: &Path) -> Result<Option<Bytes>> {
        let Some(objects) = self.existing().await? else { return Ok(None) };
        self.found(async { objects.get(path).await?.bytes().await }).await
    }

    pub async fn stream(&self, path: &Path) -> Result<Option<JarStream>> {
        let Some(objects) = self.existing().await? else { return Ok(None) };
        Ok(self.found(objects.get(path)).await?.map(JarStream::from))
    }

    /// Writes a file durably, unless it exists. Says whether it did.
    pub async fn create(&self, path: &Path, content: Bytes) -> Result<bool> {
        let created = self.create_in(self.for_writing().await?, path, content).await?;
        self.make_private(path);
        Ok(created)
    }

    /// Makes `folder` and says where it is on this machine, unless the store is a bucket.
    pub async fn local_folder(&self, folder: &Path) -> Result<Option<PathBuf>> {
        let Some(local) = self.on_disk(folder) else { return Ok(None) };
        self.for_writing().await?;
        std::fs::create_dir_all(&local).map_err(|error| self.not_created(error))?;
        Ok(Some(local))
    }

    /// A file in the store's own `staging` folder is not copied.
    pub async fn upload(&self, path: &Path, file: &std::path::Path, staging: &Path) -> Result<()> {
        let objects = self.for_writing().await?;
        let is_in_place = self.on_disk(staging).is_some_and(|local| file.parent() == Some(&local));
        let sent = if is_in_place { link(objects, path, file, staging).await } else { send(objects, path, file).await };
        sent.map_err(|error| self.failed("write to", &error))?;
        self.make_private(path);
        Ok(())
    }

    /// Deletes files that nothing needs. One that stays is harmless, and is tried again another time.
    pub async fn discard(&self, paths: Vec<Path>) {
        let Ok(Some(objects)) = self.existing().await else { return };
        let deletes =
            objects.delete_stream(futures::stream::iter(paths).map(Ok).boxed()).map(|deleted| match deleted {
                Ok(_) | Err(Error::NotFound { .. }) => {}
                Err(error) => tracing::warn!(problem = %self.failed("remove a file from", &error)),
            });
        tokio::time::timeout(PATIENCE, deletes.count()).await.ok();
    }

    async fn found<T>(&self, operation: impl Future<Output = object_store::Result<T>>) -> Result<Option<T>> {
        match within_patience(operation).await {
            Ok(value) => Ok(Some(value)),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed("read", &error)),
        }
    }

    /// `None` for a local store whose directory has not been made.
    async fn existing(&self) -> Result<Option<&Arc<dyn ObjectStore>>> {
        let is_absent = |directory: &PathBuf| matches!(directory.try_exists(), Ok(false));
        if !self.objects.initialized() && self.directory.as_ref().is_some_and(is_absent) {
            return Ok(None);
        }
        self.objects().await.map(Some)
    }

    async fn objects(&self) -> Result<&Arc<dyn ObjectStore>> {
        let open = || async {
            let local = LocalFileSystem::new_with_prefix(self.directory.clone().unwrap_or_default());
            let local = local.map_err(|error| self.failed("open", &error))?;
            Ok(Arc::new(local.with_fsync(true)) as Arc<dyn ObjectStore>)
        };
        self.objects.get_or_try_init(open).await
    }

    async fn for_writing(&self) -> Result<&Arc<dyn ObjectStore>> {
        let prepare = || async {
            match &self.directory {
                Some(directory) => prepare_directory(directory).map_err(|error| self.not_created(error)),
                None => self.check_conditional_writes().await,
            }
        };
        self.writable.get_or_try_init(prepare).await?;
        self.objects().await
    }

    /// Two applies can only take turns if the server refuses to create a file twice.
    async fn check_conditional_writes(&self) -> Result<()> {
        let (objects, probe) = (self.objects().await?, Path::from("conditional-write-check"));
        if self.create_in(objects, &probe, Bytes::new()).await? && self.create_in(objects, &probe, Bytes::new()).await?
        {
            let detail = format!(
                "The server behind {} overwrote a file that it was told to create only if absent. Two applies could then \
                 start two copies of a job, so nothing was recorded there. Upgrade the server to a version that honours \
                 `If-None-Match`, or use another `store`.",
                self.label
            );
            return Err(Problem::new("The store ignores conditional writes", detail));
        }
        Ok(())
    }

    async fn create_in(&self, objects: &Arc<dyn ObjectStore>, path: &Path, content: Bytes) -> Result<bool> {
        match within_patience(objects.put_opts(path, content.into(), PutMode::Create.into())).await {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(self.failed("write to", &error)),
        }
    }

    /// The folder above is private already. This keeps the file so in a copy that preserves modes.
    #[cfg(unix)]
    fn make_private(&self, path: &Path) {
        use std::os::unix::fs::PermissionsExt;
        if let Some(file) = self.on_disk(path) {
            // Some mounted file systems have no modes to set.
            std::fs::set_permissions(file, PermissionsExt::from_mode(0o600)).ok();
        }
    }

    #[cfg(not(unix))]
    fn make_private(&self, _: &Path) {}

    fn on_disk(&self, path: &Path) -> Option<PathBuf> {
        self.directory.as_ref().map(|directory| directory.join(path.as_ref()))
    }

    fn not_created(&self, error: std::io::Error) -> Problem {
        self.failed("create", &Error::Generic { store: "directory", source: error.into() })
    }

    fn failed(&self, verb: &str, error: &Error) -> Problem {
        let advice = match self.directory {
            Some(_) => "Check the directory's permissions and free space, or set `store` to another place.",
            None => "Check `store`, and the endpoint and credentials in `store_options` or the environment.",
        };
        let cause = describe(error);
        Problem::new("The store cannot be used", format!("Cannot {verb} {}:\n\n  {cause}\n\n{advice}", self.label))
    }
}

async fn within_patience<T>(operation: impl Future<Output = object_store::Result<T>>) -> object_store::Result<T> {
    let timed_out = |elapsed| Err(Error::Generic { store: "request", source: Box::new(elapsed) });
    tokio::time::timeout(PATIENCE, operation).await.unwrap_or_else(timed_out)
}

/// Keeps records private and out of git, without changing anything else in a directory that has other uses.
fn prepare_directory(directory: &std::path::Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    builder.recursive(true);
    builder.create(directory)?;
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let is_new = directory.read_dir()?.next().is_none();
    let folders = [directory.join("applications"), directory.join("names")];
    folders.iter().try_for_each(|folder| builder.create(folder))?;
    if is_new {
        return std::fs::write(directory.join(".gitignore"), "*\n");
    } else if std::fs::read(directory.join(".gitignore")).is_ok_and(|rules| rules == b"*\n") {
        return Ok(());
    }
    folders.iter().try_for_each(|folder| std::fs::write(folder.join(".gitignore"), "*\n"))
}
