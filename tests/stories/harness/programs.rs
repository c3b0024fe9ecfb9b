//! Other people's programs, which a story runs as a person would.

use std::{env, fs, os::unix::fs::symlink, process::Command};

use super::{Ran, Story};

impl Story {
    /// Runs a command line in the repository, with the story's clusters.
    pub fn program(&self, line: &str) -> Ran {
        let line = line.replace("NS", &self.ns);
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.repo.folder).env("KUBECONFIG", &self.clusters.kubeconfig);
        Ran::of(command.env("HOME", self.scratch.path()))
    }

    /// The page as a browser has it once it has loaded.
    pub fn browse(&self, url: &str) -> Ran {
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --dump-dom";
        let mut browser = Command::new("chromium");
        browser.args(flags.split(' ')).args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        Ran::of(browser.arg(format!("--user-data-dir={}/browser", self.scratch.path().display())).arg(url)).exits(0)
    }

    /// From now on Homeward finds only these programs. Each is a name that it asks for, and the one on our own PATH.
    pub fn has_only(&mut self, programs: &[(&str, &str)]) {
        let folder = self.scratch.path().join(format!("bin-{}", fastrand::u32(..)));
        fs::create_dir(&folder).unwrap();
        let path = env::var_os("PATH").unwrap();
        for (name, real) in programs {
            let found = env::split_paths(&path).map(|folder| folder.join(real)).find(|file| file.exists());
            symlink(found.unwrap_or_else(|| panic!("{real} is not on PATH")), folder.join(name)).unwrap();
        }
        self.variables.insert("PATH", folder.display().to_string());
    }
}
