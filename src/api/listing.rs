//! Lists a volume's files in its helper pod. rsync does the listing too, since it prints the same in every image.

use super::{
    error::{Cause, Error, Result},
    exec::{Lines, Output, Script},
    files::{Files, Look, Owner},
    rsync::{MOUNT_PATH, SOME_FILES_FAILED, SOME_FILES_VANISHED},
};
use crate::words::one_line;

/// The shell's exit code for a command that is not there.
const NOT_FOUND: i32 = 127;

/// An exec can lose the end of its output and still report success, and a volume would then look emptier than it is.
const LAST_LINE: &str = "end";

pub fn script(look: Look) -> String {
    let first = match look {
        Look::FilesOnly => String::new(),
        Look::WithSizes => format!(
            "for tool in rsync dd du df sync; do \
               command -v $tool >/dev/null || {{ echo $tool >&2; exit {NOT_FOUND}; }}; \
             done; \
             set -- $(du -skx {MOUNT_PATH} 2>/dev/null); echo used $1; set -- $(df -Pk {MOUNT_PATH}); echo room $9;"
        ),
        Look::OnceQuiet => "for second in 1 2 3 4 5; do busy=; \
               for name in /proc/[0-9]*/comm; do read name <$name && [ $name = rsync ] && busy=yes; done 2>/dev/null; \
               [ $busy ] && sleep 1; \
             done;"
            .into(),
    };
    // A dry run into a folder that does not exist names every entry.
    format!(
        "{first} [ -w {MOUNT_PATH} ] && echo writable; \
         TZ=UTC0 LC_ALL=C rsync --archive --hard-links --dry-run --super --numeric-ids --no-human-readable \
         --exclude=/lost+found --out-format='entry %U %G %B %M %l %i %n//%L' {MOUNT_PATH}/ /nowhere/; \
         code=$?; echo {LAST_LINE}; exit $code"
    )
}

pub async fn read(script: &Script) -> Result<Files> {
    let mut listing = Listing::default();
    let mut stdout = Lines::default();
    let mut stderr = Lines::default();
    loop {
        match script.read().await? {
            Output::Stdout(data) => stdout.feed(&data, |line| listing.take_line(line)),
            Output::Stderr(data) => stderr.feed(&data, |line| listing.take_complaint(line)),
            Output::Exit(code) => return listing.ended_with(code),
        }
    }
}

/// What the script has printed so far.
#[derive(Default)]
struct Listing {
    files: Files,
    first_complaint: Option<String>,
    has_its_last_line: bool,
}

impl Listing {
    fn take_line(&mut self, line: &str) {
        let kibibytes = |number: &str| number.parse::<u64>().ok().map(|number| number.saturating_mul(1024));
        match line.split_once(' ').unwrap_or((line, "")) {
            ("writable", _) => self.files.is_writable = true,
            ("used", number) => self.files.used = kibibytes(number),
            ("room", number) => self.files.room = kibibytes(number),
            ("entry", entry) => take_entry(&mut self.files, entry),
            _ => {}
        }
        self.has_its_last_line = line == LAST_LINE;
    }

    fn take_complaint(&mut self, line: &str) {
        self.files.is_partial |= line.contains("Permission denied");
        self.first_complaint.get_or_insert_with(|| one_line(line));
    }

    fn ended_with(self, code: i32) -> Result<Files> {
        let complaint = self.first_complaint.unwrap_or_else(|| format!("rsync ended with {code}"));
        let failed = |why: &str| Err(Error::new(Cause::Unreachable, format!("its files cannot be listed: {why}")));
        match code {
            NOT_FOUND => Err(Error::new(
                Cause::Refused,
                format!("the image has no {complaint}; set volumeCopy.image to one that has sh and rsync"),
            )),
            _ if !self.has_its_last_line => failed("the list was cut short"),
            0 | SOME_FILES_VANISHED => Ok(self.files),
            SOME_FILES_FAILED if self.files.is_partial => Ok(self.files),
            _ => failed(&complaint),
        }
    }
}

/// A kubelet changes modes and groups for `fsGroup`, and a folder's size depends on the file system. So the fingerprint
/// has only each entry's type and name, a file's size and time, where a symbolic link points, and how many hard links
/// there are.
fn take_entry(files: &mut Files, entry: &str) {
    let fields: Vec<&str> = entry.splitn(7, ' ').collect();
    let [user, group, mode, time, size, change, name_and_link] = fields[..] else { return };
    let (name, _) = name_and_link.split_once("//").unwrap_or((name_and_link, ""));
    let kind = change.get(1..2).unwrap_or_default();
    let has_bit = |place: usize| mode.as_bytes().get(place).is_some_and(|bit| *bit != b'-');
    let owner = Owner {
        user: user.parse().unwrap_or_default(),
        group: group.parse().unwrap_or_default(),
        group_may_read: has_bit(3),
        all_may_read: has_bit(6),
        is_a_shared_folder: kind == "d" && user == "0" && (has_bit(4) || has_bit(7)),
    };
    let is_a_hard_link = change.starts_with('h');
    match kind {
        _ if name == "." => files.top_owner = owner.user,
        "f" => {
            let bytes = if is_a_hard_link { 0 } else { size.parse().unwrap_or_default() };
            files.add(&format!("f {time} {size} {name}"), bytes, owner);
        }
        "L" => files.add(&format!("L {}", name_and_link.split(" => ").next().unwrap_or_default()), 0, owner),
        _ => files.add(&format!("{kind} {name}"), 0, owner),
    }
    if is_a_hard_link && kind == "f" {
        files.add_hard_link();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOP: &str = "entry 0 0 rwxr-xr-x 2026/12/29-15:18:17 4096 cd+++++++++ .///";
    const FOLDER: &str = "entry 999 999 rwx------ 2026/12/29-15:18:17 4096 cd+++++++++ my data///";
    const FILE: &str = "entry 999 999 rw------- 2026/12/29-15:18:17 2 >f+++++++++ my data/a//";

    fn listed(lines: &[&str]) -> Files {
        let mut listing = Listing::default();
        lines.iter().chain([&LAST_LINE]).for_each(|line| listing.take_line(line));
        listing.ended_with(0).unwrap()
    }

    #[test]
    fn a_list_that_has_lost_its_end_is_not_an_empty_volume() {
        let mut listing = Listing::default();
        listing.take_line("writable");
        assert_eq!(listing.ended_with(0).unwrap_err().cause, Cause::Unreachable);
    }

    #[test]
    fn a_new_volume_is_empty() {
        let files = listed(&["used 16", "room 1000", "writable", "created directory /nowhere", TOP]);
        assert_eq!((files.count, files.used, files.room, files.is_writable), (0, Some(16384), Some(1_024_000), true));
    }

    #[test]
    fn the_fingerprint_follows_names_sizes_and_times_but_not_order_or_modes() {
        let fingerprint = listed(&[TOP, FOLDER, FILE]).fingerprint();
        assert_eq!(listed(&[&FILE.replace("rw-------", "rw-rw----"), FOLDER]).fingerprint(), fingerprint);
        for changed in
            [FILE.replace("/a", "/b"), FILE.replace(" 2 ", " 3 "), FILE.replace(":17", ":18"), FILE.replace(">f", "hf")]
        {
            assert_ne!(listed(&[TOP, FOLDER, &changed]).fingerprint(), fingerprint, "{changed}");
        }
    }
}
