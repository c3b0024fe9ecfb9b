//! Starts, finds and deletes helper pods.

use std::time::Duration;

use futures::FutureExt;
use serde_json::Value;

use super::{
    helper_pod::{self, HelperPod},
    job::Job,
    user::User,
};
use crate::{
    api::{Address, Api, Cause, Error, Result, Write},
    object::{Json, Key, marks},
    words::one_line,
    world::Place,
};

/// Time for an autoscaler to add a node, and for a disk to be made and attached.
const PATIENCE: Duration = Duration::from_secs(300);
const WILL_NOT_START: [&str; 6] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
];

impl<A: Api> Job<'_, A> {
    async fn helper_of(&self, claim: &Key) -> Result<Option<Value>> {
        let pod = self.api.get(&Address::member(&helper_pod::key(claim), "v1")).await?;
        match pod {
            Some(pod) if pod.label(marks::VOLUME_HELPER) != Some(self.installation) => {
                let message = format!("{} is not this installation's; delete it", helper_pod::key(claim));
                Err(Error::new(Cause::Refused, message))
            }
            pod => Ok(pod),
        }
    }

    /// The claim's helper pod, if scripts can be run in it.
    pub async fn running_helper(&self, claim: &Key) -> Result<Option<Value>> {
        Ok(self.helper_of(claim).await?.filter(is_running))
    }

    /// Replaces any that is there, and returns once the new one runs.
    pub async fn start_helper(&self, helper: &HelperPod<'_>, user: &User) -> Result<()> {
        let claim = &helper.side.claim;
        self.delete_helper(claim).await?;
        let is_still_there =
            || async { Ok(self.helper_of(claim).await?.map(|_| "the last helper pod does not end".into())) };
        self.poll(is_still_there).await?;

        let place = Place::Member(claim.cluster.clone());
        let mut created = self.api.write(&place, Write::Create, &helper.manifest(user)).await;
        if created.as_ref().is_err_and(|error| error.cause == Cause::Refused) {
            let larger = helper.as_large_as_the_workload(helper.manifest(user));
            created = self.api.write(&place, Write::Create, &larger).await;
        }
        created.map_err(|error| explain_refusal(error, claim, user))?;
        let what_it_waits_for = || async {
            match self.helper_of(claim).await? {
                Some(pod) if !pod.has("/metadata/deletionTimestamp") => while_starting(&pod, claim),
                _ => Err(Error::new(Cause::Unreachable, format!("the helper pod on {} was deleted", claim.cluster))),
            }
        };
        self.poll(what_it_waits_for).await
    }

    pub async fn delete_helper(&self, claim: &Key) -> Result<()> {
        let place = Place::Member(claim.cluster.clone());
        let mut attempts = 0;
        loop {
            let pod = self.api.get(&Address::member(&helper_pod::key(claim), "v1")).await?;
            let is_to_go = |pod: &Value| {
                pod.label(marks::VOLUME_HELPER) == Some(self.installation) && !pod.has("/metadata/deletionTimestamp")
            };
            let Some(pod) = pod.filter(is_to_go) else { return Ok(()) };
            match self.api.delete(&place, &pod).await {
                // Its kubelet has just changed its status.
                Err(error) if error.cause == Cause::Stale && attempts < 5 => attempts += 1,
                result => return result.map(drop),
            }
        }
    }

    /// Asks until there is nothing to wait for. The first answers come quickly, since this may be in the downtime.
    async fn poll<F>(&self, what_it_waits_for: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = Result<Option<String>>>,
    {
        let mut waited = Duration::ZERO;
        while let Some(what) = what_it_waits_for().await? {
            if waited > PATIENCE {
                return Err(Error::new(Cause::Refused, format!("{what}; see to that")));
            }
            let pause = (waited / 20).clamp(Duration::from_millis(100), Duration::from_secs(2));
            self.unless_broken_off(self.api.sleep(pause).map(Ok)).await?;
            waited += pause;
        }
        Ok(())
    }
}

fn is_running(pod: &Value) -> bool {
    pod.text("/status/phase") == "Running" && !pod.has("/metadata/deletionTimestamp")
}

fn explain_refusal(error: Error, claim: &Key, user: &User) -> Error {
    let cluster = &claim.cluster;
    let message = match error.cause {
        // A new namespace gets its default account a moment later.
        _ if error.message.contains("error looking up service account") => {
            return Error { cause: Cause::Unreachable, ..error };
        }
        Cause::Forbidden => format!("{error}, as deploy/volume-copy does"),
        Cause::Refused if *user == User::Root => format!(
            "{cluster} refuses its helper pod: {error}; allow that pod, which is root because the workload is, or \
             because its files have owners that no one user could keep"
        ),
        Cause::Refused => format!("{cluster} refuses its helper pod: {error}; allow that pod"),
        _ => return error,
    };
    Error { message, ..error }
}

/// What the pod waits for. None once it runs.
fn while_starting(pod: &Value, claim: &Key) -> Result<Option<String>> {
    let name = format!("the helper pod {} on {}", pod.text("/metadata/name"), claim.cluster);
    let state = pod.at("/status/containerStatuses/0/state");
    let refused = |why: &str, fix: &str| Err(Error::new(Cause::Refused, format!("{name} {}; {fix}", one_line(why))));
    if is_running(pod) {
        return Ok(None);
    }
    if WILL_NOT_START.contains(&state.text("/waiting/reason")) {
        let why = format!("is in {}: {}", state.text("/waiting/reason"), state.text("/waiting/message"));
        return refused(&why, "check volumeCopy.image");
    }
    if state.has("/terminated") {
        let why = format!("has ended: {} {}", state.text("/terminated/reason"), state.text("/terminated/message"));
        return refused(&why, "set volumeCopy.image to one that has sh and rsync");
    }
    if pod.text("/status/phase") == "Failed" {
        return refused(&format!("was turned away: {}", pod.text("/status/message")), "make room on its node");
    }
    let unscheduled = pod.condition("PodScheduled").map(|condition| condition.text("/message")).unwrap_or_default();
    let why = if unscheduled.is_empty() { "its Events say why".into() } else { one_line(unscheduled) };
    Ok(Some(format!("{name} does not start: {why}")))
}
