//! A program that a story has started, and that ends with it.

use std::{fs, path::PathBuf, process::Child};

use rustix::process::{Pid, Signal, kill_process};

use super::{Ran, call, code_of, eventually};

pub struct Running {
    pub child: Child,
    pub(super) log: PathBuf,
}

impl Running {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, part: &str) {
        eventually(&format!("the log says {part:?}"), || self.log().contains(part));
    }

    /// The daemon's host and port.
    pub fn address(&self) -> String {
        self.await_log(", at http://");
        self.log().split(", at http://").nth(1).unwrap().split(['\n', '"']).next().unwrap().into()
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        call(&self.address(), &format!("GET {path}"), "", b"")
    }

    /// `name` has the labels too, as they are printed.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.get("/metrics").1.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn stop(self) -> Ran {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn wait(mut self) -> Ran {
        let code = code_of(self.child.wait().unwrap());
        Ran { code, out: String::new(), err: self.log() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
