//! Makes servers on loopback seem as far away as another region, whatever they speak.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::Result;

const LOOPBACK: &str = "127.0.0.1:";

/// Its relays serve until the process ends.
pub struct Distance {
    round_trip: Duration,
    /// By the port of the server.
    relays: HashMap<u16, u16>,
}

impl Distance {
    pub fn new(round_trip: Duration) -> Self {
        Self { round_trip, relays: HashMap::new() }
    }

    /// `text`, with each address on loopback replaced by that of a relay to it.
    pub fn lengthen(&mut self, text: &str) -> Result<String> {
        let mut pieces = text.split(LOOPBACK);
        let mut far = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (port, rest) = piece.split_at(piece.find(|c: char| !c.is_ascii_digit()).unwrap_or(piece.len()));
            far += &format!("{LOOPBACK}{}{rest}", self.relay(port.parse()?)?);
        }
        Ok(far)
    }

    fn relay(&mut self, server: u16) -> io::Result<u16> {
        if let Some(port) = self.relays.get(&server) {
            return Ok(*port);
        }
        let (listener, one_way) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, self.round_trip / 2);
        let port = *self.relays.entry(server).or_insert(listener.local_addr()?.port());
        let connect = move |client: TcpStream| {
            let server = TcpStream::connect((Ipv4Addr::LOCALHOST, server))?;
            delay(client.try_clone()?, server.try_clone()?, one_way)?;
            delay(server, client, one_way)
        };
        spawn(move || listener.incoming().for_each(|client| drop(client.and_then(connect))));
        Ok(port)
    }
}

/// Reading goes on while earlier bytes wait, so the delay does not limit the bandwidth.
fn delay(mut from: TcpStream, mut to: TcpStream, one_way: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, under_way) = mpsc::channel::<(Instant, Vec<u8>)>();
    spawn(move || {
        let mut buffer = vec![0; 256 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + one_way, buffer[..length].to_vec())).is_ok()
        {}
    });
    spawn(move || {
        for (due, bytes) in under_way {
            sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
