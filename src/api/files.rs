//! What a helper pod can tell of the files in its volume, and how it is asked to copy them.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering},
};

use crate::object::Digest;

/// A volume with more kinds of owner than this needs root anyway.
const MOST_OWNERS: usize = 64;

/// A summary, whose size does not grow with the volume.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// How many entries there are, besides the top folder and `lost+found`.
    pub count: u64,
    /// The sum of their sizes. A sparse file counts in full.
    pub bytes: u64,
    pub owners: BTreeSet<Owner>,
    /// The user who owns the top folder.
    pub top_owner: u32,
    /// The helper pod was not let into some folder.
    pub is_partial: bool,
    pub is_writable: bool,
    /// What the files take on disk, and the size of the file system. Only [`Look::WithSizes`] finds these.
    pub used: Option<u64>,
    pub room: Option<u64>,
    sum: u128,
}

/// The owner of some entry, and who else may read that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
    pub group_may_read: bool,
    pub all_may_read: bool,
    /// It is a folder of root's that others may write to, as a kubelet makes for a `subPath`. It does not matter who
    /// owns its copy.
    pub is_a_shared_folder: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    FilesOnly,
    WithSizes,
    /// After a copy that was broken off has had a moment to end.
    OnceQuiet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyMethod {
    pub skips: Skips,
    /// Write only the changed parts into each file, and not a new file beside it.
    pub in_place: bool,
    /// The files are in use, so some may vanish or shrink on the way.
    pub while_in_use: bool,
}

/// Which files count as copied already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skips {
    SameSizeAndTime,
    SameContent,
    Nothing,
}

/// How far a copy is. The copy writes it, and the controller reads it.
#[derive(Debug, Default)]
pub struct Meter {
    bytes: AtomicU64,
    total: AtomicU64,
}

impl Files {
    /// `entry` is what has to be the same on both sides, such as its name and size. The order does not matter.
    pub fn add(&mut self, entry: &str, bytes: u64, owner: Owner) {
        self.count += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        self.sum = self.sum.wrapping_add(Digest::of_bytes(entry.as_bytes()).as_number());
        if self.owners.len() < MOST_OWNERS {
            self.owners.insert(owner);
        }
    }

    /// For each further name of a file.
    pub fn add_hard_link(&mut self) {
        self.sum = self.sum.wrapping_add(1);
    }

    pub fn fingerprint(&self) -> Digest {
        Digest::of_bytes(&self.sum.to_be_bytes())
    }
}

impl Meter {
    pub fn set_bytes(&self, bytes: u64) {
        self.bytes.store(bytes, Ordering::Relaxed);
    }

    pub fn set_total(&self, total: u64) {
        self.total.store(total, Ordering::Relaxed);
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    pub fn total(&self) -> Option<u64> {
        Some(self.total.load(Ordering::Relaxed)).filter(|total| *total > 0)
    }
}
