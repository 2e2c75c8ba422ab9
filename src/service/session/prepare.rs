//! All of a start that can be done while the old job runs: the upload and a dry run.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Body, Request, Session, start};
use crate::ledger::{Deployment, ids};
use crate::problem::{Problem, Result, indented};
use crate::service::flink::options;
use crate::service::{Application, Prepared};

const OLDEST_FLINK: (u32, u32) = (1, 20);
/// An upload slower than this many bytes a second has stalled.
const SLOWEST_UPLOAD: u64 = 100_000;
/// Uploads carry the application's hash, so that those of a killed run can be found.
fn upload_name(app: &Application) -> String {
    format!("terraform-{}.jar", ids::digest(&app.key.id, 16))
}

impl Session {
    pub(super) async fn stage(&self, app: &Application, deployment: &Deployment) -> Result<Prepared> {
        let (cluster, ()) = futures::try_join!(self.inspect_cluster(), self.check_features())?;
        let savepoint_root = match deployment.policy.keeps_state() {
            true => Some(self.savepoint_root(deployment.policy.savepoint_directory.as_deref()).await?),
            false => None,
        };
        let options = options::for_job(&app.name, deployment, &cluster.options, savepoint_root.as_deref());
        if deployment.policy.keeps_state() {
            options::check_cluster(&options, &cluster.options)?;
        }
        let artifact = self.upload(app, deployment).await?;
        // An upload that had to be repeated may have reached a new JobManager.
        let cluster = if self.api.has_lost_answers() { self.inspect_cluster().await? } else { cluster };
        Ok(Prepared {
            site: self.site(&cluster),
            artifact,
            checkpoint_root: savepoint_root.and(options::CHECKPOINT_DIRECTORY.find(&options).map(str::to_owned)),
            options,
        })
    }

    async fn check_features(&self) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Dashboard {
            flink_version: String,
            #[serde(default)]
            features: HashMap<String, serde_json::Value>,
        }
        let Dashboard { flink_version, features } = self.api.get(&["config"]).await?;
        let address = self.api.address();
        let mut numbers = flink_version.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse::<u32>().ok());
        if numbers.next().flatten().zip(numbers.next().flatten()).is_some_and(|version| version < OLDEST_FLINK) {
            let detail = format!("{address} runs Flink {flink_version}. Use a cluster with Flink 1.20 or later.");
            return Err(Problem::new("This Flink is too old", detail));
        }
        if features.get("web-submit").is_some_and(|enabled| enabled == false) {
            let detail = format!(
                "{address} does not accept jars over REST. Use a session cluster with `web.submit.enable: true` in its configuration."
            );
            return Err(Problem::new("Web submission is turned off", detail));
        }
        Ok(())
    }

    async fn upload(&self, app: &Application, deployment: &Deployment) -> Result<String> {
        #[derive(Deserialize)]
        struct Uploaded {
            filename: String,
        }
        let version = app.versions.iter().find(|version| version.id == deployment.jar.version_id);
        let size = version.and_then(|version| version.file.size).unwrap_or(crate::jar::MAX_JAR_BYTES);
        let request = || async {
            let content = self.store.read_jar(&app.key, &deployment.jar.version_id).await?;
            Ok(Request::new(Method::POST, &["jars", "upload"], Body::Jar { name: upload_name(app), content }))
        };
        let uploaded = self.api.repeat::<Uploaded, _>(Duration::from_secs(60 + size / SLOWEST_UPLOAD), request).await?;
        let path = uploaded.map_err(|refusal| self.api.refused("the jar's upload", &refusal))?.filename;
        Ok(path.rsplit(['/', '\\']).next().unwrap_or_default().to_owned())
    }

    pub(super) async fn delete_uploads(&self, app: &Application, prepared: Option<&Prepared>) -> Result<()> {
        #[derive(Deserialize)]
        struct Jars {
            files: Vec<Jar>,
        }
        #[derive(Deserialize)]
        struct Jar {
            id: String,
        }
        let uploads = match prepared {
            // A repeated upload may have left a second copy.
            Some(prepared) if !self.api.has_lost_answers() => vec![prepared.artifact.clone()],
            _ => {
                let jars = self
                    .api
                    .call::<Jars>(Method::GET, &["jars"], None)
                    .await?
                    .map(|jars| jars.files)
                    .unwrap_or_default();
                jars.into_iter().map(|jar| jar.id).filter(|id| id.ends_with(&upload_name(app))).collect()
            }
        };
        for id in uploads {
            // Flink refuses only if the jar is gone already.
            self.api.call::<IgnoredAny>(Method::DELETE, &["jars", &id], None).await?.ok();
        }
        Ok(())
    }

    /// Runs `main()` up to its `execute`, and returns the job's highest parallelism.
    pub(super) async fn dry_run(&self, deployment: &Deployment, prepared: &Prepared) -> Result<Option<u32>> {
        #[derive(Deserialize)]
        struct Planned {
            plan: serde_json::Value,
        }
        let body = start::body(deployment, prepared)?;
        let path = ["jars", &prepared.artifact, "plan"];
        let request = || std::future::ready(Ok(Request::new(Method::POST, &path, Body::Json(body.clone()))));
        let plan = self.api.repeat::<Planned, _>(start::LONGEST_MAIN, request).await?.map_err(|refusal| {
            let detail = format!(
                "A dry run of version {} failed:\n\n{}\n\nCheck the jar, `entry_class` and the arguments. If main() cannot be run \
                 twice, set `preflight = false`.",
                deployment.jar.version,
                indented(&refusal.cause())
            );
            Problem::new("The new job would not start", detail)
        })?;
        let nodes = plan.plan["nodes"].as_array().into_iter().flatten();
        let widest = nodes.filter_map(|node| u32::try_from(node["parallelism"].as_u64()?).ok()).max();
        // A batch job runs in however few slots there are.
        Ok(if plan.plan["type"] == "BATCH" { Some(1) } else { widest })
    }
}
