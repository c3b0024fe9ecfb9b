//! End-to-end stories: the built binary against real etcd, API servers and Git.
//!
//! They share one sandbox, each in namespaces of its own. `HOMEWARD_TEST_KUBECONFIG` names other clusters to use:
//! its current context is the hub, which may be Karmada, and `blue`, `green` and `red` are the members.

mod harness;

mod chaos;
mod ci;
mod credentials;
mod daemon;
mod dependencies;
mod deploy;
mod dispatch;
mod drain;
mod failure;
mod faults;
mod git;
mod holds;
mod identity;
mod kinds;
mod migrate;
mod offline;
mod pace;
mod policies;
mod promote;
mod remote;
mod review;
mod sandbox;
mod secrets;
mod suspension;
