//! A child process that cannot outlive us.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, bail};

pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Runs in `folder`, where it leaves `<name>.log` and `<name>.pid`.
    pub fn spawn<'a>(name: &str, program: &Path, flags: impl Iterator<Item = &'a str>, folder: &Path) -> Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let output = File::create(&log)?;
        let mut command = Command::new(program);
        command.args(flags).current_dir(folder).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        // The user's proxy and ETCD_ settings are not meant for these. Nor is Ctrl-C, which is ours to handle.
        command.env_clear().process_group(0);
        die_with_this_thread(&mut command);
        let child = command.spawn().with_context(|| format!("starting {}", program.display()))?;
        let process = Self { name: name.into(), child, log };
        fs::write(folder.join(format!("{name}.pid")), process.child.id().to_string())?;
        Ok(process)
    }

    /// Fails, with the end of its log, if it has exited.
    pub fn check(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        bail!("{} ended ({status}). Its last words:\n{}", self.name, lines[lines.len().saturating_sub(5)..].join("\n"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Has the kernel kill the child when the calling thread ends, which covers `kill -9` and a crash.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "there is no safe way to run code between fork and exec")]
fn die_with_this_thread(command: &mut Command) {
    use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
    let parent = getpid();
    let arm = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // The parent may have died before that took effect.
        if getppid() == Some(parent) { Ok(()) } else { Err(std::io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: `arm` makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(arm) };
}

#[cfg(not(target_os = "linux"))]
fn die_with_this_thread(_: &mut Command) {}
