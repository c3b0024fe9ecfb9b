//! Runs another program, with an empty environment and within limits. What it reads and writes stays in pipes, since
//! that may be a decrypted secret.

use std::{
    ffi::OsString,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use crate::threads;

const DEADLINE: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const MAX_MESSAGE_BYTES: u64 = 1 << 20;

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
    run_with(name, arguments, folder, input, &[])
}

/// The same, with these variables in its environment.
pub fn run_with(
    name: &str,
    arguments: &[&str],
    folder: &Path,
    input: &[u8],
    variables: &[(&str, OsString)],
) -> Result<Vec<u8>, Failure> {
    let mut command = Command::new(find(name).ok_or(Failure::Missing)?);
    command.args(arguments).current_dir(folder).env_clear().env("HOME", folder).envs(variables.iter().cloned());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let started = Instant::now();
    let time_left = || DEADLINE.saturating_sub(started.elapsed());

    let stdin = child.stdin.take();
    let input = input.to_vec();
    threads::detach(thread::Builder::new(), move || drop(stdin.map(|mut stdin| stdin.write_all(&input))))?;
    let stdout = read_in_the_background(child.stdout.take(), MAX_OUTPUT_BYTES + 1)?;
    let stderr = read_in_the_background(child.stderr.take(), MAX_MESSAGE_BYTES)?;

    let output = stdout.recv_timeout(time_left());
    let is_too_much = output.as_ref().is_ok_and(|output| output.len() as u64 > MAX_OUTPUT_BYTES);
    while child.try_wait()?.is_none() && !time_left().is_zero() && !is_too_much {
        thread::sleep(Duration::from_millis(1));
    }
    child.kill().ok();
    match (child.wait()?.code(), output) {
        _ if is_too_much => Err(Failure::Unfinished(format!("wrote more than {} MiB", MAX_OUTPUT_BYTES >> 20))),
        (Some(0), Ok(output)) => Ok(output),
        (Some(_), Ok(_)) => {
            let said = String::from_utf8_lossy(&stderr.recv_timeout(time_left()).unwrap_or_default()).into_owned();
            // Lines that start with # are kustomize's notes on fields that it would like renamed.
            let words = said.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
            Err(Failure::Refused(words.collect::<Vec<_>>().join(" ").chars().take(600).collect()))
        }
        _ => Err(Failure::Unfinished(format!("was killed, or did not finish within {} s", DEADLINE.as_secs()))),
    }
}

/// The answer comes once the pipe is closed, or `limit` bytes have been read.
fn read_in_the_background(pipe: Option<impl Read + Send + 'static>, limit: u64) -> io::Result<Receiver<Vec<u8>>> {
    let (sender, receiver) = mpsc::channel();
    threads::detach(thread::Builder::new(), move || {
        let mut bytes = Vec::new();
        if pipe.is_some_and(|pipe| pipe.take(limit).read_to_end(&mut bytes).is_ok()) {
            sender.send(bytes).ok();
        }
    })?;
    Ok(receiver)
}
