//! Inspects a volume, or copies it.

use futures::future::{join, try_join};
use serde_json::Value;

use super::{
    helper_pod::{self, HelperPod, Part},
    job::Job,
    user::User,
};
use crate::{
    api::{Address, Api, Cause, CopyMethod, Error, Files, Look, Result, Skips},
    kinds::{neighbour::POD, volumes},
    object::{Digest, Json, Key, ObjectId},
    plan::spec::Verify,
    planner::{CopyPurpose, CopySide, CopyTask, MayOverwrite},
    words::bytes,
    world::{CopyResult, Pod},
};

/// A first guess at a user, the owner of the files, and root.
const MOST_USERS_TRIED: usize = 4;

/// The two helper pods, before they are started.
struct Pair<'a> {
    sender: HelperPod<'a>,
    receiver: HelperPod<'a>,
}

fn refused<T>(why: String) -> Result<T> {
    Err(Error::new(Cause::Refused, why))
}

impl<'a, A: Api> Job<'a, A> {
    pub async fn copy(&self, task: &'a CopyTask) -> Result<CopyResult> {
        let pair = self.read_both_sides(task).await?;
        self.require_only_writers(task, &pair)?;
        // No second pod can mount such a claim, so all of it is copied in the downtime.
        let is_out_of_reach = volumes::has_access_mode(&pair.sender.claim, "ReadWriteOncePod");
        match task.purpose {
            CopyPurpose::Inspect(may_overwrite) if is_out_of_reach => self.inspect_receiver(&pair, may_overwrite).await,
            CopyPurpose::WhileServing if is_out_of_reach => Ok(CopyResult::Done(None)),
            CopyPurpose::Inspect(may_overwrite) => {
                let (files, there, _) = self.start_pair(&pair).await?;
                require_room(&task.to, files.used.unwrap_or(files.bytes), &there)?;
                Ok(may_be_overwritten(&there, may_overwrite))
            }
            CopyPurpose::WhileServing => {
                self.find_or_start_pair(task, &pair).await?;
                self.copy_while_serving(task).await.map(|()| CopyResult::Done(None))
            }
            CopyPurpose::Last(verify) => {
                let receiver = self.find_or_start_pair(task, &pair).await?;
                let fingerprint = self.copy_and_compare(task, verify, &receiver).await?;
                // A pod that came meanwhile may have written since the comparison.
                self.require_only_writers(task, &self.read_both_sides(task).await?)?;
                Ok(CopyResult::Done(Some(fingerprint)))
            }
        }
    }

    async fn read_both_sides(&self, task: &'a CopyTask) -> Result<Pair<'a>> {
        let sender = self.read_side(task, &task.from, Part::Sends);
        let (sender, receiver) = try_join(sender, self.read_side(task, &task.to, Part::Receives)).await?;
        Ok(Pair { sender, receiver })
    }

    /// The planner has only a watch to go by, so the claim and the pods that mount it are read afresh.
    async fn read_side(&self, task: &'a CopyTask, side: &'a CopySide, part: Part) -> Result<HelperPod<'a>> {
        let Key { cluster, id } = &side.claim;
        if side.identity.is_some() && side.identity != Some(self.api.identity(cluster).await?) {
            return Err(Error::new(Cause::Unreachable, format!("{cluster} now leads to another cluster")));
        }
        let claim_at = Address::member(&side.claim, "v1");
        let pods_at = Address::member(&ObjectId::every(POD.kind(), &id.namespace).on(cluster), "v1");
        let (claim, pods) = try_join(self.api.get(&claim_at), self.api.list(&pods_at, "")).await?;
        let Some(claim) = claim.filter(|claim| claim.text("/metadata/uid") == side.uid.as_str()) else {
            return Err(Error::new(Cause::Unreachable, format!("{} has been deleted", side.claim)));
        };
        let users = pods.items.into_iter().filter(|pod| Pod::new(pod, self.installation).uses(id)).collect();
        Ok(HelperPod { side, part, image: &task.image, installation: self.installation, claim, users })
    }

    /// No pod may mount the receiving claim. The other may be mounted only before the last copy, and only by pods that
    /// are then stopped.
    fn require_only_writers(&self, task: &CopyTask, Pair { sender, receiver }: &Pair<'_>) -> Result<()> {
        let is_last = matches!(task.purpose, CopyPurpose::Last(_));
        for side in [receiver, sender].into_iter().filter(|side| is_last || side.part == Part::Receives) {
            if let Some(pod) = side.users.first() {
                let message = format!("the pod {} mounts {}", pod.text("/metadata/name"), side.side.claim);
                return Err(Error::new(Cause::Unreachable, message));
            }
        }
        let mut pods = sender.users.iter().map(|pod| Pod::new(pod, self.installation));
        match pods.find(|pod| !task.writers.iter().any(|writer| is_of(pod, writer))) {
            Some(Pod { name, .. }) => refused(format!(
                "the pod {name} mounts it, and would not be stopped for the last copy; stop that pod, or add its \
                 workload to the plan"
            )),
            None => Ok(()),
        }
    }

    async fn inspect_receiver(&self, Pair { sender, receiver }: &Pair<'_>, may: MayOverwrite) -> Result<CopyResult> {
        if receiver.side.capacity < sender.side.capacity {
            return refused(format!(
                "only one pod can mount it, so its files cannot be measured, and {} is smaller; make that as large",
                receiver.side.claim
            ));
        }
        for user in [receiver.workloads_user(), User::Root] {
            self.start_helper(receiver, &user).await?;
            let there = self.list(receiver.side, Look::WithSizes).await?;
            if !there.is_partial {
                return Ok(may_be_overwritten(&there, may));
            }
        }
        Ok(CopyResult::NotEmpty)
    }

    /// Returns whom the receiver runs as.
    async fn find_or_start_pair(&self, task: &CopyTask, pair: &Pair<'_>) -> Result<User> {
        if task.reuses_helpers {
            let both = try_join(self.running_helper(&task.from.claim), self.running_helper(&task.to.claim)).await?;
            if let (Some(_), Some(receiver)) = both {
                return Ok(User::of(&receiver["spec"], &Value::Null, &Value::Null));
            }
        }
        self.start_pair(pair).await.map(|(_, _, receiver)| receiver)
    }

    /// Starts each as the workload's user, and again as another if the files show that this will not do. Returns the
    /// files of both, and whom the receiver runs as.
    async fn start_pair(&self, Pair { sender, receiver }: &Pair<'_>) -> Result<(Files, Files, User)> {
        let mut reader = sender.workloads_user();
        let mut writer = receiver.workloads_user();
        // The same image runs as the same user, and only the running side can tell who that is.
        if writer == User::Root {
            writer = reader.clone();
        }
        let (files, there) = join(self.start_and_list(sender, &reader), self.start_and_list(receiver, &writer)).await;
        let mut files = files?;
        let mut there = there?;
        for _ in 0..MOST_USERS_TRIED {
            if reader.to_read(&files) != reader {
                reader = reader.to_read(&files);
                files = self.start_and_list(sender, &reader).await?;
            } else if writer.to_write(&files, &there) != writer {
                writer = writer.to_write(&files, &there);
                there = self.start_and_list(receiver, &writer).await?;
            }
        }
        if files.is_partial || there.is_partial || !there.is_writable {
            return refused(
                "not even root may read all of it and write to its copy; see to the storage's rules".into(),
            );
        }
        Ok((files, there, writer))
    }

    async fn start_and_list(&self, helper: &HelperPod<'_>, user: &User) -> Result<Files> {
        self.start_helper(helper, user).await?;
        self.list(helper.side, Look::WithSizes).await
    }

    async fn list(&self, side: &CopySide, look: Look) -> Result<Files> {
        self.unless_broken_off(self.api.list_files(&helper_pod::key(&side.claim), look)).await
    }

    async fn list_both(&self, task: &CopyTask) -> Result<(Files, Files)> {
        try_join(self.list(&task.from, Look::FilesOnly), self.list(&task.to, Look::FilesOnly)).await
    }

    async fn rsync(&self, task: &CopyTask, method: CopyMethod) -> Result<()> {
        let [from, to] = [&task.from, &task.to].map(|side| helper_pod::key(&side.claim));
        self.unless_broken_off(self.api.copy_files(&from, &to, method, self.meter)).await
    }

    async fn copy_while_serving(&self, task: &CopyTask) -> Result<()> {
        let (files, there) = self.list_both(task).await?;
        // Once most has arrived, sizes no longer tell what is left to send.
        if there.bytes < files.bytes / 10 * 9 {
            self.meter.set_total(files.bytes - there.bytes);
        }
        let method = CopyMethod { skips: Skips::SameSizeAndTime, in_place: true, while_in_use: true };
        match self.rsync(task, method).await {
            Err(error) if error.cause == Cause::Refused => {
                self.rsync(task, CopyMethod { in_place: false, ..method }).await
            }
            result => result,
        }
    }

    /// Returns the fingerprint that both sides then have.
    async fn copy_and_compare(&self, task: &CopyTask, verify: Verify, receiver: &User) -> Result<Digest> {
        let skips = if verify == Verify::Checksum { Skips::SameContent } else { Skips::SameSizeAndTime };
        let quick = CopyMethod { skips, in_place: true, while_in_use: false };
        // Writing in place may fail for a read-only file, and goes wrong for names that are no longer hard links.
        let careful = CopyMethod { skips: Skips::SameContent, in_place: false, ..quick };
        // Nothing less parts such names if their content is still the same.
        let thorough = CopyMethod { skips: Skips::Nothing, ..careful };
        for method in [quick, careful, thorough] {
            let copied = match self.rsync(task, method).await {
                Err(error) if error.cause != Cause::Refused => return Err(error),
                copied => copied,
            };
            let (files, there) = self.list_both(task).await?;
            if files.is_partial || receiver.to_write(&files, &there) != *receiver {
                // The next attempt starts new helper pods, as a user who will do.
                return Err(Error::new(Cause::Unreachable, "it has files of a new owner"));
            }
            match copied {
                Ok(()) if files.fingerprint() == there.fingerprint() => return Ok(files.fingerprint()),
                Err(error) if !method.in_place => return Err(error),
                _ => {}
            }
        }
        refused("the two sides still differ after the last copy; see that nothing else writes to either".into())
    }
}

/// A CronJob's pods belong to Jobs that are named after it.
fn is_of(pod: &Pod, writer: &ObjectId) -> bool {
    pod.workload.as_ref().is_some_and(|workload| {
        let cron_job =
            workload.name.rsplit_once('-').map(|(name, _)| name).filter(|_| workload.kind.is("batch", "Job"));
        workload == writer || (writer.kind.is("batch", "CronJob") && cron_job == Some(&*writer.name))
    })
}

fn may_be_overwritten(there: &Files, may_overwrite: MayOverwrite) -> CopyResult {
    let is_allowed = [MayOverwrite::Anything, MayOverwrite::Only(there.fingerprint())].contains(&may_overwrite);
    if there.count == 0 || is_allowed { CopyResult::Done(None) } else { CopyResult::NotEmpty }
}

/// Some storage does not hold a claim to its size, and some has less room than that.
fn require_room(to: &CopySide, needed: u64, there: &Files) -> Result<()> {
    match [to.capacity, there.room.filter(|room| *room > 0)].into_iter().flatten().min() {
        Some(room) if room < needed => refused(format!(
            "it holds {}, and the claim on {} has room for {}; make that larger with a patch, and delete it if its \
             class cannot expand it",
            bytes(needed),
            to.claim.cluster,
            bytes(room)
        )),
        _ => Ok(()),
    }
}
