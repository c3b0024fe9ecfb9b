//! The builds of Homeward that a story can run.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use super::Ran;

/// The commit of the release that every later build must be able to take over from.
const RELEASE: &str = "5416bb1";
const RELEASE_NAME: &str = "homeward-release";

/// Stories run their commands in other folders, so a relative path would not do.
fn named_by(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(|path| std::path::absolute(path).unwrap())
}

/// This build, unless `HOMEWARD_TEST_BINARY` names another.
pub fn under_test() -> PathBuf {
    named_by("HOMEWARD_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_homeward").into())
}

/// The release. It is built from Git's history once, unless `HOMEWARD_TEST_RELEASE` names a ready binary.
pub fn release() -> PathBuf {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    BINARY.get_or_init(|| named_by("HOMEWARD_TEST_RELEASE").unwrap_or_else(build_the_release)).clone()
}

fn build_the_release() -> PathBuf {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let kept = scratch.join(format!("homeward-{RELEASE}"));
    let source = scratch.join(format!("source-{RELEASE}"));
    if kept.exists() {
        return kept;
    }
    unpack_the_release(&source);

    // Our own target directory has the dependencies built already.
    let target = scratch.parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--bin", RELEASE_NAME, "--target-dir"]).arg(target).current_dir(&source);
    // Cargo sets these for a test. Some build scripts watch them, and would have their crates built again.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    Ran::of(&mut cargo).exits(0);
    fs::rename(target.join("debug").join(RELEASE_NAME), &kept).unwrap();
    kept
}

/// The package and its binary get another name, or building them would overwrite ours.
fn unpack_the_release(source: &Path) {
    fs::create_dir_all(source).unwrap();
    let archive = source.join("source.tar");
    let mut git = Command::new("git");
    git.current_dir(env!("CARGO_MANIFEST_DIR")).args(["archive", "--output"]).arg(&archive).arg(RELEASE);
    Ran::of(&mut git).exits(0);
    Ran::of(Command::new("tar").arg("-xf").arg(&archive).current_dir(source)).exits(0);

    let renamed = |file: &str| {
        let content = fs::read_to_string(source.join(file)).unwrap();
        content.replace("name = \"homeward\"", &format!("name = \"{RELEASE_NAME}\""))
    };
    let manifest = renamed("Cargo.toml").replace("[lib]", "[lib]\nname = \"homeward\"") + "\n[workspace]\n";
    fs::write(source.join("Cargo.toml"), manifest).unwrap();
    fs::write(source.join("Cargo.lock"), renamed("Cargo.lock")).unwrap();
}
