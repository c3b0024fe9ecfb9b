//! The steps that wait for a person, and what an approval is bound to.

use super::volume::VolumeHold;
use crate::{
    object::{Cluster, Digest, Key, ObjectId, PlanName, Uid},
    plan::Problem,
    state::{Finding, migration::Controls},
    words::{some, split_off_the_log},
};

/// A step that waits for `homeward approve`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub reason: HoldReason,
    /// What an approval is bound to: the reason, and the incarnation of the object or the version of the plan.
    /// No commit of the head is part of it, so an unrelated commit does not void an approval.
    pub token: String,
    /// The object whose step is held, for a status to name. `None` if the hold is about a whole plan or cluster.
    pub object: Option<Box<Key>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HoldReason {
    /// The workload mounts a volume, and the plan does not say what becomes of its data.
    VolumeData(Key),
    /// Something on a target is certain to fail.
    Blocker(Box<Finding>),
    /// With the replicas that are to be left, or None if the object is to be deleted.
    DeletesVolumes(Key, Option<i64>),
    /// It runs pods, and the copies that are to take its place run none.
    NothingReplaces(Key),
    /// The source that a revert should wake is gone.
    SourceGone(Key),
    /// Homeward created this source itself, so a revert would delete the only copy.
    OnlyCopy(Key),
    /// Someone has put another object in the place of the one whose baseline is stored.
    Replaced(Key),
    /// With the member's answer to a write of the baseline.
    Refused(Key, String),
    /// With the member's answer to a write of something that the object owned.
    OwnedRefused(Key, String),
    /// The CronJob would run beside its copy on this cluster.
    DoubleRun(Key, Cluster),
    /// The object may have moved to a plan that is invalid. With that plan's name, or its file.
    MaybeMoved(Key, String),
    /// Its plan vanished together with more others than `--max-removals` allows.
    EnMasse(Key),
    /// The plan has vanished, and may be in this broken file.
    Hidden(Problem),
    /// The plan has moved to this file, outside `--path`.
    Moved(String),
    /// This file of the plan has been cut to nothing.
    Emptied(String),
    /// This values file, which the plan still names, is empty or gone.
    ValuesLost(String),
    /// The plan has vanished, and no commit since this one removes it.
    NotInHistory(String),
    RemovedWhileSuspended,
    /// A finalized plan was removed while this source still runs.
    NotRetired(Key),
    /// The cutover is manual. With the clusters that traffic has to be moved off.
    Cutover(String),
    /// The same, where Homeward moves the traffic: before it does so, and after it has moved it back.
    BeforeShift,
    AfterShiftBack(String),
    /// On the way back, the traffic cannot be taken off the side that is to go down. This says why.
    TrafficStays(String),
    /// With why, and the end of its log.
    HookFailed {
        hook: String,
        job: Key,
        why: String,
    },
    /// With the pod.
    DrainTimedOut(Key, String),
    /// With the pod, and what forbids its eviction.
    Unevictable(Key, String, &'static str),
    /// With the objects that the garbage collector would take.
    DeletesOwned(Key, String),
    /// With the kinds that cannot be listed.
    MayDeleteOwned(Key, String),
    /// With the webhooks and the like that it serves.
    ServesTheApi(Key, String),
    /// The operator that would take the finalizers off may be the workload that has been stopped.
    Finalizers {
        key: Key,
        finalizers: String,
        stopped: ObjectId,
    },
    /// With the pod that names the object.
    InUse(Key, String),
    /// This copy's volumes lack what the other side has written.
    VolumeWrites(Key),
    Volume(VolumeHold),
    /// These three are for a rollback that has waited too long, each with what it waits for.
    SourceUnhealthy(Key, String),
    TargetUnhealthy(Key, String),
    Stuck(Key, String),
    /// The name leads to another cluster than before.
    ClusterChanged {
        cluster: Cluster,
        to_approve: Vec<PlanName>,
    },
    /// A page of the ledger is lost.
    StateDamaged {
        lost: String,
        to_approve: Vec<PlanName>,
    },
}

impl Hold {
    pub fn on_object(reason: HoldReason, key: &Key, uid: Option<&Uid>) -> Self {
        let extent = match &reason {
            HoldReason::DeletesVolumes(_, Some(left)) => left.to_string(),
            HoldReason::Blocker(finding) => format!("{:?}", finding.check),
            _ => String::new(),
        };
        let subject = format!("{} {} {extent}", String::from(key.clone()), uid.map_or("", Uid::as_str));
        Self { object: Some(key.clone().into()), ..Self::new(reason, &subject) }
    }

    pub fn on_plan(reason: HoldReason, plan: &PlanName, accepted_at: &str) -> Self {
        Self::new(reason, &format!("{plan} {accepted_at}"))
    }

    pub fn on_cluster(reason: HoldReason, cluster: &Cluster, identity: &Uid) -> Self {
        Self::new(reason, &format!("{cluster} {identity}"))
    }

    pub fn is_approved(&self, controls: &Controls) -> bool {
        controls.approved.contains(&self.token)
    }

    fn new(reason: HoldReason, subject: &str) -> Self {
        let token = Digest::of_bytes(format!("{} {subject}", reason.name()).as_bytes()).short();
        Self { token, reason, object: None }
    }
}

impl HoldReason {
    /// As a status and `docs/holds.md` have it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::VolumeData(_) => "VolumeData",
            Self::Blocker(_) => "Blocker",
            Self::DeletesVolumes(..) => "DeletesVolumes",
            Self::NothingReplaces(_) => "NothingReplaces",
            Self::SourceGone(_) => "SourceGone",
            Self::OnlyCopy(_) => "OnlyCopy",
            Self::Replaced(_) => "Replaced",
            Self::Refused(..) => "RestoreRefused",
            Self::OwnedRefused(..) => "OwnedRefused",
            Self::DoubleRun(..) => "DoubleRun",
            Self::MaybeMoved(..) => "MaybeMoved",
            Self::EnMasse(_) => "TooManyRemovals",
            Self::Hidden(_) | Self::Moved(_) | Self::Emptied(_) | Self::ValuesLost(_) | Self::NotInHistory(_) => {
                "UnprovenRemoval"
            }
            Self::RemovedWhileSuspended => "RemovedWhileSuspended",
            Self::NotRetired(_) => "NotRetired",
            Self::Cutover(_) | Self::BeforeShift | Self::AfterShiftBack(_) => "Cutover",
            Self::TrafficStays(_) => "TrafficStays",
            Self::HookFailed { .. } => "HookFailed",
            Self::DrainTimedOut(..) => "DrainTimedOut",
            Self::Unevictable(..) => "Unevictable",
            Self::DeletesOwned(..) | Self::MayDeleteOwned(..) => "DeletesOwned",
            Self::ServesTheApi(..) => "ServesTheApi",
            Self::Finalizers { .. } => "Finalizers",
            Self::InUse(..) => "InUse",
            Self::VolumeWrites(_) => "VolumeWrites",
            Self::Volume(hold) => hold.name(),
            Self::SourceUnhealthy(..) => "SourceUnhealthy",
            Self::TargetUnhealthy(..) => "TargetUnhealthy",
            Self::Stuck(..) => "Stuck",
            Self::ClusterChanged { .. } => "ClusterChanged",
            Self::StateDamaged { .. } => "StateDamaged",
        }
    }

    /// Only another survey can show that the cause of such a hold has been mended. No watch does.
    pub fn comes_from_a_survey(&self) -> bool {
        matches!(
            self,
            Self::DeletesOwned(..) | Self::MayDeleteOwned(..) | Self::ServesTheApi(..) | Self::DeletesVolumes(_, None)
        )
    }

    /// The cause, and what would release it besides an approval.
    pub fn describe(&self, plan: &PlanName) -> String {
        let (cause, approval) = match self {
            Self::Volume(hold) => return hold.describe(plan),
            Self::Cutover(clusters) => {
                return format!(
                    "the new side is healthy, and the cutover is manual; move traffic off {clusters}, and then run \
                     `homeward approve {plan}`"
                );
            }
            Self::BeforeShift => {
                return format!(
                    "the new side is healthy, and the cutover is manual; run `homeward approve {plan}` to shift the traffic"
                );
            }
            Self::AfterShiftBack(clusters) => {
                return format!(
                    "the traffic is back, and the cutover is manual; run `homeward approve {plan}` to take {clusters} down"
                );
            }
            Self::HookFailed { hook, job, why } => {
                let (reason, log) = split_off_the_log(why);
                return format!(
                    "the hook {hook} has failed as {job}: {reason}; run `homeward retry {plan}` to run it again, or \
                     `homeward approve {plan}` to go on without it{log}"
                );
            }
            Self::Blocker(finding) => (format!("{}: {}", finding.key().id, finding.message), "go on anyway"),
            Self::TrafficStays(why) => (
                format!("the traffic cannot be seen to be back: {why}; mend that"),
                "leave those weights as they are, and go on",
            ),
            Self::ClusterChanged { cluster, to_approve } => {
                return format!(
                    "the name {cluster} now leads to another cluster, so nothing is written there; point it back, or \
                     {} to drop its baselines and take it as a new cluster",
                    approve_each(plan, to_approve)
                );
            }
            Self::StateDamaged { lost, to_approve } => {
                return format!(
                    "on the hub, {lost}, and this plan may have had baselines in it; restore it from a backup, or {} \
                     to give it up, after which a revert leaves the targets running",
                    approve_each(plan, to_approve)
                );
            }
            Self::DeletesOwned(key, owned) => (
                format!("deleting {key} would delete {owned} too; take their owner references off to keep them"),
                "let them go",
            ),
            Self::MayDeleteOwned(key, kinds) => (
                format!("{key} may own objects of kinds that cannot be listed: {kinds}; allow listing those"),
                "delete it anyway",
            ),
            Self::ServesTheApi(key, callers) => (
                format!(
                    "{key} serves {callers}, so without it requests to that cluster fail, and it may not start again; \
                     delete that first, or set a webhook's failurePolicy to Ignore"
                ),
                "take it down anyway",
            ),
            Self::Finalizers { key, finalizers, stopped } => (
                format!(
                    "{key} has the finalizer {finalizers}, and {stopped}, which may be what takes that off, is \
                     retired; wake it with retire: Keep first, or take the finalizer off"
                ),
                "delete it anyway",
            ),
            Self::InUse(key, pod) => (
                format!("{key} is to be deleted, but the pod {pod} names it; stop or change that pod"),
                "delete it anyway",
            ),
            Self::VolumeWrites(key) => {
                return format!(
                    "the volumes of {key} lack what the other side has written since they were last used; move that \
                     data, and then run `homeward approve {plan}`"
                );
            }
            Self::SourceUnhealthy(key, why) | Self::TargetUnhealthy(key, why) => (
                format!("going back has waited healthTimeout for {key} to be healthy: {why}; mend that"),
                "go on without it",
            ),
            Self::Stuck(_, what) => (
                format!("going back has been stuck for healthTimeout: {what}"),
                "leave that object as it is, and give up its baseline",
            ),
            Self::Emptied(file) => (
                format!("{file} is empty, and may have been cut short; restore it, or delete it"),
                "take what it held as removed",
            ),
            Self::ValuesLost(file) => (
                format!("{file} is empty or gone; restore it, or take it out of valuesFiles"),
                "go on with the chart's own values",
            ),
            Self::DrainTimedOut(key, pod) => (
                format!("the pod {pod} of {key} did not go in time; look at its operator or its disruption budget"),
                "take down each of that workload's pods that times out",
            ),
            Self::Unevictable(key, pod, why) => (
                format!("the pod {pod} of {key} may not be evicted, since {why}"),
                "retire the workload without a drain",
            ),
            Self::VolumeData(key) => (
                format!(
                    "{key} keeps data in a volume, which does not move with it; set source.volumeData to Migrated or \
                     Disposable, or to Copy if it is not a custom resource and its manifest mounts the claim"
                ),
                "retire it anyway",
            ),
            Self::DeletesVolumes(key, _) => (
                format!(
                    "this change to {key} would delete volume claims with it; remove their owner or the retention policy"
                ),
                "let them go",
            ),
            Self::NothingReplaces(key) => (
                format!("{key} is running, and its copies on the targets run nothing; give them replicas or nodes"),
                "take it down anyway",
            ),
            Self::SourceGone(key) => {
                (format!("the source's {key} is gone or runs nothing; bring it back"), "take the targets down anyway")
            }
            Self::OnlyCopy(key) => (
                format!(
                    "{key} was the source, but Homeward put it there, so going back leaves no copy; put the plan back"
                ),
                "go back anyway",
            ),
            Self::Replaced(key) => (
                format!("{key} has been replaced since its baseline was stored; delete it to get the old one"),
                "restore over it",
            ),
            Self::Refused(key, answer) => (
                format!(
                    "{key} cannot be restored: {answer}; mend that, or delete the object to have it created again, or \
                     restore it by hand from `homeward baselines {plan}`"
                ),
                "give up its baseline",
            ),
            Self::OwnedRefused(key, answer) => (
                format!("{key} owned {answer}; mend that, or create it by hand from `homeward baselines {plan}`"),
                "go on without the owned objects that are refused",
            ),
            Self::DoubleRun(key, other) => {
                (format!("{key} would run beside its copy on {other}; suspend or delete that one"), "run both")
            }
            Self::MaybeMoved(key, other) => (
                format!("{key} may have moved to the plan {other}, which is invalid; mend that plan"),
                "take it as removed",
            ),
            Self::EnMasse(_) => {
                ("more plans vanished at once than --max-removals allows; put them back".into(), "roll this one back")
            }
            Self::Hidden(problem) => {
                (format!("the plan has vanished, but may be in a broken file: {problem}"), "take it as removed")
            }
            Self::Moved(file) => {
                (format!("the plan has moved to {file}, outside --path; move it back"), "take it as removed")
            }
            Self::NotInHistory(commit) => (
                format!(
                    "the plan has vanished, but history shows no removal since {commit}; check --repo, --ref and --path"
                ),
                "take it as removed",
            ),
            Self::RemovedWhileSuspended => {
                ("the plan was removed while suspended; put it back or resume it".into(), "take it as removed")
            }
            Self::NotRetired(key) => (
                format!("the plan was finalized and removed, but {key} is not retired; put the plan back"),
                "leave it running",
            ),
        };
        format!("{cause}, or run `homeward approve {plan}` to {approval}")
    }
}

/// For a decision that plans share.
fn approve_each(plan: &PlanName, to_approve: &[PlanName]) -> String {
    match to_approve {
        [only] if only == plan => format!("run `homeward approve {plan}`"),
        plans => format!("run `homeward approve` for {}", some(plans, 10)),
    }
}
