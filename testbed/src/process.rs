//! Child processes and scratch directories that do not outlive this process, however it ends.
//!
//! Each has a watcher: a shell that blocks on a pipe from this process and cleans up once the pipe closes.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
pub use nix::sys::signal::Signal;
use nix::unistd::Pid;

/// A child in a process group of its own. Dropping it kills the child and whatever the child started.
pub struct Process {
    program: String,
    child: Child,
    group: Watcher,
    log: Option<PathBuf>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let group = Watcher::spawn("kill -s KILL 0", OsStr::new(""))?;
        let child = command.stdin(Stdio::null()).process_group(pid(&group.0).as_raw()).spawn();
        Ok(Self { child: child.with_context(|| format!("cannot start {program}"))?, program, group, log: None })
    }

    /// Spawns with both output streams appended to `log`.
    pub fn spawn_logged(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        let mut process = Self::spawn(command.stdout(file.try_clone()?).stderr(file))?;
        process.log = Some(log.to_owned());
        Ok(process)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Signals the child alone, unless it has ended.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if self.is_running()? {
            nix::sys::signal::kill(pid(&self.child), signal)?;
        }
        Ok(())
    }

    /// Signals the processes that the child started, and not the child.
    pub fn signal_children(&mut self, signal: Signal) -> Result<()> {
        if self.is_running()? {
            let children = Command::new("pgrep").args(["-P", &self.id().to_string()]).output();
            for child in String::from_utf8(children.context("cannot start pgrep")?.stdout)?.lines() {
                // It may have ended since.
                let _ = nix::sys::signal::kill(Pid::from_raw(child.parse()?), signal);
            }
        }
        Ok(())
    }

    /// Signals the child and whatever it started, as a terminal does on Ctrl-C.
    pub fn signal_group(&mut self, signal: Signal) -> Result<()> {
        Ok(nix::sys::signal::killpg(pid(&self.group.0), signal)?)
    }

    pub fn is_running(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_none())
    }

    /// Fails if the child has ended, with whatever it logged.
    pub fn check_running(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = self.log.as_ref().map(fs::read).transpose()?.unwrap_or_default();
        bail!("{} ended with {status}:\n{}", self.program, String::from_utf8_lossy(&log))
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        Ok(self.child.wait()?)
    }

    /// Lets the child outlive this process, until `anchor` is removed.
    pub fn keep_while_exists(mut self, anchor: &Path) -> Result<()> {
        self.group.postpone(anchor)?;
        std::mem::forget(self);
        Ok(())
    }

    /// Waits, and fails unless the child succeeded.
    pub fn succeed(mut self) -> Result<()> {
        let status = self.wait()?;
        ensure!(status.success(), "{} ended with {status}", self.program);
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.group.clean_up();
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a command to its end, and returns its standard output. Fails with its standard error unless it succeeded.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}\n{complaint}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// A temporary directory that goes away even if it is never dropped. Set `TESTBED_KEEP` to keep it.
pub struct Scratch {
    path: PathBuf,
    remover: Option<Watcher>,
}

impl Scratch {
    pub fn new(label: &str) -> Result<Self> {
        let path = tempfile::Builder::new().prefix(&format!("{label}-")).tempdir()?.keep().canonicalize()?;
        // The second try is for a process that was still writing here while its own watcher killed it.
        let remove = r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
        let keep = std::env::var_os("TESTBED_KEEP").is_some();
        let remover = (!keep).then(|| Watcher::spawn(remove, path.as_os_str())).transpose()?;
        Ok(Self { path, remover })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Lets the directory outlive this process, until `anchor` is removed.
    pub fn keep_while_exists(mut self, anchor: &Path) -> Result<()> {
        self.remover.as_mut().map(|remover| remover.postpone(anchor)).transpose()?;
        std::mem::forget(self);
        Ok(())
    }
}

/// Leads a new process group, so Ctrl-C does not reach it and the group's ID cannot be reused while it lives.
struct Watcher(Child);

impl Watcher {
    fn spawn(clean_up: &str, argument: &OsStr) -> Result<Self> {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("trap '' HUP INT TERM; read -r _; {clean_up}"), "sh"]).arg(argument);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(Self(shell.spawn().context("cannot start sh")?))
    }

    /// Hands the pipe to another shell, which holds it open for as long as `anchor` exists.
    fn postpone(&mut self, anchor: &Path) -> Result<()> {
        let pipe = self.0.stdin.take().context("the watcher has cleaned up already")?;
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"trap '' HUP; while [ -e "$1" ]; do sleep 1; done"#, "sh"]).arg(anchor);
        shell.stdin(Stdio::null()).stdout(pipe).stderr(Stdio::null()).process_group(0);
        shell.spawn().map(drop).context("cannot start sh")
    }

    fn clean_up(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.0.wait();
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.clean_up();
    }
}

fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

#[test]
fn a_child_that_has_ended_is_reported_with_its_log() -> Result<()> {
    let scratch = Scratch::new("process")?;
    let spawn = |script| Process::spawn_logged(Command::new("sh").args(["-c", script]), &scratch.path().join("log"));
    spawn("sleep 600")?.check_running()?;

    let mut child = spawn("echo no port >&2; exit 3")?;
    child.wait()?;
    assert_eq!(child.check_running().unwrap_err().to_string(), "sh ended with exit status: 3:\nno port\n");
    Ok(())
}
