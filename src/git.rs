//! Reading commits and working trees. This is the only module that knows git2.

mod access;
mod checkout;
mod files;
mod remote;
mod revision;
#[cfg(feature = "sandbox")]
mod scratch;
mod signature;
mod unreadable_clones;

#[cfg(feature = "sandbox")]
pub use self::scratch::Scratch;
pub use self::{
    access::{Access, Url},
    checkout::{Checkout, Location},
    files::{File, Files, Listing, Unreadable, is_under, normalise, parent},
    revision::{Commit, MERGE, Revision, short},
};
