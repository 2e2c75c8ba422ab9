use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::classes::{self, EXAMPLE, VARIANT};
use crate::cache;
use crate::flink::Version;

/// The classes that [`Quirk::NeedsLibraries`] moves out, one to a library.
const LIBRARY_CLASSES: [&str; 2] = ["Count.class", "Journal.class"];

/// One way in which a jar differs from the example.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub enum Quirk {
    /// Ends by itself after this many records.
    Bounded {
        records: u64,
    },
    /// Holds this much keyed state, which it builds up over its first ten records.
    LargeState {
        megabytes: u64,
    },
    /// Turns checkpoints on in its own code, which beats any configuration.
    CheckpointsEvery {
        millis: u64,
    },
    /// Has Flink delete its checkpoints when it is cancelled, whatever the configuration says.
    DiscardsCheckpoints,
    /// Calls its job "named by the jar".
    NamesItself,
    /// Lacks the classes that are in [`Jar::libraries`].
    NeedsLibraries,
    /// Names no main class in its manifest. [`Jar::main_class`] is still there.
    NoMainClass,

    SlowMain {
        millis: u64,
    },
    /// Throws "main() failed on purpose with" and its arguments, before it submits.
    ThrowsInMain,
    SubmitsNothing,
    SubmitsTwice,
    /// Leaves a running job behind an error.
    ThrowsAfterSubmitting,

    /// Has no operator for the saved counts, so a restore is refused.
    RenamesOperator,
    /// Anything but 128 cannot restore the other jars' state.
    MaxParallelism(u32),
    /// Cannot restore the counts, and finds out in `open()`. It writes no journal.
    ChangesStateType,
    /// The same, but finds out at the first record, when all tasks are running.
    ChangesStateTypeLazily,
    /// Throws "crashed on purpose" this long after each start. With 0, no record gets through.
    CrashesAfter {
        millis: u64,
    },
}

impl Quirk {
    /// The line by which `TestJob.java` knows it: the variant's name, and its number if it has one.
    fn property(self) -> String {
        let debug = format!("{self:?}");
        let name = debug.split([' ', '(']).next().unwrap_or_default();
        format!("{name}={}\n", debug.matches(char::is_numeric).collect::<String>())
    }
}

/// A recipe for a jar. The same recipe always gives the same bytes, and any jar can resume from another's state unless
/// a [`Quirk`] says otherwise.
#[derive(Clone, Debug)]
pub struct Jar {
    build: String,
    is_example: bool,
    quirks: Vec<Quirk>,
    padding_megabytes: u64,
    empty_entries: u32,
}

impl Jar {
    /// The test job, which obeys [`Trigger`](super::Trigger)s. `build` changes its bytes and shows in the journal.
    pub fn new(build: &str) -> Self {
        Self { build: build.to_owned(), is_example: false, quirks: Vec::new(), padding_megabytes: 0, empty_entries: 0 }
    }

    /// The example as users see it, without any test code.
    pub fn example(build: &str) -> Self {
        Self { is_example: true, ..Self::new(build) }
    }

    pub fn with(mut self, quirk: Quirk) -> Self {
        self.quirks.push(quirk);
        Self { is_example: false, ..self }
    }

    pub fn padded(self, megabytes: u64) -> Self {
        Self { padding_megabytes: megabytes, ..self }
    }

    /// Adds empty files, with names as long as those of a fat jar's classes.
    pub fn with_entries(self, count: u32) -> Self {
        Self { empty_entries: count, ..self }
    }

    pub fn main_class(&self) -> &'static str {
        if self.is_example { "counter.CounterJob" } else { "counter.TestJob" }
    }

    /// The jar, built on first use. It is in the cache and shared, so leave it as it is.
    pub fn path(&self, flink: Version) -> Result<PathBuf> {
        cached("counter.jar", &self.entries(flink)?, self.padding_megabytes)
    }

    /// Writes the jar to `destination`, as a build would.
    pub fn write(&self, flink: Version, destination: &Path) -> Result<()> {
        pack(destination, &self.entries(flink)?, self.padding_megabytes)
    }

    fn entries(&self, flink: Version) -> Result<Vec<Entry>> {
        let mut manifest = format!("Manifest-Version: 1.0\r\nImplementation-Version: {}\r\n", self.build);
        if !self.quirks.contains(&Quirk::NoMainClass) {
            manifest += &format!("Main-Class: {}\r\n", self.main_class());
        }
        let mut entries = vec![("META-INF/MANIFEST.MF".to_owned(), manifest.into_bytes())];
        if !self.is_example {
            let quirks: String = self.quirks.iter().map(|quirk| quirk.property()).collect();
            entries.push(("quirks.properties".to_owned(), quirks.into_bytes()));
        }
        let moved_out: &[&str] = if self.quirks.contains(&Quirk::NeedsLibraries) { &LIBRARY_CLASSES } else { &[] };
        entries.extend(self.classes(flink, |class| !moved_out.iter().any(|name| class.ends_with(name)))?);
        let empty = |index| (format!("org/example/shaded/connector/internal/Generated{index}.txt"), Vec::new());
        entries.extend((0..self.empty_entries).map(empty));
        Ok(entries)
    }

    /// Two jars that hold what [`Quirk::NeedsLibraries`] leaves out.
    pub fn libraries(&self, flink: Version) -> Result<Vec<PathBuf>> {
        let library = |name: &str| {
            cached(&name.to_lowercase().replace(".class", ".jar"), &self.classes(flink, |it| it.ends_with(name))?, 0)
        };
        LIBRARY_CLASSES.into_iter().map(library).collect()
    }

    fn classes(&self, flink: Version, wanted: impl Fn(&Path) -> bool) -> Result<Vec<Entry>> {
        let classes = classes::compile(if self.is_example { &[EXAMPLE] } else { &[EXAMPLE, VARIANT] }, flink)?;
        let entry = |class: &PathBuf| {
            Ok((format!("counter/{}", class.file_name().unwrap_or_default().display()), fs::read(class)?))
        };
        classes.iter().filter(|class| wanted(class)).map(entry).collect()
    }
}

type Entry = (String, Vec<u8>);

fn cached(file_name: &str, entries: &[Entry], padding_megabytes: u64) -> Result<PathBuf> {
    let directory = cache::entry(&cache::name_for("job-jar", &(entries, padding_megabytes)), |directory| {
        pack(&directory.join(file_name), entries, padding_megabytes)
    })?;
    Ok(directory.join(file_name))
}

fn pack(path: &Path, entries: &[Entry], padding_megabytes: u64) -> Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut zip = ZipWriter::new(BufWriter::new(File::create(path)?));
    let stored = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
    for (name, bytes) in entries {
        zip.start_file(name, stored)?;
        zip.write_all(bytes)?;
    }
    if padding_megabytes > 0 {
        // Deflate's window is far shorter than this, so repeating it does not make the jar compressible.
        let mut megabyte = vec![0; 1_000_000];
        fastrand::Rng::with_seed(0).fill(&mut megabyte);
        zip.start_file("padding", stored)?;
        (0..padding_megabytes).try_for_each(|_| zip.write_all(&megabyte))?;
    }
    Ok(zip.finish()?.flush()?)
}
