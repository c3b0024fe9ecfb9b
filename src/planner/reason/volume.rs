//! Why the handover of a volume waits for a person.

use crate::object::{Cluster, Key, ObjectId, PlanName};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VolumeHold {
    /// The cutover is manual, and the downtime is next. With the cluster whose writers would stop.
    Downtime(Cluster),
    /// The receiving claim has files that Homeward did not put there.
    NotEmpty(Key),
    /// This workload runs on the receiving side.
    InUse(Key),
    /// This claim has what was written since the handover, and the cluster is to take over again.
    Writes(Key, Cluster, WaysBack),
    /// The target mounts this claim, and the cluster that is to take over again does not.
    StaysBehind(Key, Cluster),
    /// This Job has finished on the source, and would run on the data in this claim.
    JobRunsAgain(Key, ObjectId),
    /// A workload is about to start on this claim, and no plan will finish the copy into it.
    HalfWritten(Key),
    /// With the cause, and the cluster that has the data again.
    Failed(String, Cluster),
}

/// What can be done about the writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaysBack {
    CopyOrDiscard,
    /// The old data has been written over, or deleted.
    OnlyCopy,
    /// The copy cannot be made now.
    OnlyDiscard,
    /// The claim has been deleted and made again since the handover.
    ClaimReplaced,
}

impl VolumeHold {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Downtime(_) => "Cutover",
            Self::NotEmpty(_) | Self::InUse(_) => "VolumeNotEmpty",
            Self::Writes(..) => "VolumeWrites",
            Self::StaysBehind(..) => "VolumeStaysBehind",
            Self::JobRunsAgain(..) => "JobRunsAgain",
            Self::HalfWritten(_) => "VolumeHalfWritten",
            Self::Failed(..) => "HandoverFailed",
        }
    }

    pub fn describe(&self, plan: &PlanName) -> String {
        let approve = format!("run `homeward approve {plan}`");
        match self {
            Self::Downtime(cluster) => format!(
                "the volumes are ready to be handed over, and the cutover is manual; {approve} to stop their \
                 workloads on {cluster}, which begins the downtime"
            ),
            Self::NotEmpty(claim) => format!(
                "{claim} holds files that Homeward did not put there, such as what a workload has written to it, and \
                 no baseline can keep them; save them and empty the claim, or {approve} to overwrite them"
            ),
            Self::InUse(workload) => format!(
                "{workload} has run on a volume that is to be copied into, and no baseline can keep its files; save \
                 them, and {approve} to stop it and overwrite them"
            ),
            Self::Writes(claim, home, ways) => {
                let discard = format!("`homeward approve {plan} --discard-writes` to wake {home} on its old data");
                match ways {
                    WaysBack::CopyOrDiscard => {
                        format!("{claim} may have writes that {home} lacks; {approve} to copy them back, or {discard}")
                    }
                    WaysBack::OnlyCopy => format!(
                        "{claim} may have writes that {home} lacks, and the old data there is no longer whole; \
                         {approve} to copy them back"
                    ),
                    WaysBack::OnlyDiscard => format!(
                        "{claim} may have writes that {home} lacks, and cannot be copied back now; mend that, or run \
                         {discard}"
                    ),
                    WaysBack::ClaimReplaced => format!(
                        "{claim} has been replaced since it got the data, and may be empty; {approve} to copy what it \
                         has over the data on {home}, or on a revert {discard}"
                    ),
                }
            }
            Self::StaysBehind(claim, home) => format!(
                "{claim} has no counterpart that the workload on {home} mounts, so its data cannot go back; see to \
                 that data, and {approve} to go back without it, which retains the claim"
            ),
            Self::JobRunsAgain(job, claim) => format!(
                "{job} has finished on the source, and would run again on the data in {claim}; take it out of the \
                 plan, or {approve} to let it run"
            ),
            Self::HalfWritten(claim) => format!(
                "{claim} holds a copy that was not finished, and a workload is about to start on it; set \
                 volumeData: Copy, delete the claim, or put its files in order and {approve}"
            ),
            Self::Failed(cause, holder) => format!(
                "{cause}; so {holder} has been given its workloads back, on the data that it had, and the other \
                 side's claims are kept; change the plan, or {approve} to try again"
            ),
        }
    }
}
