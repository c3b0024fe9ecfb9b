//! Git has ways of storing a repository that libgit2 cannot read. Its errors name neither those nor the way out.

use anyhow::anyhow;
use git2::{ErrorClass, ErrorCode};

/// What libgit2's message contains, and what to say in its place.
const FORMATS: [(&str, &str); 5] = [
    (
        "extensions.refstorage",
        "its references are in a reftable, which Homeward cannot read; clone with `--ref-format=files`",
    ),
    ("extensions.partialclone", PARTIAL),
    (
        "object format",
        "it names its objects by SHA-256, which Homeward cannot read; keep the plans in a SHA-1 repository",
    ),
    (
        "extension: 'sdir'",
        "the checkout has a sparse index, which Homeward cannot read; run \
         `git sparse-checkout reapply --no-sparse-index`, or pass --ref HEAD",
    ),
    (
        "extension: 'link'",
        "the checkout has a split index, which Homeward cannot read; run `git update-index --no-split-index`, or pass \
         --ref HEAD",
    ),
];

const PARTIAL: &str = "the clone lacks some objects, as a blobless or treeless one does, and Homeward does not fetch \
                       them; clone without `--filter`, or give --repo the URL";

/// None if the error has some other cause.
pub fn explain(error: &git2::Error) -> Option<&'static str> {
    if (error.class(), error.code()) == (ErrorClass::Odb, ErrorCode::NotFound) {
        return Some(PARTIAL);
    }
    FORMATS.iter().find(|(sign, _)| error.message().contains(sign)).map(|(_, words)| *words)
}

pub fn in_plain_words(error: git2::Error) -> anyhow::Error {
    anyhow!("{}", explain(&error).unwrap_or(error.message()))
}
