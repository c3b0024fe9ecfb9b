//! Builds the HTTP client for one API server, from kube's own parts.
//!
//! kube's ready-made client has two settings that cannot be changed. It leaves Nagle's algorithm on, so the first call
//! on each connection waits 40 ms for an acknowledgement. And a connection that has once carried a list keeps a buffer
//! of 400 kB.

use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{Builder, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{Client, Config, client::ConfigExt};
use tower::{BoxError, ServiceBuilder};

const BUFFER_BYTES: usize = 64 << 10;

/// This blocks while a credential plugin runs.
pub fn client(config: Config) -> kube::Result<Client> {
    // Only the ready-made client speaks to proxies, and knows when a plugin's certificate expires.
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    let token = config.auth_layer()?;
    if config.auth_info.exec.is_some() && token.is_none() {
        return Client::try_from(config);
    }

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(config.reset_reader_on_write);
    let mut http = Builder::new(TokioExecutor::new());
    http.pool_timer(TokioTimer::new()).http1_max_buf_size(BUFFER_BYTES);

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(token)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http.build(connector));
    Ok(Client::new(service, config.default_namespace))
}
