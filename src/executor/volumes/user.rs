//! Whom a helper pod runs as: the workload's own user wherever that is enough, and otherwise as little more as will do.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    api::{Files, Owner},
    object::Json,
};

/// For a workload that is not root, and does not say who it is. Its files then tell.
const NOBODY: u32 = 65534;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum User {
    Root,
    /// With every group that it is in.
    Ordinary(u32, BTreeSet<u32>),
}

impl User {
    /// `container` is one of `pod_spec`'s. `reported` is who it runs as, if its kubelet is new enough to say.
    pub fn of(pod_spec: &Value, container: &Value, reported: &Value) -> Self {
        let setting = |name: &str| {
            let pointer = format!("/securityContext/{name}");
            if container.has(&pointer) { container.at(&pointer) } else { pod_spec.at(&pointer) }
        };
        let id = |value: &Value| value.as_u64().and_then(|id| u32::try_from(id).ok());
        let unknown = if *setting("runAsNonRoot") == true { NOBODY } else { 0 };
        let user = id(setting("runAsUser")).or(id(reported.at("/uid"))).unwrap_or(unknown);
        let groups = [setting("runAsGroup"), setting("fsGroup"), reported.at("/gid")];
        let groups = groups.into_iter().chain(setting("supplementalGroups").items("")).filter_map(id).collect();
        if user == 0 { Self::Root } else { Self::Ordinary(user, groups) }
    }

    /// Who has to run the sending pod, given what this one could see. Itself, if it will do.
    pub fn to_read(&self, files: &Files) -> Self {
        let Self::Ordinary(user, groups) = self else { return Self::Root };
        let may_read = |owner: &Owner| {
            owner.user == *user || owner.all_may_read || (owner.group_may_read && groups.contains(&owner.group))
        };
        if !files.is_partial && files.owners.iter().all(may_read) {
            return self.clone();
        }
        self.sole_owner_of(files).filter(|owner| owner != self).unwrap_or(Self::Root)
    }

    /// Who has to run the receiving pod, for `files` to arrive with their owners in the place of what is `there`.
    pub fn to_write(&self, files: &Files, there: &Files) -> Self {
        let Some(Self::Ordinary(user, groups)) = self.sole_owner_of(files) else { return Self::Root };
        if !matches!(self, Self::Ordinary(present, _) if *present == user) {
            return Self::Ordinary(user, groups);
        }
        let may_replace = there.is_writable && !there.is_partial && users_of(there).all(|owner| owner == user);
        // A database may insist on owning its top folder, and only root can give that away.
        let keeps_the_top = files.top_owner != user || there.top_owner == user;
        if may_replace && keeps_the_top { Self::Ordinary(user, groups) } else { Self::Root }
    }

    /// The one ordinary user who owns all the files, with their groups beside this one's. None if this one is root.
    fn sole_owner_of(&self, files: &Files) -> Option<Self> {
        let Self::Ordinary(own, groups) = self else { return None };
        let user = users_of(files).next().unwrap_or(*own);
        let groups = groups.iter().copied().chain(files.owners.iter().map(|owner| owner.group)).collect();
        (user != 0 && users_of(files).all(|owner| owner == user)).then_some(Self::Ordinary(user, groups))
    }
}

fn users_of(files: &Files) -> impl Iterator<Item = u32> {
    files.owners.iter().filter(|owner| !owner.is_a_shared_folder).map(|owner| owner.user)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn postgres() -> User {
        User::of(&json!({"securityContext": {"runAsUser": 999, "fsGroup": 999}}), &Value::Null, &Value::Null)
    }

    /// Each is a user, who also is the group, and whether anyone may read the file.
    fn files(owners: &[(u32, bool)]) -> Files {
        let mut files = Files::default();
        files.is_writable = true;
        for &(user, all_may_read) in owners {
            files.add("file", 1, Owner { user, group: user, all_may_read, ..Owner::default() });
        }
        files
    }

    #[test]
    fn a_workloads_own_files_need_no_more_than_its_user() {
        assert_eq!(postgres().to_read(&files(&[(999, false)])), postgres());
        assert_eq!(postgres().to_write(&files(&[(999, false)]), &files(&[])), postgres());
    }

    #[test]
    fn anothers_file_needs_root_to_arrive_and_only_a_private_one_to_be_read() {
        assert_eq!(postgres().to_read(&files(&[(999, false), (0, true)])), postgres());
        assert_eq!(postgres().to_read(&files(&[(999, false), (0, false)])), User::Root);
        assert_eq!(postgres().to_write(&files(&[(999, false), (0, true)]), &files(&[])), User::Root);
    }

    #[test]
    fn a_workload_that_only_says_that_it_is_not_root_is_known_by_its_files() {
        let guess = User::of(&json!({"securityContext": {"runAsNonRoot": true}}), &Value::Null, &Value::Null);
        assert_eq!(guess.to_read(&files(&[(70, false)])), User::Ordinary(70, [70].into()));
        assert_eq!(guess.to_write(&files(&[(70, false)]), &files(&[])), User::Ordinary(70, [70].into()));
    }

    #[test]
    fn a_volume_that_only_root_may_write_to_needs_root() {
        let mut there = files(&[]);
        there.is_writable = false;
        assert_eq!(postgres().to_write(&files(&[(999, false)]), &there), User::Root);
    }
}
