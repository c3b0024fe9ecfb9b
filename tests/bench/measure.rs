//! Times a process, and prints figures.

use std::{
    collections::BTreeMap,
    fs,
    io::{Read, Seek},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use serde_json::Value;

use crate::harness::text;

/// What a time is given as a multiple of.
pub type Peer = Option<(&'static str, Duration)>;

pub fn row(what: &str, time: Duration, peer: Peer) {
    let ratio = peer.map(|(name, peer)| format!("{:7.3} × {name}", time.div_duration_f64(peer)));
    println!("  {what:<50} {:8.3} s {}", time.as_secs_f64(), ratio.unwrap_or_default());
}

pub fn median(times: impl Iterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.collect();
    times.sort();
    times[times.len() / 2]
}

/// None once the process has ended.
pub fn peak_megabytes(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: f64 = status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

fn cpu(pid: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks =
        stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap());
    Duration::from_millis(ticks.sum::<u64>() * 10)
}

/// What each server of a sandbox has used so far. Other clusters have no such files.
pub fn servers_cpu(kubeconfig: &Path) -> BTreeMap<String, Duration> {
    let files = fs::read_dir(kubeconfig.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
    let used = |file: PathBuf| {
        let name = file.file_name()?.to_str()?.strip_suffix(".pid")?.to_owned();
        Some((name, cpu(fs::read_to_string(file).ok()?.parse().ok()?)))
    };
    files.filter_map(used).collect()
}

pub struct Run {
    pub time: Duration,
    cpu: Duration,
    pub megabytes: f64,
    log: String,
    pub servers: BTreeMap<String, Duration>,
}

impl Run {
    pub fn of(command: &mut Command, code: i32) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        let began = Instant::now();
        let mut child = command.stdout(Stdio::null()).stderr(file.try_clone().unwrap()).spawn().unwrap();
        let pid = child.id();
        let sampler = std::thread::spawn(move || {
            let samples = std::iter::from_fn(|| peak_megabytes(pid));
            samples.inspect(|_| std::thread::sleep(Duration::from_millis(10))).fold(0.0, f64::max)
        });
        // It is not reaped yet, so that its times can still be read.
        waitid(WaitId::Pid(Pid::from_child(&child)), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        let time = began.elapsed();
        let cpu = cpu(pid);
        let megabytes = sampler.join().unwrap();
        let mut log = String::new();
        file.rewind().and_then(|()| file.read_to_string(&mut log)).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(code), "{log}");
        Self { time, cpu, megabytes, log, servers: BTreeMap::new() }
    }

    /// The lines of its JSON log that have this message.
    pub fn events(&self, message: &str) -> impl Iterator<Item = Value> {
        let lines = self.log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(move |event| event["message"] == message)
    }

    pub fn show(&self, what: &str, peer: Peer) {
        row(what, self.time, peer);
        println!("      Homeward's own CPU {:.1} s, peak {:.0} MB", self.cpu.as_secs_f64(), self.megabytes);
        let servers = self.servers.iter().map(|(name, cpu)| format!("{name} {:.1} s", cpu.as_secs_f64()));
        if !self.servers.is_empty() {
            println!("      the servers' CPU: {}", servers.collect::<Vec<_>>().join(", "));
        }
        let mut requests: BTreeMap<&str, BTreeMap<String, u64>> = BTreeMap::new();
        for event in self.events("requests") {
            let place = if text(&event["place"]).contains("hub") { "hub" } else { "members" };
            let count = requests.entry(place).or_default().entry(text(&event["verb"]).into()).or_default();
            *count += event["count"].as_u64().unwrap();
        }
        for (place, verbs) in requests {
            let verbs: Vec<String> = verbs.iter().map(|(verb, count)| format!("{count} {verb}")).collect();
            println!("      {place}: {}", verbs.join(", "));
        }
    }
}
