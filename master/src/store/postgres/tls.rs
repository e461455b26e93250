//! TLS to the server, with the meanings that libpq gives `sslmode` and `sslrootcert`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_rustls::TlsConnector;
use futures_rustls::pki_types::pem::PemObject;
use futures_rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use futures_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use futures_rustls::rustls::client::{
    verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use futures_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms, ring};
use futures_rustls::rustls::server::ParsedCertificate;
use futures_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Mode {
    pub fn parse(name: &str) -> Result<Self, String> {
        Ok(match name {
            "disable" => Self::Disable,
            "allow" | "prefer" => Self::Prefer,
            "require" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" => Self::VerifyFull,
            _ => return Err("sslmode is disable, prefer, require, verify-ca or verify-full".into()),
        })
    }
}

/// The URL's options.
#[derive(Default)]
pub(super) struct Tls {
    pub mode: Option<Mode>,
    pub roots: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Tls {
    /// Whoever names roots wants them used, so that alone asks for every check.
    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or(if self.roots.is_some() { Mode::VerifyFull } else { Mode::Prefer })
    }

    fn roots(&self) -> Result<Option<Vec<CertificateDer<'static>>>, String> {
        match (self.roots.as_deref(), self.mode()) {
            (Some(file), _) if file != "system" => certificates("sslrootcert", file).map(Some),
            (_, Mode::VerifyFull) => Ok(Some(rustls_native_certs::load_native_certs().certs)),
            (None, mode) if mode < Mode::VerifyCa => Ok(None),
            // Anyone can get a certificate from those.
            _ => Err("the system's authorities need sslmode=verify-full; or name a file of your \
                      own in sslrootcert"
                .into()),
        }
    }
}

fn read(option: &str, path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("{option}: {}: {error}", path.display()))
}

fn certificates(option: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(&read(option, path)?).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(format!("{option}: {} holds no certificate in PEM", path.display())),
    }
}

/// `None` if TLS is turned off. The files are read at each call, so that they can be renewed.
pub(super) fn connector(tls: &Tls) -> Result<Option<TlsConnector>, String> {
    if tls.mode() == Mode::Disable {
        return Ok(None);
    }
    #[expect(deprecated, reason = "the other provider is aws-lc, a large build in C")]
    let provider = Arc::new(ring::default_provider());
    let trusted = tls.roots()?.map(|listed| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        (roots, listed)
    });
    let checks_name = tls.mode() == Mode::VerifyFull;
    let verifier =
        Verifier { trusted, checks_name, signatures: provider.signature_verification_algorithms };
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match (&tls.certificate, &tls.key) {
        (None, None) => config.with_no_client_auth(),
        (Some(certificate), Some(path)) => {
            let key = PrivateKeyDer::from_pem_slice(&read("sslkey", path)?);
            let key =
                key.map_err(|_| format!("sslkey: {} holds no plain key in PEM", path.display()))?;
            let config = config.with_client_auth_cert(certificates("sslcert", certificate)?, key);
            config.map_err(|error| format!("sslcert and sslkey: {error}"))?
        }
        _ => return Err("sslcert and sslkey go together".into()),
    };
    Ok(Some(Arc::new(config).into()))
}

/// Makes those of rustls's checks that the mode asks for.
#[derive(Debug)]
struct Verifier {
    trusted: Option<(RootCertStore, Vec<CertificateDer<'static>>)>,
    checks_name: bool,
    signatures: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some((roots, listed)) = &self.trusted else {
            return Ok(ServerCertVerified::assertion());
        };
        let (parsed, all) = (ParsedCertificate::try_from(own)?, self.signatures.all);
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, all) {
            // One from `openssl req -x509` says that it is an authority, which rustls refuses in a
            // server's own, after it has checked the dates. This very one is trusted.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if listed.contains(own) => {}
            checked => checked?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, own, signature, &self.signatures)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, own, signature, &self.signatures)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.signatures.supported_schemes()
    }
}
