//! Talking with API servers. [`Api`] is all that the executor may do, so a simulation can stand in for [`Kube`].

mod address;
mod calls;
mod client;
mod config;
mod discovery;
mod error;
mod feed;
mod feeds;
mod identity;
mod limiter;
mod read;
mod resource;
mod server;
mod traffic;

pub use self::{
    address::Address,
    calls::{Api, Listing, Write},
    client::Kube,
    config::Access,
    error::{Cause, Error, Result},
    feed::Observation,
    feeds::Feeds,
    resource::{Resource, Silent},
    traffic::Traffic,
};
