//! What a version's jars hold: learnt at plan time, and checked again when they are stored.

use std::path::Path;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tfplug::validators::{Validator, custom};
use tfplug::{Call, Value};

use super::{VersionModel, Versions};
use crate::jar::{Fingerprint, Input, JarError, Planned, Source, SourceError, Sources, StageError, StagedJar};
use crate::problem::{Problem, Result};
use crate::resources::backend::budget;
use crate::resources::{Backend, warn};

const PARALLEL_JARS: usize = 4;

/// A version's private data.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// What spares a plan the download of an unchanged jar: `source` first, then the libraries.
    fingerprints: Vec<Option<Fingerprint>>,
    /// The checksum that the plan of a new version found at each location.
    planned: Vec<(String, String)>,
}

impl Notes {
    pub fn of(staged: &StagedJar) -> Self {
        let jars = [&staged.source].into_iter().chain(&staged.libraries);
        Self { fingerprints: jars.map(|jar| jar.fingerprint.clone()).collect(), planned: Vec::new() }
    }

    /// An apply plans a new version again, without being told the saved plan, and Terraform blames any difference on the
    /// provider. In the default order the old version's delete is told, and passes it on. That plan then reads no
    /// jar, and staging finds any difference and names its cause.
    pub fn pass_on(&self, sources: &Sources) {
        for (location, checksum) in &self.planned {
            location.parse().into_iter().for_each(|source| sources.expect(source, checksum));
        }
    }
}

pub fn location() -> Validator<String> {
    custom("be a path or an `https://`, `s3://`, `gs://`, `az://` or `local://` URL", |text: &String| {
        text.parse::<Source>().map(drop).map_err(|error| error.to_string())
    })
}

/// A library is packed into the job's jar, so it cannot be in an image.
pub fn readable_location() -> Validator<String> {
    custom("be a path or an `https://`, `s3://`, `gs://` or `az://` URL", |text: &String| {
        match text.parse::<Source>() {
            Ok(Source::Image(_)) => Err("it is in an image, where the provider cannot read it".to_owned()),
            other => other.map(drop).map_err(|error| error.to_string()),
        }
    })
}

/// The URL of a jar that is in the job's image, and so is never read.
pub fn in_image(source: &Value<String>) -> Option<String> {
    match source.as_str()?.parse() {
        Ok(Source::Image(url)) => Some(url),
        _ => None,
    }
}

/// Only pods have an image, and nothing can be packed into a jar that is in one.
pub fn check_image(backend: &Backend, config: &VersionModel) -> Result<()> {
    let Some(url) = in_image(&config.source) else { return Ok(()) };
    if !backend.rules().runs_pods() {
        let summary = format!("A `local://` source is not supported on {}", backend.rules().name());
        Err(Problem::new(summary, format!("{url} is in a Kubernetes image. Give a path or a URL instead."))
            .at("source"))
    } else if config.libraries.known().is_some_and(|libraries| !libraries.is_empty()) {
        let detail = "The provider cannot pack them into a jar that is in the image. Put them in the image too.";
        Err(Problem::new("`libraries` cannot be added to a `local://` source", detail).at("libraries"))
    } else {
        Ok(())
    }
}

/// One jar as it is configured, and as it was.
struct Jar {
    input: Input,
    location: Value<String>,
    /// Its prior checksum, if it has not moved.
    unmoved: Option<Value<String>>,
    fingerprint: Option<Fingerprint>,
}

/// Plans the checksums, from which a replacement follows.
pub async fn plan(
    cx: &mut Call<Versions>,
    config: &VersionModel,
    prior: Option<&VersionModel>,
    planned: &mut VersionModel,
) -> tfplug::Result<()> {
    // An import does not know where the jars were, so they have not moved.
    let is_unmoved = |before: Option<&Value<String>>, now: &Value<String>| {
        now.is_known() && (before == Some(now) || prior.is_some_and(|prior| prior.source.is_null()))
    };
    let fingerprint = |index: usize| cx.private.fingerprints.get(index).cloned().flatten();
    let source = Jar {
        input: Input::Source,
        location: config.source.clone(),
        unmoved: prior
            .filter(|prior| is_unmoved(Some(&prior.source), &config.source))
            .map(|prior| prior.source_checksum.clone()),
        fingerprint: fingerprint(0),
    };
    let libraries = config.libraries.known().into_iter().flatten().enumerate().map(|(index, location)| {
        let at = |list: &Value<Vec<Value<String>>>| list.known().and_then(|list| list.get(index)).cloned();
        let unmoved = prior.filter(|prior| is_unmoved(at(&prior.libraries).as_ref(), location));
        let unmoved = unmoved.and_then(|prior| at(&prior.library_checksums));
        Jar { input: Input::Library(index), location: location.clone(), unmoved, fingerprint: fingerprint(index + 1) }
    });
    let is_pinned = !config.source_checksum.is_null();
    let jars: Vec<_> = [source].into_iter().filter(|_| !is_pinned).chain(libraries).collect();
    let locations: Vec<_> = jars.iter().map(|jar| jar.location.get()).collect();

    let shared = &*cx;
    let inspections =
        futures::stream::iter(jars).map(|jar| checksum(shared, jar, prior.is_some())).buffered(PARALLEL_JARS);
    let found: Vec<_> = budget(shared, config.timeouts.read()).spend(inspections.try_collect()).await?;
    let (mut checksums, mut fingerprints): (Vec<Value<String>>, Vec<_>) = found.into_iter().unzip();
    let known = locations.into_iter().zip(&checksums).filter_map(|(location, checksum)| location.zip(checksum.get()));
    cx.private.planned = known.filter(|_| prior.is_none()).collect();
    if is_pinned {
        fingerprints.insert(0, None);
    } else {
        planned.source_checksum = checksums.remove(0);
    }
    planned.library_checksums = match prior {
        _ if config.libraries.is_unknown() => Value::Unknown,
        Some(prior) if checksums.is_empty() && prior.library_checksums.is_null() => Value::Null,
        _ => Value::Known(checksums),
    };
    cx.private.fingerprints = fingerprints;
    Ok(())
}

async fn checksum(cx: &Call<Versions>, jar: Jar, exists: bool) -> Result<(Value<String>, Option<Fingerprint>)> {
    let Jar { input, location, unmoved, fingerprint } = jar;
    let Some(source) = location.as_str().map(|location| parse(location, input)).transpose()? else {
        return Ok((Value::Unknown, fingerprint));
    };
    let sources = match (&cx.data.sources, &source) {
        (_, Source::Image(_)) => return Ok((Value::Null, None)),
        (Some(sources), _) => sources.clone(),
        (None, Source::File(_)) => Sources::default(),
        (None, _) => {
            let detail = format!(
                "The provider's settings are not known yet, so {source} is taken to be unchanged. Plan again after this apply."
            );
            warn(cx, unmoved.as_ref().map(|_| Problem::new("The jar was not read", detail).at(attribute(input))));
            return Ok((unmoved.unwrap_or(Value::Unknown), fingerprint));
        }
    };
    if let Some(checksum) = sources.expected(&source) {
        return Ok((checksum.into(), fingerprint));
    }
    match sources.inspect(&source, fingerprint.as_ref()).await {
        Ok(found) => Ok((found.checksum.into(), found.fingerprint)),
        Err(JarError::Absent { jar }) => {
            let detail = match &unmoved {
                Some(_) => Some(format!(
                    "{jar} does not exist, so the version is taken to be unchanged. Build the jar to compare it."
                )),
                // The other half of the replacement says it.
                None if exists => None,
                None => Some(format!("{jar} does not exist yet. The apply fails unless something builds it first.")),
            };
            warn(cx, detail.map(|detail| Problem::new("The jar is absent", detail).at(attribute(input))));
            Ok((unmoved.unwrap_or(Value::Unknown), fingerprint))
        }
        Err(error) => Err(unusable(input, &error)),
    }
}

/// A private copy of exactly the planned bytes.
pub async fn stage(sources: &Sources, planned: &VersionModel, directory: &Path) -> Result<StagedJar> {
    let jar = |location: &Value<String>, checksum: Option<&Value<String>>, input| {
        let source = parse(location.as_str().unwrap_or_default(), input)?;
        Ok::<_, Problem>(Planned { source, checksum: checksum.and_then(Value::get) })
    };
    let checksums = planned.library_checksums.get().unwrap_or_default();
    let libraries = planned.libraries.known().into_iter().flatten().enumerate();
    let libraries = libraries.map(|(index, location)| jar(location, checksums.get(index), Input::Library(index)));
    let libraries = libraries.collect::<Result<Vec<_>>>()?;
    let job = jar(&planned.source, Some(&planned.source_checksum), Input::Source)?;
    sources.stage(&job, &libraries, directory).await.map_err(|StageError { input, error }| match error {
        JarError::Absent { .. } | JarError::Changed { .. } => unusable(input, &error).and(
            "No job was touched. A saved plan needs the very jar that it was made with: pass the jar along with the \
             plan, or make the build reproducible.",
        ),
        _ => unusable(input, &error),
    })
}

fn parse(location: &str, input: Input) -> Result<Source> {
    location.parse().map_err(|error: SourceError| unusable(input, &error))
}

fn unusable(input: Input, error: &dyn std::error::Error) -> Problem {
    Problem::new(format!("The jar in `{input}` cannot be used"), format!("{error}.")).at(attribute(input))
}

fn attribute(input: Input) -> &'static str {
    match input {
        Input::Source => "source",
        Input::Library(_) => "libraries",
    }
}
