//! Reads the values of flags. An error says what to give instead.

use std::{net::SocketAddr, time::Duration};

use crate::{
    object::{Cluster, PlanName, is_dns_label},
    plan::{
        rollout::{DURATION_RULE, parse_duration},
        spec::{CLUSTER_NAME_RULE, Retire, is_cluster_name, is_plan_name},
    },
};

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).filter(|duration| !duration.is_zero()).ok_or(DURATION_RULE)
}

/// `:8080` means every interface, as it does to programs written in Go.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text =
        if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.replacen("localhost:", "127.0.0.1:", 1) };
    text.parse().map_err(|_| "give an IP address and a port, such as 127.0.0.1:8080")
}

pub fn url_prefix(text: &str) -> Result<String, &'static str> {
    let is_one = text.parse::<http::Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    is_one.then(|| text.into()).ok_or("give at least a scheme and a host, such as https://prometheus.example.com")
}

pub fn retire(text: &str) -> Result<Retire, &'static str> {
    serde_json::from_value(text.into()).map_err(|_| "give Keep, ScaleToZero or Delete")
}

pub fn plan_name(text: &str) -> Result<PlanName, &'static str> {
    is_plan_name(text)
        .then(|| text.into())
        .ok_or("a plan's name is at most 63 lower-case letters, digits, dashes and dots")
}

pub fn cluster_name(text: &str) -> Result<Cluster, &'static str> {
    is_cluster_name(text).then(|| text.into()).ok_or(CLUSTER_NAME_RULE)
}

#[cfg(feature = "sandbox")]
pub fn old_version(text: &str) -> Result<(Cluster, String), &'static str> {
    let (cluster, version) = text.split_once('=').ok_or("give a member and a version, such as blue=1.21")?;
    Ok((cluster_name(cluster)?, version.into()))
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text)
        .then(|| text.into())
        .ok_or("a namespace's name is at most 63 lower-case letters, digits and dashes")
}
