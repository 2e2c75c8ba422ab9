//! The socket, the signals and the parent process, on Windows.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

pub struct Listener {
    socket: TcpListener,
    /// The network and the address, as the handshake line has them.
    pub address: String,
}

impl Listener {
    pub async fn bind() -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        Ok(Self { address: format!("tcp|{}", socket.local_addr()?), socket })
    }

    pub async fn accept(&self) -> io::Result<TcpStream> {
        let (stream, _) = self.socket.accept().await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

/// Ctrl-C reaches every process of the console, and dying of it would lose the results of running calls.
pub fn outlive_signals(_stop: CancellationToken) -> io::Result<()> {
    tokio::spawn(async { while tokio::signal::ctrl_c().await.is_ok() {} });
    Ok(())
}

/// Resolves once the parent has ended. It discards our output after the handshake, so writing fails only then.
pub async fn orphaned() {
    while writeln!(io::stdout()).is_ok() {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
