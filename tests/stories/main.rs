//! End-to-end stories: the built binary against real etcd, API servers and Git.
//!
//! They share one sandbox, each in namespaces of its own. `HOMEWARD_TEST_KUBECONFIG` names other clusters to use:
//! its current context is the hub, which may be Karmada, and `blue`, `green` and `red` are the members.
//! `HOMEWARD_TEST_OLD`, such as `blue=1.21`, gives a member of the sandbox an old Kubernetes.
//! `HOMEWARD_TEST_BINARY` names another build of Homeward to tell them with.

mod harness;

mod backlog;
mod chaos;
mod checks;
mod ci;
mod clusters;
mod credentials;
mod daemon;
mod damage;
mod database;
mod dependencies;
mod dependents;
mod deploy;
mod dispatch;
mod drain;
mod estate;
mod failure;
mod faults;
mod fields;
mod findings;
mod gateway;
mod git;
mod health;
mod helm;
mod holds;
mod hooks;
mod identity;
mod intent;
mod kinds;
mod managers;
mod migrate;
mod observe;
mod offline;
mod old_sources;
mod operators;
mod owned;
mod pace;
mod policies;
mod promote;
mod random;
mod reasons;
mod remote;
mod review;
mod rollback;
mod sandbox;
mod secrets;
mod seeing;
mod selecting;
mod sops;
mod suspension;
mod threads;
mod traffic;
mod twice;
mod upgrade;
mod versions;
mod volumes;
mod waves;
