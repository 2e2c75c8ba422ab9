//! `flink_jar_application_version`

mod content;

use tfplug::{
    Call, Context, CreatePlan, Failure, List, ListResource, Listed, Model, MoveSource, Query, Resource, Result,
    Timeouts, UpdatePlan, Value, async_trait,
};

use self::content::{Notes, location, readable_location};
use super::backend::{budget, refresh};
use super::place::{Filter, Place};
use super::text::{folded, hexadecimal, plain_id};
use super::{Configured, moved, warn};
use crate::jar::MAX_LIBRARIES;
use crate::service::{ApplicationKey, FileInfo, NewVersion, Version};

/// One immutable jar. Its content decides: new bytes at the same path replace the version, and the same bytes at a new
/// path change it in place.
#[derive(Clone, Default, Model)]
pub struct VersionModel {
    #[tf(flatten)]
    place: Place,
    /// The application that the version belongs to.
    #[tf(required, forces_replacement, identity, validate(plain_id()))]
    application_id: Value<String>,
    /// Where the provider reads the job's jar, of at most 8 GiB. A path is on the machine that runs the provider, and
    /// relative to the working directory. The jar may be built later in the same apply.
    /// On Kubernetes, a `local://` URL names a jar in the image, which is never read.
    #[tf(required, validate(location()))]
    source: Value<String>,
    /// The SHA-256 of the jar at `source`, which is computed unless you set it. If you do, plans do not read the jar,
    /// and an apply refuses any other bytes.
    #[tf(optional, computed, forces_replacement, validate(hexadecimal(64)))]
    source_checksum: Value<String>,
    /// More jars for the job's class path, such as connectors and drivers. Their content and order count too.
    #[tf(optional, validate(items(..=MAX_LIBRARIES as i64), each(readable_location())))]
    libraries: Value<List<String>>,
    /// The SHA-256 of each library.
    #[tf(computed, forces_replacement)]
    library_checksums: Value<List<String>>,
    /// The version's ID, for a deployment's `version_id`.
    #[tf(computed, stable, identity)]
    application_version_id: Value<String>,
    /// The version's number: 1, 2 and so on.
    #[tf(computed, stable)]
    version: Value<i64>,
    /// The class that the jar's manifest names.
    #[tf(computed, stable)]
    main_class: Value<String>,
    /// The stored jar, which has any libraries packed into it.
    #[tf(computed, stable)]
    file_info: Value<List<FileModel>>,
    /// When the version was created.
    #[tf(computed, stable)]
    created_at: Value<String>,
    /// Who created it.
    #[tf(computed, stable)]
    created_by: Value<String>,
    #[tf(block)]
    timeouts: Value<Timeouts>,
}

#[derive(Clone, Default, Model)]
pub struct FileModel {
    /// The file's SHA-256.
    #[tf(computed)]
    file_sha256: Value<String>,
    /// Its size in bytes.
    #[tf(computed)]
    file_size: Value<i64>,
    /// `INITIAL`, `READY` or `FAILED`.
    #[tf(computed)]
    file_status: Value<String>,
    /// Aiven's code for why it rejected the file.
    #[tf(computed)]
    verify_error_code: Value<i64>,
    /// Aiven's reason for rejecting the file.
    #[tf(computed)]
    verify_error_message: Value<String>,
}

impl FileModel {
    pub fn list(file: &FileInfo) -> Value<List<Self>> {
        Value::from_iter([Self {
            file_sha256: file.sha256.clone().into(),
            file_size: file.size.and_then(|size| i64::try_from(size).ok()).into(),
            file_status: file.status.clone().into(),
            verify_error_code: file.verify_error_code.into(),
            verify_error_message: file.verify_error_message.clone().into(),
        }])
    }
}

impl VersionModel {
    /// A version never changes, so what the state has of its content stands.
    fn describing(mut self, key: &ApplicationKey, version: Version) -> Self {
        self.place.settle(key, Some(&version.id));
        self.application_id = self.application_id.or(key.id.clone().into());
        self.source_checksum = self.source_checksum.into_known().or(version.source_checksum).into();
        if !self.library_checksums.is_known() || self.library_checksums.has_unknown() {
            self.library_checksums = version.library_checksums.map_or(Value::Null, Value::from_iter);
        }
        self.source = self.source.or(version.in_image.into());
        self.application_version_id = version.id.into();
        self.version = i64::from(version.number).into();
        self.main_class = self.main_class.into_known().or(version.main_class).into();
        self.file_info = FileModel::list(&version.file);
        self.created_at = version.created_at.to_string().into();
        self.created_by = version.created_by.into();
        self
    }

    fn own_id(&self) -> String {
        folded(&self.application_version_id).unwrap_or_default()
    }
}

pub struct Versions;

impl Versions {
    fn check(cx: &Call<Self>, config: &VersionModel) -> Result<()> {
        if let Some(backend) = &cx.data.backend {
            backend.check_supported(Self::NAME, config)?;
            config.place.planned_scope(backend)?;
            content::check_image(backend, config)?;
        }
        Ok(())
    }
}

#[async_trait]
impl Resource for Versions {
    const NAME: &'static str = "flink_jar_application_version";
    type Data = Configured;
    type Model = VersionModel;
    type Private = Notes;

    async fn plan_create(&self, cx: &mut Call<Self>, plan: &mut CreatePlan<VersionModel>) -> Result<()> {
        Self::check(cx, &plan.config)?;
        content::plan(cx, &plan.config, None, &mut plan.planned).await
    }

    async fn plan_update(&self, cx: &mut Call<Self>, plan: &mut UpdatePlan<VersionModel>) -> Result<()> {
        Self::check(cx, &plan.config)?;
        content::plan(cx, &plan.config, Some(&plan.prior), &mut plan.planned).await?;
        // A checksum that an import could not learn is adopted.
        if plan.prior.source_checksum.is_null()
            || folded(&plan.prior.source_checksum) == folded(&plan.planned.source_checksum)
        {
            plan.allow_in_place("source_checksum");
        }
        if plan.prior.library_checksums.is_null() && plan.prior.source.is_null() {
            plan.allow_in_place("library_checksums");
        }
        // Of a jar in an image, only the path is known.
        if content::in_image(&plan.prior.source) != content::in_image(&plan.planned.source) {
            plan.require_replace("source");
        }
        Ok(())
    }

    async fn create(&self, cx: &mut Call<Self>, planned: VersionModel) -> Result<VersionModel, Failure<VersionModel>> {
        let (backend, budget) = (cx.data.backend()?, budget(cx, planned.timeouts.create()));
        let app = budget.spend(planned.place.parent(backend, &planned.application_id)).await?;
        if let Some(url) = content::in_image(&planned.source) {
            let checksum = folded(&planned.source_checksum);
            let version = backend.catalog().create_image_version(&app.key, &url, checksum.as_deref());
            return Ok(planned.describing(&app.key, budget.spend(version).await?));
        }
        let directory = budget.spend(backend.catalog().staging_directory(&app.key)).await?;
        let staged = budget.spend(content::stage(cx.data.sources()?, &planned, &directory)).await?;
        let jar = NewVersion {
            path: staged.path().to_owned(),
            sha256: staged.checksum.clone(),
            size: staged.size,
            source_checksum: staged.source.checksum.clone(),
            library_checksums: staged.libraries.iter().map(|library| library.checksum.clone()).collect(),
            main_class: staged.source.main_class.clone(),
        };
        let version = budget.spend(backend.catalog().create_version(&app.key, &jar)).await?;
        cx.private = Notes::of(&staged);
        Ok(planned.describing(&app.key, version))
    }

    async fn read(&self, cx: &mut Call<Self>, state: VersionModel) -> Result<Option<VersionModel>> {
        let (state, imported) = (&state, cx.follows_import());
        let read = refresh(cx, state, state.timeouts.read(), |backend| async move {
            let mut key = state.place.key(backend, &state.application_id)?;
            if imported {
                key = backend.application(&key).await?.key;
            }
            let number = state.version.get().and_then(|number| number.try_into().ok());
            let version = backend.catalog().version(&key, &state.own_id(), number).await?;
            Ok(version.map(|version| state.clone().describing(&key, version)))
        });
        Ok(read.await?)
    }

    async fn update(
        &self,
        _: &mut Call<Self>,
        _: VersionModel,
        planned: VersionModel,
    ) -> Result<VersionModel, Failure<VersionModel>> {
        Ok(planned)
    }

    async fn delete(&self, cx: &mut Call<Self>, state: VersionModel) -> Result<()> {
        let (backend, budget) = (cx.data.backend()?, budget(cx, state.timeouts.delete()));
        let key = state.place.key(backend, &state.application_id)?;
        cx.private.pass_on(cx.data.sources()?);
        let deleted = budget.spend(backend.catalog().delete_version(&key, &state.own_id())).await;
        warn(cx, backend.handover.excuse(deleted.map(|()| Vec::new()))?);
        Ok(())
    }

    async fn import(&self, _: &mut Call<Self>, id: &str) -> Result<VersionModel> {
        let (place, [application_id, application_version_id]) =
            Place::import(id, ["APPLICATION_ID", "APPLICATION_VERSION_ID"])?;
        Ok(VersionModel { place, application_id, application_version_id, ..Default::default() })
    }

    fn move_state(&self, _: &mut Context<(), Notes>, source: &MoveSource) -> Result<Option<VersionModel>> {
        let (ids, kept) = (["application_id", "application_version_id"], ["source", "source_checksum", "version"]);
        let moved: Option<VersionModel> = moved::from_aiven(source, Self::NAME, ids, &kept)?;
        // Later releases have this name for the checksum.
        let renamed =
            source.state["file_sha256"].as_str().filter(|sum| !sum.is_empty()).map_or(Value::Null, Value::from);
        Ok(moved.map(|moved| VersionModel { source_checksum: moved.source_checksum.or(renamed), ..moved }))
    }
}

#[async_trait]
impl ListResource for Versions {
    type Filter = Filter;

    async fn list(&self, cx: &Context<Configured>, query: Query<Filter>) -> Result<Vec<Listed<VersionModel>>> {
        let mut listed = Vec::new();
        for app in query.filter.applications(cx.data.backend()?).await? {
            listed.extend(app.versions.into_iter().map(|version| Listed {
                display_name: format!("{} version {}", app.name, version.number),
                state: VersionModel::default().describing(&app.key, version),
            }));
        }
        Ok(listed)
    }
}
