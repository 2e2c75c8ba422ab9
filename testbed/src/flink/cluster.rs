use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};

use super::{Rest, Version};
use crate::process::{Process, Scratch};
use crate::{ports, tools, wait};

const SETTINGS: &[(&str, &str)] = &[
    ("jobmanager.bind-host", "127.0.0.1"),
    ("jobmanager.rpc.address", "127.0.0.1"),
    ("rest.address", "127.0.0.1"),
    ("rest.bind-address", "127.0.0.1"),
    ("taskmanager.bind-host", "127.0.0.1"),
    ("taskmanager.host", "127.0.0.1"),
    ("taskmanager.numberOfTaskSlots", "4"),
    // The JVMs are started directly, as Flink's scripts start several more only to work out these sizes.
    ("taskmanager.cpu.cores", "2"),
    ("taskmanager.memory.framework.heap.size", "128m"),
    ("taskmanager.memory.framework.off-heap.size", "128m"),
    ("taskmanager.memory.jvm-metaspace.size", "256m"),
    ("taskmanager.memory.jvm-overhead.max", "192m"),
    ("taskmanager.memory.jvm-overhead.min", "192m"),
    ("taskmanager.memory.managed.size", "1g"),
    ("taskmanager.memory.network.max", "64m"),
    ("taskmanager.memory.network.min", "64m"),
    ("taskmanager.memory.task.heap.size", "640m"),
    ("taskmanager.memory.task.off-heap.size", "0"),
];

const SHARED_SLOTS: u32 = 64;

const QUICK_START: &[&str] = &[
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-XX:-UsePerfData",
];

const LOGGING: &str = "\
rootLogger.level = WARN
rootLogger.appenderRef.console.ref = Console
appender.console.name = Console
appender.console.type = CONSOLE
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{HH:mm:ss.SSS} %-5p %c{1} - %m%n
";

#[derive(Clone)]
pub struct ClusterBuilder {
    version: Version,
    settings: BTreeMap<String, String>,
    jvm_flags: &'static [&'static str],
}

impl ClusterBuilder {
    /// Sets a Flink option.
    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.settings.insert(key.to_owned(), value.to_string());
        self
    }

    pub fn slots(self, slots: u32) -> Self {
        self.set("taskmanager.numberOfTaskSlots", slots)
    }

    /// Leaves the JVMs' compilers and collector as they are in production, for benchmarks.
    pub fn stock_jvm(self) -> Self {
        Self { jvm_flags: &[], ..self }
    }

    /// Heap enough for hundreds of jobs, and compilers that soon fall silent.
    pub fn roomy_jvm(self) -> Self {
        Self { jvm_flags: &["-Xms2g", "-Xmx4g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"], ..self }
    }

    /// Starts a JobManager and a TaskManager, and waits until the slots are there.
    pub fn start(self) -> Result<Cluster> {
        let mut cluster = self.configure()?;
        cluster.start_task_manager()?;
        cluster.start_job_manager()?;
        cluster.await_slots()?;
        Ok(cluster)
    }

    /// Starts a cluster that answers but has no slots, at half the cost.
    pub fn start_without_task_manager(self) -> Result<Cluster> {
        let mut cluster = self.configure()?;
        cluster.start_job_manager()?;
        Ok(cluster)
    }

    fn configure(self) -> Result<Cluster> {
        let home = self.version.home()?;
        let scratch = Scratch::new("flink")?;
        let temporary = scratch.path().join("tmp");
        let rest_port = ports::reserve()?;
        let module_flags = shipped_module_flags(&home)?;

        let mut settings = BTreeMap::from([
            ("rest.port".to_owned(), rest_port.to_string()),
            ("jobmanager.rpc.port".to_owned(), ports::reserve()?.to_string()),
            ("io.tmp.dirs".to_owned(), temporary.display().to_string()),
            ("env.java.opts.all".to_owned(), module_flags.join(" ")),
        ]);
        settings.extend(SETTINGS.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        settings.extend(self.settings);

        fs::create_dir(&temporary)?;
        fs::write(scratch.path().join("config.yaml"), yaml(&settings))?;
        for name in ["log4j.properties", "log4j-cli.properties"] {
            fs::write(scratch.path().join(name), LOGGING)?;
        }
        Ok(Cluster {
            version: self.version,
            home,
            jvm_flags: self.jvm_flags.iter().map(ToString::to_string).chain(module_flags).collect(),
            rest: Rest::new(&format!("http://127.0.0.1:{rest_port}")),
            job_manager: None,
            task_manager: None,
            scratch,
        })
    }
}

/// One JobManager without high availability, and one TaskManager. It has no savepoint directory unless one is set.
pub struct Cluster {
    version: Version,
    home: PathBuf,
    jvm_flags: Vec<String>,
    rest: Rest,
    job_manager: Option<Process>,
    task_manager: Option<Process>,
    scratch: Scratch,
}

impl Cluster {
    pub fn builder(version: Version) -> ClusterBuilder {
        ClusterBuilder { version, settings: BTreeMap::new(), jvm_flags: QUICK_START }
    }

    /// The one cluster of this version that a process's tests share. It has no savepoint directory.
    ///
    /// A test that restarts a cluster, changes its settings, or counts its jars or slots starts its own instead.
    pub fn shared(version: Version) -> Result<&'static Self> {
        static CLUSTERS: [OnceLock<Result<Cluster>>; 2] = [const { OnceLock::new() }; 2];
        let started = CLUSTERS[version as usize].get_or_init(|| Self::builder(version).slots(SHARED_SLOTS).start());
        started.as_ref().map_err(|error| anyhow!("the shared cluster did not start: {error:#}"))
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn endpoint(&self) -> &str {
        self.rest.endpoint()
    }

    pub fn rest(&self) -> &Rest {
        &self.rest
    }

    /// Holds the configuration, `jobmanager.log` and `taskmanager.log`.
    pub fn directory(&self) -> &Path {
        self.scratch.path()
    }

    /// Flink's own `flink` command, pointed at this cluster.
    pub fn cli(&self) -> Result<Command> {
        let mut flink = Command::new(self.home.join("bin/flink"));
        flink.env("JAVA_HOME", tools::java_home()?);
        flink.env("FLINK_CONF_DIR", self.directory()).env("FLINK_LOG_DIR", self.directory());
        Ok(flink)
    }

    pub fn kill_task_manager(&mut self) {
        self.task_manager = None;
    }

    /// Starts a JobManager at the same address, and waits until it answers.
    ///
    /// One that runs is killed without warning, and its tasks run on until `heartbeat.timeout`.
    pub fn start_job_manager(&mut self) -> Result<()> {
        self.job_manager = None;
        let class = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint";
        self.job_manager = Some(self.spawn("jobmanager", class)?);
        self.await_overview("the JobManager to answer", |_| true)
    }

    /// Starts a TaskManager, killing any that runs. Its slots come a little later.
    pub fn start_task_manager(&mut self) -> Result<()> {
        self.kill_task_manager();
        self.task_manager = Some(self.spawn("taskmanager", "org.apache.flink.runtime.taskexecutor.TaskManagerRunner")?);
        Ok(())
    }

    fn await_slots(&mut self) -> Result<()> {
        self.await_overview("the TaskManager's slots", |overview| overview["slots-total"].as_u64() > Some(0))
    }

    /// Lets the cluster outlive this process, until `anchor` is removed.
    pub fn keep_while_exists(self, anchor: &Path) -> Result<()> {
        for process in [self.job_manager, self.task_manager].into_iter().flatten() {
            process.keep_while_exists(anchor)?;
        }
        self.scratch.keep_while_exists(anchor)
    }

    fn await_overview(&mut self, what: &str, ready: impl Fn(&serde_json::Value) -> bool) -> Result<()> {
        wait::until(what, || {
            self.job_manager.iter_mut().chain(&mut self.task_manager).try_for_each(Process::check_running)?;
            Ok(self.rest.get("/overview").is_ok_and(|overview| ready(&overview)))
        })
    }

    fn spawn(&self, name: &str, class: &str) -> Result<Process> {
        let directory = self.directory();
        let mut java = java_in(directory, &self.jvm_flags)?;
        java.arg("-cp").arg(self.home.join("lib/*")).args([class, "--configDir"]).arg(directory);
        java.env("FLINK_PLUGINS_DIR", self.home.join("plugins"));
        Process::spawn_logged(&mut java, &directory.join(format!("{name}.log")))
    }
}

/// A JVM that starts quickly and can run this version of Flink. It keeps its files in `directory`, and logs in detail.
pub(crate) fn java(version: Version, directory: &Path) -> Result<Command> {
    fs::create_dir_all(directory.join("tmp"))?;
    fs::write(directory.join("log4j.properties"), LOGGING.replace("WARN", "INFO"))?;
    let flags = QUICK_START.iter().map(ToString::to_string).chain(shipped_module_flags(&version.home()?)?);
    java_in(directory, &flags.collect::<Vec<_>>())
}

fn java_in(directory: &Path, flags: &[String]) -> Result<Command> {
    let mut java = Command::new(tools::java_home()?.join("bin/java"));
    java.args(["-Xms128m", "-Xmx768m", "-Dfile.encoding=UTF-8"]).args(flags);
    java.arg(format!("-Djava.io.tmpdir={}", directory.join("tmp").display()));
    java.arg(format!("-Dlog4j.configurationFile={}", directory.join("log4j.properties").display()));
    // Java takes the encoding of file names from the locale.
    java.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C.UTF-8").current_dir(directory);
    Ok(java)
}

/// The `--add-opens` and `--add-exports` flags that this version of Flink needs on Java 17.
fn shipped_module_flags(home: &Path) -> Result<Vec<String>> {
    let shipped = fs::read_to_string(home.join("conf/config.yaml")).context("cannot read Flink's configuration")?;
    Ok(shipped.split_whitespace().filter(|word| word.starts_with("--add-")).map(str::to_owned).collect())
}

fn yaml(settings: &BTreeMap<String, String>) -> String {
    settings.iter().map(|(key, value)| format!("{key}: {}\n", serde_json::Value::from(value.as_str()))).collect()
}
