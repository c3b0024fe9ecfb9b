//! End-to-end stories: the built binary against real etcd, API servers and Git.
//!
//! They share one sandbox, each in namespaces of its own. `HOMEWARD_TEST_KUBECONFIG` names other clusters to use:
//! its current context is the hub, which may be Karmada, and `blue` and `green` are the members.

mod harness;

mod dependencies;
mod dispatch;
mod faults;
mod git;
mod holds;
mod identity;
mod kinds;
mod migrate;
mod offline;
mod policies;
mod promote;
mod sandbox;
mod secrets;
mod suspension;
