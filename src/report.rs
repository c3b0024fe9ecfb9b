//! What people and scripts read: the diff, and the status of plans.

mod change;
mod danger;
pub mod diff;
mod find_dangers;
mod fold;
mod live;
mod markdown;
pub mod mask;
mod offline;
mod order;
pub mod page;
pub mod status;
mod style;
pub mod survey;
#[cfg(test)]
mod tests;
mod text;
mod verdict;

#[cfg(any(test, feature = "sandbox"))]
pub use self::change::unified;
#[cfg(feature = "sandbox")]
pub use self::style::{BOLD, DIM, GREEN, table};
pub use self::{
    fold::fold,
    live::review,
    offline::preview,
    style::{RED, YELLOW, paint, plain},
};
