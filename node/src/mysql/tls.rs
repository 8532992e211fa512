//! TLS with the meanings of the `mysql` client's `--ssl-mode`.

use std::{fmt::Display, path::Path, sync::Arc};

use lontra_shared::config::{Tls, TlsMode};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_rustls::TlsConnector;

use crate::{Fault, Result};

pub fn connector(tls: &Tls) -> Result<TlsConnector> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &tls.ca {
        Some(path) => certificates(path)?,
        None if tls.mode >= TlsMode::VerifyCa => rustls_native_certs::load_native_certs().certs,
        None => Vec::new(),
    });
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { mode: tls.mode, roots, algorithms }));
    let config = match &tls.identity {
        Some((chain, key_path)) => {
            let key = PrivateKeyDer::from_pem_file(key_path).map_err(|e| unusable(key_path, e))?;
            let config = builder.with_client_auth_cert(certificates(chain)?, key);
            config.map_err(|error| unusable(key_path, error))?
        }
        None => builder.with_no_client_auth(),
    };
    Ok(Arc::new(config).into())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if certificates.is_empty() => Err(unusable(path, "it has no certificate")),
        result => result.map_err(|error| unusable(path, error)),
    }
}

fn unusable(path: &Path, why: impl Display) -> Fault {
    let remedy = "name a readable PEM file in the data source's URL";
    Fault::halt(format!("{} cannot be used for TLS: {why}", path.display()), remedy)
}

#[derive(Debug)]
struct Verifier {
    mode: TlsMode,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.mode >= TlsMode::VerifyCa {
            let certificate = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                &self.roots,
                chain,
                now,
                algorithms,
            )?;
            if self.mode == TlsMode::VerifyIdentity {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
