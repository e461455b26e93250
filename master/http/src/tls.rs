//! The server's certificate, which follows its files.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_rustls::TlsAcceptor;
use futures_rustls::pki_types::pem::PemObject;
use futures_rustls::pki_types::{CertificateDer, PrivateKeyDer};
use futures_rustls::rustls::ServerConfig;
use futures_rustls::rustls::crypto::{CryptoProvider, ring};
use pinch_link::now;

use crate::limits::CERTIFICATE_INTERVAL;

pub struct Certificates {
    files: Files,
    acceptor: RefCell<TlsAcceptor>,
    /// What the files held when they were last read, whether or not that could be used.
    seen: RefCell<Result<Texts, String>>,
    checked: Cell<Duration>,
}

#[derive(Clone)]
struct Files {
    /// The server's own certificate comes first.
    chain: Vec<PathBuf>,
    key: PathBuf,
}

#[derive(Clone, PartialEq)]
struct Texts {
    chain: Vec<Vec<u8>>,
    key: Vec<u8>,
}

#[expect(deprecated, reason = "the other provider is aws-lc, a large build in C")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn parse(path: &Path, text: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(format!("{} holds no certificate in PEM", path.display())),
    }
}

/// The certificates in a file or, without one, those that the system trusts.
pub(crate) fn roots(file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>, String> {
    match file {
        Some(path) => parse(path, &read(path)?),
        None => Ok(rustls_native_certs::load_native_certs().certs),
    }
}

impl Files {
    fn read(&self) -> Result<Texts, String> {
        let chain = self.chain.iter().map(|path| read(path)).collect::<Result<_, _>>()?;
        Ok(Texts { chain, key: read(&self.key)? })
    }

    fn acceptor(&self, texts: &Texts) -> Result<TlsAcceptor, String> {
        let (mut chain, key_file) = (Vec::new(), self.key.display());
        for (path, text) in self.chain.iter().zip(&texts.chain) {
            chain.extend(parse(path, text)?);
        }
        let key = PrivateKeyDer::from_pem_slice(&texts.key)
            .map_err(|_| format!("{key_file} holds no private key in PEM without a passphrase"))?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| format!("the certificate cannot be used with {key_file}: {error}"))?;
        Ok(Arc::new(config).into())
    }
}

impl Certificates {
    /// `chain` is the files of the server's certificate and of those that vouch for it.
    pub fn load(chain: Vec<PathBuf>, key: PathBuf) -> Result<Self, String> {
        let files = Files { chain, key };
        let texts = files.read()?;
        let acceptor = files.acceptor(&texts)?.into();
        Ok(Self { files, acceptor, seen: Ok(texts).into(), checked: now().into() })
    }

    /// Files that cannot be used, as halfway through a renewal, leave the old certificate in place.
    pub(crate) async fn acceptor(&self) -> TlsAcceptor {
        if now() >= self.checked.get() + CERTIFICATE_INTERVAL {
            self.checked.set(now());
            let files = self.files.clone();
            let found = smol::unblock(move || files.read()).await;
            if self.seen.replace(found.clone()) != found {
                match found.and_then(|texts| self.files.acceptor(&texts)) {
                    Ok(acceptor) => {
                        self.acceptor.replace(acceptor);
                        log::info!("the API has a new certificate");
                    }
                    Err(reason) => log::warn!("the API keeps its old certificate: {reason}"),
                }
            }
        }
        self.acceptor.borrow().clone()
    }
}
