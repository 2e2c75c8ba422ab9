//! The socket, the signals and the parent process, on Unix.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Leaves room for our two names within the 104 bytes that macOS allows a socket's path.
const LONGEST_TEMP_DIR: usize = 80;

pub struct Listener {
    socket: UnixListener,
    /// The network and the address, as the handshake line has them.
    pub address: String,
    _directory: TempDir,
}

impl Listener {
    pub async fn bind() -> io::Result<Self> {
        let parent = std::path::absolute(std::env::temp_dir()).ok();
        let parent = parent.filter(|parent| parent.as_os_str().len() <= LONGEST_TEMP_DIR);
        let directory = tempfile::Builder::new()
            .prefix("tfplug")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent.unwrap_or(PathBuf::from("/tmp")))?;
        let path = directory.path().join("socket");
        Ok(Self {
            socket: UnixListener::bind(&path)?,
            address: format!("unix|{}", path.display()),
            _directory: directory,
        })
    }

    pub async fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.socket.accept().await?.0)
    }
}

/// Signals sent to the CLI's process group arrive here too, and dying of one would lose the results of running calls.
pub fn outlive_signals(stop: CancellationToken) -> io::Result<()> {
    // The handler stays installed after the stream is dropped.
    drop(signal(SignalKind::interrupt())?);
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::spawn(async move {
        terminate.recv().await;
        stop.cancel();
    });
    Ok(())
}

/// Resolves once the process that is the parent now has ended.
pub fn orphaned() -> impl Future<Output = ()> {
    let parent = parent_id();
    async move {
        while parent_id() == parent {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
