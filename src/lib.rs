//! Homeward moves Kubernetes workloads between clusters from plans kept in Git. Rollback is a `git revert`.
//!
//! The crate is a program: [`main`] is all that it exports. The modules below are in the order of the pipeline, and
//! each imports only those before it. `imports.rs` checks that, and that no files import each other in a circle.

#[cfg(test)]
mod testing;

// Threads for work that blocks.
mod threads;

// The vocabulary, and small helpers.
mod object;
mod program;
mod web;
mod words;

// What differs by kind.
mod kinds;

// What is wanted.
mod git;
mod plan;
mod work;

// What is stored on the hub.
mod state;

// What is known from Git and from the clusters.
mod head;
mod world;

// What to do. No IO.
mod dispatcher;
mod planner;

// A world to plan in when there is no cluster.
mod assume;

// Doing it.
mod api;

mod preflight;

mod executor;

// The loop that plans and does.
mod controller;
mod engine;

// A whole cluster, read at once.
mod estate;

// For people.
mod promote;
mod survey;

mod report;
#[cfg(feature = "sandbox")]
mod sandbox;

// What `run` serves over HTTP.
mod daemon;

// The commands.
mod cli;

// Tests of the whole crate.
#[cfg(test)]
mod imports;
#[cfg(test)]
mod simulator;
#[cfg(test)]
mod stored;

pub use cli::main;
