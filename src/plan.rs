//! From files to claims: finding the plans in a commit, checking them, and rendering each into a [`Version`].

mod catalog;
mod chart;
mod ciphertext;
mod claims;
mod digest;
mod discover;
mod hook_jobs;
pub mod hooks;
mod inputs;
mod instructions;
mod inventory;
mod kustomize;
mod manifests;
mod patch;
mod problem;
pub mod procedure;
mod reader;
mod render;
pub mod rollout;
mod scratch;
mod secrets;
mod sops;
pub mod spec;
mod stowed;
mod summary;
#[cfg(test)]
mod tests;
mod types;
mod version;
mod volumes;
pub mod window;
pub mod yaml;

#[cfg(test)]
pub use self::render::render_values;
pub use self::{
    catalog::{Catalog, Invalid, Plan},
    claims::Scopes,
    discover::{Discovery, Finder, is_data_file},
    problem::Problem,
    reader::Reader,
    rollout::Rollout,
    version::{Claim, Exit, HelmRelease, Manifest, Origin, Pause, Policy, Suspension, Version, Want, Weight},
};
