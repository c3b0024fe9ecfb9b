//! Runs another program, with an empty environment and within limits.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

const DEADLINE: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 64 << 20;

#[derive(Debug)]
pub enum Failure {
    /// It is not on PATH.
    Missing,
    /// It says nothing about the input. The text completes a sentence that starts with the program's name.
    Unfinished(String),
    /// It exited with an error, and said this.
    Refused(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Unfinished(format!("could not be run: {error}"))
    }
}

pub fn find(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let found = std::env::split_paths(&path).map(|folder| folder.join(name)).find(|program| program.is_file())?;
    std::path::absolute(found).ok()
}

/// Returns its standard output. This blocks.
pub fn run(name: &str, arguments: &[&str], folder: &Path, input: &[u8]) -> Result<Vec<u8>, Failure> {
    let mut command = Command::new(find(name).ok_or(Failure::Missing)?);
    // Files and not pipes, so that nothing has to be read while it runs.
    let [mut stdin, stdout, stderr] = [tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?];
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.args(arguments).current_dir(folder).env_clear().env("HOME", folder);
    let mut child = command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
    let started = Instant::now();
    let too_much = || stdout.metadata().is_ok_and(|output| output.len() > MAX_OUTPUT_BYTES);
    while child.try_wait()?.is_none() && started.elapsed() < DEADLINE && !too_much() {
        std::thread::sleep(Duration::from_millis(5));
    }
    child.kill().ok();
    match child.wait()?.code() {
        _ if too_much() => Err(Failure::Unfinished(format!("wrote more than {} MiB", MAX_OUTPUT_BYTES >> 20))),
        Some(0) => Ok(contents(stdout, MAX_OUTPUT_BYTES)?),
        Some(_) => {
            let said = String::from_utf8_lossy(&contents(stderr, 1 << 16)?).into_owned();
            // Lines that start with # are kustomize's notes on fields that it would like renamed.
            let words = said.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
            Err(Failure::Refused(words.collect::<Vec<_>>().join(" ").chars().take(600).collect()))
        }
        None => Err(Failure::Unfinished(format!("was killed, or did not finish within {} s", DEADLINE.as_secs()))),
    }
}

fn contents(mut file: File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
