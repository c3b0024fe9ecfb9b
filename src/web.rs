//! Calls to web servers that are not API servers.

use std::{sync::Arc, time::Duration};

use ureq::tls::{RootCerts, TlsConfig};

/// It trusts the platform's authorities, and takes its proxy from the environment.
pub fn agent(deadline: Duration) -> ureq::Agent {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    #[expect(deprecated, reason = "kube brings ring already")]
    let tls = tls.unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider())).build();
    let config = ureq::Agent::config_builder().tls_config(tls).timeout_global(Some(deadline));
    config
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(120)))
        .build()
        .new_agent()
}
