//! Homeward moves Kubernetes workloads between clusters from plans kept in Git. Rollback is a `git revert`.
//!
//! The crate is a program: [`main`] is all that it exports. The groups of modules below are in the order of the
//! pipeline, and none imports from a later one.

// The vocabulary.
mod kinds;
mod object;
mod program;
mod threads;
mod web;
mod words;

// What is wanted.
mod git;
mod plan;
mod work;

// What is known.
mod head;
mod state;
mod world;

// What to do. No IO.
mod assume;
mod dispatcher;
mod planner;

// Doing it.
mod api;
mod controller;
mod engine;
mod executor;

// For people.
mod cli;
mod daemon;
mod promote;
mod report;
#[cfg(feature = "sandbox")]
mod sandbox;

#[cfg(test)]
mod simulator;
#[cfg(test)]
mod testing;

pub use cli::main;
