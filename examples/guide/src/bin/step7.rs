//! Step 7: the same handler over TLS, with `cert.pem` and `key.pem` from the current folder.

use std::error::Error;
use std::sync::Arc;

use bareloop::Server;
use bareloop_guide::{Counts, address, handler};
use bareloop_interop::tls;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

fn main() -> Result<(), Box<dyn Error>> {
    let chain = CertificateDer::pem_file_iter("cert.pem")
        .and_then(Iterator::collect)
        .map_err(|error| format!("cert.pem: {error}"))?;
    let key =
        PrivateKeyDer::from_pem_file("key.pem").map_err(|error| format!("key.pem: {error}"))?;
    #[expect(deprecated, reason = "ring has no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;

    let (config, counts) = (Arc::new(config), Counts::default());
    let (server, timed) = (Server::bind(address())?, counts.clone());
    println!("listening on {}", server.local_address()?);
    server
        .on_start(move |_, context| timed.clear_each_minute(context))
        .run(move || tls::server(config.clone(), handler(counts.clone())))?;
    Ok(())
}
