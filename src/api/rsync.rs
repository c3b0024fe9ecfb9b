//! rsync in two helper pods, joined through their API servers, so that the clusters need no network between them.
//!
//! ```text
//! rsync ◄─► dd ◄─► exec ◄─► Homeward ◄─► exec ◄─► rsync --server
//! └─ the sending pod ─┘                         the receiving pod
//! ```

use std::time::Duration;

use futures::future::{Either, select};
use tokio::time::timeout;

use super::{
    error::{Cause, Error, Result},
    exec::{Lines, Output, Script},
    files::{CopyMethod, Meter, Skips},
};
use crate::words::one_line;

/// Where a helper pod mounts its claim.
pub const MOUNT_PATH: &str = "/volume";

/// rsync's exit codes for files that it could not copy, and for files that vanished.
pub const SOME_FILES_FAILED: i32 = 23;
pub const SOME_FILES_VANISHED: i32 = 24;

/// Once one side has failed, the other gets this long to say why.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// The remote shell that rsync starts, in place of ssh. It prints the server's command, and joins rsync to the script's
/// own input (3) and output (4). It then ends, or rsync would wait for it for ever. busybox's `cat` hangs here.
const RELAY: &str = r#"shift; echo "$*" >&4; exec 5<&0 2>/dev/null; dd bs=256k <&3 4>&- & dd bs=256k <&5 >&4 &"#;

/// Times are compared to the nanosecond, since a file may change again within the second of the first copy. An SELinux
/// label and `lost+found` belong to the volume that they are on.
const OPTIONS: &str = "--archive --hard-links --acls --xattrs --sparse --numeric-ids --delete --modify-window=-1 \
    --exclude=/lost+found --filter='-x security.selinux' --filter='-x system.*' --compress --compress-level=1 \
    --info=progress2 --no-human-readable --outbuf=N --blocking-io";

pub fn client_script(method: CopyMethod) -> String {
    let skipping = match method.skips {
        Skips::SameSizeAndTime => "",
        Skips::SameContent => "--checksum",
        Skips::Nothing => "--ignore-times",
    };
    // Either keeps what has arrived of a file, so that a broken copy resumes.
    let writing = if method.in_place { "--inplace" } else { "--partial" };
    format!(
        "exec 3<&0 4>&1; relay='{RELAY}'; \
         LC_ALL=C rsync {OPTIONS} {skipping} {writing} --rsh \"sh -c '$relay' sh\" {MOUNT_PATH}/ peer:{MOUNT_PATH}/ >&2"
    )
}

/// The script for the other pod, from the command that the client asks for. What has been copied is flushed to disk,
/// since the application has been told so of its writes.
pub async fn server_script(client: &Script, meter: &Meter) -> Result<(String, Vec<u8>)> {
    let mut printed = Vec::new();
    let mut report = Report::default();
    while !printed.contains(&b'\n') && printed.len() < 4096 {
        match client.read().await? {
            Output::Stdout(data) => printed.extend(data),
            Output::Stderr(data) => report.feed(&data, meter),
            Output::Exit(code) => return Err(Report { code, ..report }.error()),
        }
    }
    let rest = printed.split_off(printed.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    let command = String::from_utf8_lossy(&printed);
    // It comes from another cluster, and goes to a shell.
    let is_plain = command.trim().chars().all(|c| c.is_ascii_alphanumeric() || " -=./@_".contains(c));
    let options = command.trim().strip_prefix("rsync --server ").filter(|_| is_plain);
    let Some(options) = options.and_then(|options| options.strip_suffix(&format!(" . {MOUNT_PATH}/"))) else {
        return Err(Error::new(Cause::Refused, "the image's rsync does not behave as rsync 3 does; use another image"));
    };
    let flush = format!("sync -f {MOUNT_PATH} 2>/dev/null || sync || exit");
    Ok((format!("LC_ALL=C rsync --server {options} . {MOUNT_PATH}/; code=$?; {flush}; exit $code"), rest))
}

/// Passes each side's output to the other until both have ended. Neither's result alone says that the copy is whole.
pub async fn join(client: &Script, server: &Script, method: CopyMethod, meter: &Meter) -> Result<()> {
    let sending = Box::pin(forward(client, server, meter));
    let receiving = Box::pin(forward(server, client, meter));
    let (Either::Left((first, other)) | Either::Right((first, other))) = select(sending, receiving).await;
    let first = first?;
    let second = if first.has_run_to_its_end() {
        other.await?
    } else {
        timeout(LAST_WORDS, other).await.ok().and_then(Result::ok).unwrap_or_default()
    };
    first.with(second).verdict(method)
}

async fn forward(from: &Script, to: &Script, meter: &Meter) -> Result<Report> {
    let mut report = Report::default();
    loop {
        match from.read().await? {
            // If the other side has ended, its own result says why.
            Output::Stdout(data) => drop(to.write(&data).await),
            Output::Stderr(data) => report.feed(&data, meter),
            Output::Exit(code) => return Ok(Report { code, ..report }),
        }
    }
}

/// What rsync has said.
#[derive(Default)]
struct Report {
    code: i32,
    lines: Lines,
    /// The first complaint that always counts.
    complaint: Option<String>,
    /// The first that a file in use explains.
    changed_file: Option<String>,
    /// Only root may change the top folder of a new volume, or one that a kubelet has made. Those stay as they are. A
    /// helper pod that is not root owns all else, and the comparison would show a file's time.
    has_left_a_folder: bool,
}

impl Report {
    fn feed(&mut self, data: &[u8], meter: &Meter) {
        let mut lines = std::mem::take(&mut self.lines);
        lines.feed(data, |line| self.take_line(line, meter));
        self.lines = lines;
    }

    fn take_line(&mut self, line: &str, meter: &Meter) {
        let Some(first_word) = line.split_whitespace().next() else { return };
        let says = |parts: &[&str]| parts.iter().any(|part| line.contains(part));
        if let Ok(bytes) = first_word.replace(',', "").parse() {
            meter.set_bytes(bytes);
        } else if line.contains("Operation not permitted")
            && says(&[&format!("\"{MOUNT_PATH}/.\""), "failed to set times", "failed to set permissions"])
        {
            self.has_left_a_folder = true;
        } else if says(&["has vanished", "read errors mapping", "failed verification", "No such file or directory"]) {
            self.changed_file.get_or_insert_with(|| one_line(line));
        } else if !says(&["rsync error: some files", "rsync warning: some files", "IO error encountered"]) {
            self.complaint.get_or_insert_with(|| one_line(line));
        }
    }

    fn has_run_to_its_end(&self) -> bool {
        matches!(self.code, 0 | SOME_FILES_FAILED | SOME_FILES_VANISHED)
    }

    fn with(self, other: Self) -> Self {
        let is_graver = !other.has_run_to_its_end() && self.has_run_to_its_end();
        Self {
            code: if is_graver || self.code == 0 { other.code } else { self.code },
            complaint: self.complaint.or(other.complaint),
            changed_file: self.changed_file.or(other.changed_file),
            has_left_a_folder: self.has_left_a_folder || other.has_left_a_folder,
            ..self
        }
    }

    fn verdict(self, method: CopyMethod) -> Result<()> {
        let is_explained = match self.changed_file {
            Some(_) => method.while_in_use,
            None => self.has_left_a_folder,
        };
        let is_whole = self.code == 0 || (self.has_run_to_its_end() && self.complaint.is_none() && is_explained);
        if is_whole { Ok(()) } else { Err(self.error()) }
    }

    fn error(self) -> Error {
        let said = self.complaint.or(self.changed_file).unwrap_or_else(|| format!("rsync ended with {}", self.code));
        if said.contains("No space left") || said.contains("quota exceeded") {
            return Error::new(Cause::Refused, format!("the receiving claim is full ({said}); make it larger"));
        }
        match self.code {
            1 | 2 | 4 => Error::new(Cause::Refused, format!("{said}; use an image with rsync 3.1.3 or later")),
            SOME_FILES_FAILED => Error::new(Cause::Refused, format!("{said}; mend that file, or exclude the claim")),
            _ => Error::new(Cause::Unreachable, said),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAST: CopyMethod = CopyMethod { skips: Skips::SameContent, in_place: true, while_in_use: false };
    const FIRST: CopyMethod = CopyMethod { while_in_use: true, ..LAST };

    fn verdict(said: &str, server_code: i32, method: CopyMethod) -> Result<()> {
        let mut client = Report::default();
        client.feed(said.as_bytes(), &Meter::default());
        client.with(Report { code: server_code, ..Report::default() }).verdict(method)
    }

    #[test]
    fn a_failure_that_only_the_server_reports_fails_the_copy() {
        assert_eq!(verdict("", 0, LAST), Ok(()));
        assert_eq!(verdict("", 23, LAST).unwrap_err().cause, Cause::Refused);
        assert_eq!(verdict("", 137, LAST).unwrap_err().cause, Cause::Unreachable);
    }

    #[test]
    fn a_folder_of_roots_may_keep_its_times_but_no_owner_may_be_lost() {
        let times = "rsync: [generator] failed to set times on \"/volume/.\": Operation not permitted (1)\n";
        let owner = "rsync: [receiver] chown \"/volume/base\" failed: Operation not permitted (1)\n";
        assert_eq!(verdict(times, 23, LAST), Ok(()));
        assert!(verdict(&[times, owner].concat(), 23, LAST).is_err());
    }

    #[test]
    fn a_file_may_vanish_only_while_the_writers_run() {
        let said = "file has vanished: \"/volume/pg_wal/0001\"\n";
        assert_eq!(verdict(said, 24, FIRST), Ok(()));
        assert!(verdict(said, 24, LAST).is_err());
    }

    #[test]
    fn progress_is_read_across_messages() {
        let meter = Meter::default();
        let mut report = Report::default();
        report.feed(b"\r          32768   0%    0.00kB/s    0:00:00  \r       5000", &meter);
        report.feed(b"0000  99%  220.61MB/s    0:00:00 (xfr#1, to-chk=6/8)\r", &meter);
        assert_eq!(meter.bytes(), 50_000_000);
        assert_eq!(report.complaint, None);
    }
}
