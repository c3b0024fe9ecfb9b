//! The folder in which kustomize or helm finds a commit's files, and nothing else.

use std::{collections::BTreeMap, fs, os::unix::fs::DirBuilderExt, path::PathBuf};

use anyhow::{Context, Result};

use super::{problem::Problem, yaml::Document};
use crate::git::{self, File, Files};

/// On Linux this is in memory.
const MEMORY: &str = "/dev/shm";

/// The content of files, by the path at which the program will look for each.
#[derive(Clone, Default)]
pub struct Contents {
    pub files: BTreeMap<String, Vec<u8>>,
    /// Some of them have been decrypted, so none may reach the disk, and no message may quote one.
    pub is_secret: bool,
}

pub enum Unbuilt {
    /// The files are wrong.
    Refused(Vec<Problem>),
    /// A program or a key is missing, or the program did not finish. So nothing is known about the files.
    NotRun(Problem),
}

pub type Built = Result<Vec<Document>, Unbuilt>;

impl Contents {
    /// The outer error is a failure of the repository.
    pub fn read<'a>(
        wanted: impl IntoIterator<Item = (&'a String, &'a File)>,
        files: &Files<'_>,
    ) -> Result<Result<Self, Unbuilt>> {
        let mut contents = Self::default();
        for (path, file) in wanted {
            match files.read(file)? {
                Ok(bytes) => contents.files.insert(path.clone(), bytes),
                Err(why) => {
                    return Ok(Err(Unbuilt::Refused(vec![Problem::in_file(&file.path, format!("this {why}"))])));
                }
            };
        }
        Ok(Ok(contents))
    }
}

/// It is deleted when this is dropped.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new(contents: &Contents) -> Result<Self> {
        let folder = if contents.is_secret {
            tempfile::tempdir_in(MEMORY)
                .with_context(|| format!("decrypted files are kept in {MEMORY}; mount a tmpfs there"))?
        } else {
            tempfile::tempdir().context("kustomize and helm need a scratch folder; set TMPDIR to a writable one")?
        };
        let scratch = Self(folder);
        // Other users may enter the folder itself, so the files go into one that only this user can.
        fs::DirBuilder::new().mode(0o700).create(scratch.root())?;
        for (path, bytes) in &contents.files {
            fs::write(scratch.make_room(path)?, bytes)?;
        }
        Ok(scratch)
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().join("commit")
    }

    /// The place of `path`, with its folder made.
    pub fn make_room(&self, path: &str) -> Result<PathBuf> {
        fs::create_dir_all(self.root().join(git::parent(path)))?;
        Ok(self.root().join(path))
    }

    /// A program's message, with its paths as they are in the repository.
    pub fn as_in_the_repository(&self, message: &str) -> String {
        message.replace(&format!("{}/", self.root().display()), "")
    }
}
