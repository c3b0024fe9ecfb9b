//! Helpers that unit tests share.

use std::{fs, path::Path};

/// As in the binary. The simulator is much faster with it.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Compares `actual` with a file in the repository. With `UPDATE_GOLDEN=1`, rewrites the file.
pub fn assert_golden(path: &str, actual: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, actual).unwrap();
    }
    let expected = fs::read_to_string(&file).unwrap_or_default();
    let diff = similar::TextDiff::from_lines(&expected[..], actual).unified_diff().to_string();
    assert!(expected == actual, "{path} is stale; run `UPDATE_GOLDEN=1 cargo test --lib`\n{diff}");
}
