//! A kind as one server serves it, and the URL paths of its objects.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::Error;
use crate::object::GroupKind;

#[derive(Clone, Debug)]
pub struct Resource {
    pub api_version: String,
    /// The other versions in which the server has it. They are known only from a list of all kinds.
    pub also_in: Vec<String>,
    pub kind: GroupKind,
    pub plural: String,
    /// The singular and the short names.
    pub aliases: Vec<String>,
    pub namespaced: bool,
    /// False for what a server only computes, such as metrics.
    pub stored: bool,
    /// Its status is a subresource, which is written apart from the rest.
    pub status_apart: bool,
    /// It has a scale subresource.
    pub scales: bool,
    /// The API version of its eviction subresource, which only pods have. It is a beta up to Kubernetes 1.21.
    pub evicted_in: Option<String>,
}

/// An API version that a server names, but whose kinds it did not give.
#[derive(Clone, Debug)]
pub struct Silent {
    pub api_version: String,
    pub error: Error,
}

pub(super) fn escape(text: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

pub(super) fn root(api_version: &str) -> String {
    if api_version.contains('/') { format!("/apis/{api_version}") } else { format!("/api/{api_version}") }
}

impl Resource {
    pub fn versions(&self) -> Vec<String> {
        [&self.api_version].into_iter().chain(&self.also_in).cloned().collect()
    }

    pub(super) fn collection(&self, namespace: &str) -> String {
        match namespace {
            "" => format!("{}/{}", root(&self.api_version), self.plural),
            _ => format!("{}/namespaces/{}/{}", root(&self.api_version), escape(namespace), self.plural),
        }
    }
}
