//! TLS to a cluster that has a private authority or a self-signed certificate, or that wants a client certificate.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;

use super::connection::{Settings, invalid};
use crate::problem::Result;
use crate::{http, secrets};

/// `None` if the settings have no certificates.
pub(super) fn configuration(settings: &Settings) -> Result<Option<ClientConfig>> {
    let client = match (&settings.client_certificate, &settings.client_key) {
        (Some(certificate), Some(key)) => Some((certificates("client_certificate", certificate)?, private_key(key)?)),
        (None, None) if settings.ca_certificate.is_none() => return Ok(None),
        (None, None) => None,
        _ => return Err(invalid("client_key", "Set both `client_certificate` and `client_key`, or neither.")),
    };
    let trusted = settings.ca_certificate.as_ref().map(|text| certificates("ca_certificate", text));
    let trusted = trusted.transpose()?.unwrap_or_default();

    let unusable = |error| invalid("ca_certificate", &format!("No authority can be trusted: {error}."));
    let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let system = Verifier::new_with_extra_roots(trusted.clone(), crypto.clone()).map_err(unusable)?;
    let builder =
        ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions().map_err(unusable)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(Trust { system, trusted }));
    let Some((chain, key)) = client else { return Ok(Some(builder.with_no_client_auth())) };
    builder.with_client_auth_cert(chain, key).map(Some).map_err(|error| {
        invalid(
            "client_key",
            &format!("It cannot be used with `client_certificate`: {error}. Give a certificate and its own key."),
        )
    })
}

fn certificates(attribute: &str, written: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&pem(attribute, written)?).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| invalid(attribute, "It holds no whole PEM certificate."))
}

fn private_key(written: &str) -> Result<PrivateKeyDer<'static>> {
    secrets::remember(written);
    PrivateKeyDer::from_pem_slice(&pem("client_key", written)?)
        .map_err(|_| invalid("client_key", "Give the private key as PEM, without a passphrase."))
}

fn pem(attribute: &str, written: &str) -> Result<Vec<u8>> {
    http::tidy_pem(written).map(String::into_bytes).map_err(|why| invalid(attribute, why))
}

/// The system's checks, except that a trusted certificate may be the server's own although it calls itself an authority.
/// That is what `openssl req -x509` makes, and curl, Go and Java all accept it.
#[derive(Debug)]
struct Trust {
    system: Verifier,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.system.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The dates have been checked by then, but the name has not.
            Err(Error::InvalidCertificate(CertificateError::Other(why)))
                if why.to_string() == "CaUsedAsEndEntity" && self.trusted.contains(certificate) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.system.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.system.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.system.supported_verify_schemes()
    }
}
