//! The planner by example: a world goes in, and steps come out. Read `stages` first, and then `gates`.
//!
//! There is no cluster here. [`harness::Example`] carries the steps out in memory, and a workload's pods start or stop
//! only when the example says so. To watch one, run `cargo test --lib planner::examples::stages`.

mod gates;
mod handover;
mod harness;
mod manifests;
mod stages;
mod undone;
