//! Everything that differs by kind. Start at the table in `table.rs`.

mod backends;
mod by_products;
pub mod calls;
pub mod classes;
mod defaults;
mod dropped;
mod evidence;
mod expression;
mod fields;
mod forms;
mod health;
pub mod helm;
mod immutable;
mod karmada;
pub mod neighbour;
pub mod platform;
pub mod pods;
mod quantity;
mod references;
mod rule;
mod scale;
pub mod scheduling;
pub mod schema;
mod status;
mod stop;
mod table;
pub mod tools;
pub mod volumes;
pub mod weights;

pub use self::{
    backends::{CALLERS, backends, selects},
    by_products::{has_run, is_generated, is_report},
    defaults::remove_defaults,
    dropped::{dropped_fields, has_all_of, unknown_fields},
    evidence::Evidence,
    fields::{carry_over, inherit_class, is_token},
    forms::{clean, merge, portable, prune, unallocated, unplaced, without_server_fields},
    health::Health,
    immutable::immutable_change,
    karmada::as_karmada_stores,
    quantity::{is_quantity, respell_quantities},
    references::{
        Reference, can_be_named_by_a_pod, deletes_volumes, mounts_volume, references, scale_target, takes_traffic,
    },
    rule::{KindRule, Rule},
    scale::Scale,
    stop::Stop,
    table::{Kind, Tier},
};
