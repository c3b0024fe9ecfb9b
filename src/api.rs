//! Talking with API servers. [`Api`] is all that the executor may do, so a simulation can stand in for [`Kube`].

mod address;
mod calls;
mod client;
mod config;
mod discovery;
mod error;
mod exec;
mod feed;
mod feeds;
mod files;
mod identity;
mod limiter;
mod listing;
mod proxy;
mod read;
mod resource;
mod rsync;
mod server;
mod traffic;
mod transport;

pub use self::{
    address::Address,
    calls::{Api, Deleted, Listing, Write},
    client::Kube,
    config::Access,
    error::{Cause, Error, Result},
    exec::CONTAINER as HELPER_CONTAINER,
    feed::Observation,
    feeds::Feeds,
    files::{CopyMethod, Files, Look, Meter, Owner, Skips},
    proxy::{Page, ServicePort},
    resource::{Resource, Silent},
    rsync::MOUNT_PATH,
    traffic::Traffic,
};
