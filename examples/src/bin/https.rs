//! The `http` example's handler, unchanged, over TLS.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use bareloop::ChannelConfig;
use bareloop_examples::http::{self, Settings};
use bareloop_examples::{Failure, Options, run, serve};
use bareloop_interop::tls;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{InconsistentKeys, ServerConfig};

const HELP: &str = "Serves a short text at / over HTTP/1.1, with TLS 1.2 and 1.3.

Usage: https --cert FILE --key FILE [FLAGS]
  --cert FILE           the certificate and then its chain, in PEM
  --key FILE            the certificate's private key, in PEM, with no passphrase";

fn main() -> ExitCode {
    run("https", || {
        let (help, mut settings) = (format!("{HELP}\n{}", http::FLAGS), Settings::default());
        let (mut certificate, mut key) = (None::<PathBuf>, None::<PathBuf>);
        let options = Options::parse_with_threads(&help, |flag| match flag.name {
            "cert" => flag.value().map(|path| certificate = Some(path)),
            "key" => flag.value().map(|path| key = Some(path)),
            _ => settings.take(flag),
        })?;
        let (certificate, key) = certificate.zip(key).ok_or("give --cert and --key; try --help")?;
        let tls_config = Arc::new(tls_config(&certificate, &key)?);
        let service = settings.open(&options)?;
        let factory = move || tls::server(tls_config.clone(), service.handler());
        serve(&options, ChannelConfig::new(), factory)
    })
}

fn tls_config(certificate: &Path, key: &Path) -> Result<ServerConfig, Failure> {
    let chain = read_pem::<CertificateDer<'_>>(certificate, "certificate")?;
    let private_key =
        read_pem::<PrivateKeyDer<'_>>(key, "private key without a passphrase")?.remove(0);
    #[expect(deprecated, reason = "ring has no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth();
    let mut config = builder.with_single_cert(chain, private_key).map_err(|error| match error {
        rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
            about(key, format!("not the key of the first certificate in {}", certificate.display()))
        }
        rustls::Error::InvalidCertificate(_) => about(certificate, format!("not usable: {error}")),
        _ => about(key, format!("not usable: {error}")),
    })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

/// Every item of one kind in a PEM file, of which there is at least one.
fn read_pem<T: PemObject>(path: &Path, kind: &str) -> Result<Vec<T>, Failure> {
    let bytes = std::fs::read(path).map_err(|error| about(path, error))?;
    let text = str::from_utf8(&bytes).map_err(|_| about(path, "not PEM text in UTF-8"))?;
    let items = T::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes()).collect();
    match items {
        Ok(items) if !Vec::is_empty(&items) => Ok(items),
        Ok(_) => Err(about(path, format!("there is no PEM {kind} in it"))),
        Err(pem::Error::MissingSectionEnd { .. }) => Err(about(path, "its END line is missing")),
        Err(error) => Err(about(path, format!("not a PEM {kind}: {error}"))),
    }
}

fn about(path: &Path, problem: impl Display) -> Failure {
    format!("{}: {problem}", path.display()).into()
}
