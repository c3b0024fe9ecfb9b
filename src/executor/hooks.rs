//! Reads the end of the log of a hook's Job that has failed.

use super::Executor;
use crate::{
    api::{Address, Api, Result},
    kinds::neighbour::POD,
    object::{Json, Key, ObjectId, Uid},
    words::one_line,
};

const LAST_LINES: usize = 10;

impl<A: Api> Executor<'_, A> {
    /// A log that cannot be read must not hide that the hook has failed, so the reason takes its place.
    pub(super) async fn read_hook_log(&self, job: &Key, uid: &Uid) {
        let log = self.last_lines(job, uid).await.unwrap_or_else(|error| format!("its log cannot be read: {error}"));
        self.note(|done| done.hook_logs.push((job.clone(), log)));
    }

    /// Of the container that failed, in the pod that was made last.
    async fn last_lines(&self, job: &Key, uid: &Uid) -> Result<String> {
        let every_pod = ObjectId::every(POD.kind(), &job.id.namespace).on(&job.cluster);
        let labels = format!("job-name={}", job.id.name);
        let pods = self.api.list(&Address::member(&every_pod, POD.api_version), &labels).await?.items;
        let own = pods.iter().filter(|pod| pod.text("/metadata/ownerReferences/0/uid") == uid.as_str());
        let Some(pod) = own.max_by_key(|pod| pod.text("/metadata/creationTimestamp")) else {
            return Ok("no pod of it is left, so there is no log".into());
        };
        let mut statuses =
            pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
        let failed =
            statuses.find(|container| container.int("/state/terminated/exitCode").is_some_and(|code| code != 0));
        let container = failed.unwrap_or(pod.at("/spec/containers/0")).text("/name");
        let log = self.api.log(&ObjectId::of(pod).on(&job.cluster), container, LAST_LINES).await?;
        Ok(log.lines().map(|line| format!("> {}", one_line(line))).collect::<Vec<_>>().join("\n"))
    }
}
