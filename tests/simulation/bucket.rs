//! The store's bucket, as one process sees it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use serde_json::{Value, json};

use crate::process::{Peer, Process};

#[derive(Clone)]
pub struct Bucket(Arc<Process>);

impl Bucket {
    pub fn new(process: Arc<Process>) -> Self {
        Self(process)
    }

    async fn call<T, F>(&self, path: &Path, effect: impl FnOnce(Arc<InMemory>, Path) -> F + Send + 'static) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (objects, path) = (self.0.world.bucket(), path.clone());
        let answer = self.0.call(Peer::Store, None, move |_| effect(objects, path)).await;
        answer.unwrap_or_else(|why| Err(Error::Generic { store: "S3", source: why.into() }))
    }
}

#[async_trait]
impl ObjectStore for Bucket {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.call(path, |objects, path| async move { objects.put_opts(&path, payload, options).await }).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.call(path, |objects, path| async move { objects.get_opts(&path, options).await }).await
    }

    async fn list_with_delimiter(&self, folder: Option<&Path>) -> Result<ListResult> {
        self.call(folder.unwrap(), |objects, path| async move { objects.list_with_delimiter(Some(&path)).await }).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let bucket = self.clone();
        let delete = |objects: Arc<InMemory>, path| async move { objects.delete(&path).await.map(|()| path) };
        paths
            .then(move |path| {
                let bucket = bucket.clone();
                async move { bucket.call(&path?, delete).await }
            })
            .boxed()
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("simulated jars are small")
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        unreachable!("the store never lists recursively")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("the store never copies")
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("s3://bucket/flink")
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Writes a version into the store's published format, and returns its ID and number.
///
/// The provider's own way reads a file on another thread, which would cost more than the rest of a history.
pub async fn add_version(objects: &InMemory, application: &str) -> Option<(String, u32)> {
    let folder = Path::from_iter(["applications", application, "records"]);
    let newest = objects.list_with_delimiter(Some(&folder)).await.unwrap().objects.pop()?.location;
    let mut record: Value =
        serde_json::from_slice(&objects.get(&newest).await.unwrap().bytes().await.unwrap()).unwrap();
    if !record["deleted_at"].is_null() {
        return None;
    }
    let (id, number) = (uuid::Uuid::new_v4().to_string(), record["last_version"].as_u64().unwrap() as u32 + 1);
    let created_at = record["application"]["created_at"].clone();
    let version = json!({ "id": id, "number": number, "created_at": created_at, "created_by": "engineer", "file": { "size": 0 } });
    record["application"]["versions"].as_array_mut().unwrap().push(version);
    record["last_version"] = number.into();
    let next = newest.filename().unwrap().trim_end_matches(".json").parse::<u64>().unwrap() + 1;
    let jar = Path::from(format!("applications/{application}/jars/{id}.jar"));
    objects.put(&jar, PutPayload::new()).await.unwrap();
    objects.put(&folder.join(format!("{next:010}.json")), record.to_string().into()).await.unwrap();
    Some((id, number))
}
