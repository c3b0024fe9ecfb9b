//! Carries out the tasks for a volume, in a helper pod on each side.

mod copy;
mod helper_pod;
mod helpers;
mod job;
mod user;

use futures::{FutureExt, future::join_all};

use self::job::Job;
use super::{
    Executor,
    task::{Lock, VolumeWork},
};
use crate::{
    api::{Api, Cause, Error, Look, Result},
    object::Key,
    planner::{CleanUp, VolumeTask},
    world::CopyResult,
};

impl<A: Api> Executor<'_, A> {
    pub(super) async fn volume(&self, VolumeWork { key, task, meter, is_wanted }: &VolumeWork) {
        let job = Job { api: self.api, installation: &self.settings.installation, meter, is_wanted };
        let result = match task {
            VolumeTask::Copy(copy) => job.copy(copy).await,
            VolumeTask::CleanUp(clean_up) => clean_up_after(&job, clean_up).await,
        };
        let result = match result {
            Ok(result) => result,
            Err(_) if is_wanted.has_changed().is_err() => return,
            Err(error)
                if matches!(error.cause, Cause::Refused | Cause::Forbidden) && matches!(task, VolumeTask::Copy(_)) =>
            {
                CopyResult::Refused(error.message)
            }
            Err(error) => {
                let result = CopyResult::Failed(error.message.clone());
                self.note_failure(Lock::Copy(key.clone()), Err(Error { cause: Cause::Unreachable, ..error }));
                result
            }
        };
        match (&result, task) {
            (CopyResult::Done(_), _) => tracing::info!("{} {}", task.verb(), key.id),
            // A person may take days. If this fails, the pods still go with the transfer.
            (CopyResult::NotEmpty | CopyResult::Refused(_), VolumeTask::Copy(copy)) => {
                delete_helpers(&job, &[copy.from.claim.clone(), copy.to.claim.clone()]).await.ok();
            }
            _ => {}
        }
        self.note(|done| done.copy = Some(result));
    }
}

async fn clean_up_after<A: Api>(job: &Job<'_, A>, CleanUp { claims, half_written }: &CleanUp) -> Result<CopyResult> {
    // Without it the next copy into this claim asks a person, so it is not worth a new pod, nor a failure.
    let mut fingerprint = None;
    if let Some(claim) = half_written
        && job.running_helper(claim).await.is_ok_and(|pod| pod.is_some())
    {
        // If the job is broken off, the pod stays for the next one to look with.
        let helper = helper_pod::key(claim);
        let files = job.unless_broken_off(job.api.list_files(&helper, Look::OnceQuiet).map(Ok)).await?;
        fingerprint = files.ok().map(|files| files.fingerprint());
    }
    delete_helpers(job, claims).await.map(|()| CopyResult::Done(fingerprint))
}

async fn delete_helpers<A: Api>(job: &Job<'_, A>, claims: &[Key]) -> Result<()> {
    join_all(claims.iter().map(|claim| job.delete_helper(claim))).await.into_iter().collect()
}
