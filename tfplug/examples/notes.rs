//! A whole provider: `notes_note` keeps a text in a file.
//!
//! ```hcl
//! provider "notes" {
//!   directory = "/tmp/notes"
//! }
//!
//! resource "notes_note" "hello" {
//!   name = "hello"
//!   text = "Hello, world"
//! }
//! ```

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use tfplug::validators::{Validator, custom};
use tfplug::{
    Call, Context, DataSource, Diagnostic, Failure, List, ListResource, Listed, Model, Provider, Query, Registry,
    Resource, Result, Value, async_trait,
};
use tokio::fs;
use tokio::io::AsyncWriteExt;

fn main() -> ExitCode {
    match tfplug::serve(Notes) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

struct Notes;

/// Keeps notes in files.
#[derive(Clone, Default, Model)]
struct Settings {
    /// An existing directory that holds the notes.
    #[tf(required)]
    directory: Value<String>,
}

#[async_trait]
impl Provider for Notes {
    type Config = Settings;
    type Data = Directory;

    fn register(&self, registry: &mut Registry<Self>) {
        registry.resource(NoteResource).list(NoteResource).data_source(NamesDataSource);
    }

    async fn configure(&self, _cx: &Context, config: Settings, _cli_version: &str) -> Result<Directory> {
        Ok(Directory(config.directory.map(PathBuf::from)))
    }
}

/// Unknown during a plan in which another resource decides it.
struct Directory(Value<PathBuf>);

impl Directory {
    fn path(&self) -> Result<&PathBuf> {
        self.0.known().ok_or_else(|| Diagnostic::error("The directory is not known yet", "Apply what it depends on."))
    }

    fn file(&self, note: &Note) -> Result<PathBuf> {
        let name = note.name.as_str().filter(|name| is_name(name));
        Ok(self.path()?.join(name.ok_or_else(|| Diagnostic::error("Invalid name", format!("It must {NAME_RULE}.")))?))
    }

    async fn names(&self) -> Result<Vec<String>> {
        let mut entries = fs::read_dir(self.path()?).await.map_err(failed)?;
        let mut names = Vec::new();
        while let Some(entry) = entries.next_entry().await.map_err(failed)? {
            names.extend(entry.file_name().into_string().ok().filter(|name| is_name(name)));
        }
        names.sort();
        Ok(names)
    }

    async fn load(&self, note: Note) -> Result<Option<Note>> {
        match fs::read_to_string(self.file(&note)?).await {
            Ok(text) => Ok(Some(Note { text: text.into(), ..note }.completed())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }

    async fn save(&self, note: Note, options: &fs::OpenOptions) -> Result<Note> {
        let mut file = options.open(self.file(&note)?).await.map_err(failed)?;
        file.write_all(note.text.as_str().unwrap_or_default().as_bytes()).await.map_err(failed)?;
        file.flush().await.map_err(failed)?;
        Ok(note.completed())
    }
}

fn failed(error: std::io::Error) -> Diagnostic {
    Diagnostic::error("Cannot use the notes", error.to_string())
}

const NAME_RULE: &str = "consist of letters and digits";

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(char::is_alphanumeric)
}

fn note_name() -> Validator<String> {
    custom(NAME_RULE, |name: &String| if is_name(name) { Ok(()) } else { Err(String::new()) })
}

/// A text in a file.
#[derive(Clone, Default, Model)]
struct Note {
    /// The import ID, which is the name.
    #[tf(computed, stable)]
    id: Value<String>,
    /// The file's name.
    #[tf(required, forces_replacement, identity, validate(length(..=64), note_name()))]
    name: Value<String>,
    /// What the note says.
    #[tf(default = "")]
    text: Value<String>,
    /// The size of the text in bytes.
    #[tf(computed)]
    size: Value<i64>,
}

impl Note {
    fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    fn completed(self) -> Self {
        Self { id: self.name.clone(), size: self.text.as_ref().map(|text| text.len() as i64), ..self }
    }
}

struct NoteResource;

#[async_trait]
impl Resource for NoteResource {
    const NAME: &'static str = "notes_note";
    type Data = Directory;
    type Model = Note;
    type Private = ();

    async fn create(&self, cx: &mut Call<Self>, planned: Note) -> Result<Note, Failure<Note>> {
        Ok(cx.data.save(planned, fs::File::options().write(true).create_new(true)).await?)
    }

    async fn read(&self, cx: &mut Call<Self>, state: Note) -> Result<Option<Note>> {
        if cx.data.0.is_unknown() { Ok(Some(state)) } else { cx.data.load(state).await }
    }

    async fn update(&self, cx: &mut Call<Self>, _prior: Note, planned: Note) -> Result<Note, Failure<Note>> {
        Ok(cx.data.save(planned, fs::File::options().write(true).truncate(true)).await?)
    }

    async fn delete(&self, cx: &mut Call<Self>, state: Note) -> Result<()> {
        match fs::remove_file(cx.data.file(&state)?).await {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(failed(error)),
            _ => Ok(()),
        }
    }

    async fn import(&self, _cx: &mut Call<Self>, id: &str) -> Result<Note> {
        Ok(Note::named(id))
    }
}

#[async_trait]
impl ListResource for NoteResource {
    type Filter = ();

    async fn list(&self, cx: &Context<Directory>, query: Query<()>) -> Result<Vec<Listed<Note>>> {
        let mut found = Vec::new();
        for name in cx.data.names().await?.into_iter().take(query.limit) {
            found.extend(cx.data.load(Note::named(&name)).await?.map(|state| Listed { display_name: name, state }));
        }
        Ok(found)
    }
}

/// The notes that exist.
#[derive(Clone, Default, Model)]
struct Names {
    /// Their names, in order.
    #[tf(computed)]
    names: Value<List<String>>,
}

struct NamesDataSource;

#[async_trait]
impl DataSource for NamesDataSource {
    const NAME: &'static str = "notes_names";
    type Data = Directory;
    type Model = Names;

    async fn read(&self, cx: &Context<Directory>, _config: Names) -> Result<Names> {
        Ok(Names { names: cx.data.names().await?.into_iter().collect() })
    }
}
