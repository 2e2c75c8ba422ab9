//! A proxy that passes nothing on, so that Pulumi stays on loopback whatever it sets out to look up.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Result, ensure};

use crate::lock;

pub struct DeadEnd {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl DeadEnd {
    pub fn new() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let dead_end = Self { url: format!("http://{}", listener.local_addr()?), requests: Arc::default() };
        let requests = dead_end.requests.clone();
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let request = BufReader::new(&connection).lines().map_while(Result::ok).next();
                lock(&requests).extend(request);
            }
        });
        Ok(dead_end)
    }

    pub fn check_unused(&self) -> Result<()> {
        let requests = lock(&self.requests);
        ensure!(requests.is_empty(), "Pulumi tried to leave this machine: {requests:?}");
        Ok(())
    }
}

#[test]
fn a_request_gets_no_answer_and_is_reported() -> Result<()> {
    use std::io::{Read, Write};

    let dead_end = DeadEnd::new()?;
    dead_end.check_unused()?;
    let address = dead_end.url.trim_start_matches("http://");
    let mut client = std::net::TcpStream::connect(address)?;
    client.write_all(format!("CONNECT {address} HTTP/1.1\r\n\r\n").as_bytes())?;
    assert_eq!(client.read(&mut [0])?, 0);
    assert!(dead_end.check_unused().is_err_and(|error| error.to_string().contains("CONNECT")));
    Ok(())
}
