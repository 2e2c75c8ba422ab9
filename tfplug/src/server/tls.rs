//! Mutual TLS with the one client that launched this process.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};
use tokio_rustls::TlsAcceptor;

pub struct Tls {
    pub acceptor: TlsAcceptor,
    /// Made for this launch, and told to the client in the handshake line.
    pub certificate: CertificateDer<'static>,
}

impl Tls {
    pub fn new(client_pem: &str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        // The CLIs' keys are P-521, which the ring back end lacks.
        let crypto = Arc::new(aws_lc_rs::default_provider());
        let verifier = Pinned {
            certificate: CertificateDer::from_pem_slice(client_pem.as_bytes())?,
            algorithms: crypto.signature_verification_algorithms,
        };
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let certificate = own.cert.der().clone();
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(crypto)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(Arc::new(verifier))
            .with_single_cert(vec![certificate.clone()], key.into())?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), certificate })
    }
}

/// Demands exactly one certificate. The stock verifier will not do: it refuses the CLIs' because it is flagged as a CA.
#[derive(Debug)]
struct Pinned {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if *presented == self.certificate {
            Ok(ClientCertVerified::assertion())
        } else {
            Err(CertificateError::UnknownIssuer.into())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use rcgen::{CertifiedKey, KeyPair};
    use rustls::sign::SingleCertAndKey;
    use rustls::{ClientConfig, RootCertStore};

    use super::*;

    type Identity = CertifiedKey<KeyPair>;

    /// Whether a server that expects `expected` accepts a client that shows one certificate and signs with one key.
    async fn accepts(expected: &Identity, shown: Option<(&Identity, &Identity)>) -> bool {
        let body = BASE64_STANDARD.encode(expected.cert.der());
        let tls = Tls::new(&format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(tls.certificate.clone()).unwrap();
        let client = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let client = client.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let client = match shown {
            None => client.with_no_client_auth(),
            Some((certificate, key)) => {
                let key = PrivatePkcs8KeyDer::from(key.signing_key.serialize_der());
                let key = aws_lc_rs::sign::any_supported_type(&key.into()).unwrap();
                let shown = rustls::sign::CertifiedKey::new(vec![certificate.cert.der().clone()], key);
                client.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(shown)))
            }
        };
        let (near, far) = tokio::io::duplex(1 << 16);
        let connect = tokio_rustls::TlsConnector::from(Arc::new(client)).connect("localhost".try_into().unwrap(), far);
        tokio::join!(tls.acceptor.accept(near), connect).0.is_ok()
    }

    #[tokio::test]
    async fn only_the_holder_of_the_pinned_certificate_is_accepted() {
        let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
        assert!(accepts(&ours, Some((&ours, &ours))).await);
        assert!(!accepts(&ours, Some((&other, &other))).await);
        assert!(!accepts(&ours, Some((&ours, &other))).await);
        assert!(!accepts(&ours, None).await);
    }
}
