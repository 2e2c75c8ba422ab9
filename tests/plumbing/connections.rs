//! Which servers the connection to a session cluster trusts, and how it introduces itself.

use std::fs;

use anyhow::{Result, anyhow};
use flink_provider::service::session::{Body, Connection, Request, Settings, Transport};
use testbed::nginx::{Authority, Nginx};

use super::assert_refused;

const ECHO: &str = "return 200 '$request_uri $http_authorization $http_x_team $ssl_client_s_dn';";

async fn echo(settings: Settings) -> Result<String> {
    let request = Request::new(reqwest::Method::GET, &["jobs", "a/b?"], Body::Empty);
    let response = Connection::new(&settings)?.send(request).await.map_err(|why| anyhow!(why))?;
    Ok(String::from_utf8(response.body.into())?.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn trusting(endpoint: &str, authority: &Authority) -> Result<Settings> {
    let ca_certificate = Some(fs::read_to_string(authority.path())?);
    Ok(Settings { endpoint: endpoint.into(), ca_certificate, ..Settings::default() })
}

#[tokio::test]
async fn credentials_arrive_however_they_were_pasted() -> Result<()> {
    let server = Nginx::http(ECHO)?;
    let at = || Settings { endpoint: format!("{}/team a/", server.url()), ..Settings::default() };
    for token in ["marker", "marker\r\n", " bearer  marker"] {
        assert_eq!(
            echo(Settings { token: Some(token.into()), ..at() }).await?,
            "/team%20a/jobs/a%2Fb%3F Bearer marker"
        );
    }
    let headers = [(" X-Team".to_owned(), "red\n".to_owned())].into();
    let basic = Settings { username: Some("zoë".into()), password: Some("a:b \n".into()), headers, ..at() };
    assert_eq!(echo(basic).await?, "/team%20a/jobs/a%2Fb%3F Basic em/DqzphOmIg red");

    let marker = || Some("marker".to_owned());
    let authorization = [("authorization".to_owned(), "marker".to_owned())].into();
    for (settings, phrase) in [
        (Settings { token: Some("marker\nX: 1".into()), ..at() }, "line break"),
        (Settings { token: marker(), username: marker(), password: marker(), ..at() }, "either"),
        (Settings { username: marker(), ..at() }, "Set both"),
        (Settings { token: marker(), headers: authorization, ..at() }, "Remove one"),
    ] {
        assert_refused(echo(settings).await, phrase);
    }
    Ok(())
}

#[tokio::test]
async fn a_server_is_trusted_only_by_its_own_authority_and_name() -> Result<()> {
    let (ours, other) = (Authority::new()?, Authority::new()?);
    let (signed, self_signed) = (Nginx::https(&ours, ECHO)?, Nginx::self_signed(&ours, ECHO)?);
    for server in [&signed, &self_signed] {
        let endpoint = format!("https://localhost:{}", server.port());
        assert_eq!(echo(trusting(&endpoint, &ours)?).await?, "/jobs/a%2Fb%3F");
        assert_refused(echo(trusting(&endpoint, &other)?).await, "certificate");
        assert_refused(echo(Settings { endpoint, ..Settings::default() }).await, "certificate");
    }
    assert_refused(echo(trusting(self_signed.url(), &ours)?).await, "not valid for name");
    assert_refused(echo(trusting(&signed.url().replace("https", "http"), &ours)?).await, "http:// would not use");
    let plain = Nginx::http(ECHO)?;
    assert_refused(echo(trusting(&plain.url().replace("http", "https"), &ours)?).await, "does not speak TLS");
    Ok(())
}

#[tokio::test]
async fn a_client_certificate_needs_its_own_key() -> Result<()> {
    let authority = Authority::new()?;
    let server = Nginx::https(&authority, &format!("ssl_verify_client on; {ECHO}"))?;
    let client = authority.client()?;
    let [certificate, key, other_key] = [client.certificate, client.key, authority.path().with_extension("key")]
        .map(|path| fs::read_to_string(path).unwrap().replace('\n', "\r\n    "));
    let with = |key: Option<&str>| Settings {
        client_certificate: Some(certificate.clone()),
        client_key: key.map(str::to_owned),
        ..trusting(server.url(), &authority).unwrap()
    };
    assert_eq!(echo(with(Some(&key))).await?, "/jobs/a%2Fb%3F CN=client");
    assert_refused(echo(with(Some(&other_key))).await, "its own key");
    assert_refused(echo(with(Some(&key.replace("PRIVATE", "ENCRYPTED PRIVATE")))).await, "passphrase");
    assert_refused(echo(with(Some("certs/marker.key"))).await, "file(");
    assert_refused(echo(with(None)).await, "Set both");
    Ok(())
}
