//! Writes to Works and members.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use serde_json::Value;

use super::{Executor, namespace, pods, task::Lock, works::own};
use crate::{
    api::{Address, Api, Cause, Error, Result, Write},
    dispatcher,
    kinds::{self, Kind, neighbour::VOLUME_CLAIM},
    object::{FieldManagers, Json, Key, borrowed, marks},
    planner::{self, Batch, Edit, Op, Step},
    work,
    world::{DryRunResult, Gone, Live, Place, Receipt},
};

const CHECKS_AT_ONCE: usize = 8;

fn adapt_to_karmada(content: &mut Value, key: &Key, live: Option<&Live>) {
    // Karmada's update would unset a storage class that the member chose, and the member refuses that.
    if let Some(live) = live
        && key.id.kind == VOLUME_CLAIM.kind()
    {
        kinds::inherit_class(content, &live.object.unpack());
    }
    kinds::as_karmada_stores(content);
}

impl<A: Api> Executor<'_, A> {
    pub(super) async fn batch(&self, Batch { rechecks, steps }: Batch) {
        let reads: Vec<_> = rechecks.iter().map(|(key, seen)| self.check(key, seen)).collect();
        let checked: Result<()> = stream::iter(reads).buffer_unordered(CHECKS_AT_ONCE).try_collect().await;
        let run = async |step: &Step| {
            let result = match &checked {
                Ok(_) => self.step(step).await,
                Err(error) => Err(error.clone()),
            };
            if result.is_ok() && !matches!(step.op, Op::Confirm { .. } | Op::DryRun { .. } | Op::ReadLog(_)) {
                tracing::info!("{} {}", step.op.verb(), step.key);
            }
            if let (Ok(()), Op::Edit(live, edit)) = (&result, &step.op) {
                // This is a courtesy, so a failure is ignored.
                self.tidy_replica_sets(&step.key, live, edit).await.ok();
            }
            self.note_failure(Lock::Key(step.key.clone()), result);
        };
        join_all(steps.iter().map(run)).await;
    }

    /// Whether the object is still as the planner saw it.
    async fn check(&self, key: &Key, seen: &Live) -> Result<()> {
        let unreadable = |error| Error::new(Cause::Unreachable, format!("{key} must be read first: {error}"));
        let fresh = self.read(&Address::member(key, &seen.api_version)).await.map_err(unreadable)?;
        let fresh = fresh.map(|fresh| Arc::new(Live::new(fresh, &self.settings.installation)));
        let same = fresh.is_some_and(|fresh| fresh.judged_by(seen.rule()).is_like(seen));
        if same { Ok(()) } else { Err(Error::new(Cause::Stale, format!("{key} has changed"))) }
    }

    async fn step(&self, Step { key, api_version, identity, op }: &Step) -> Result<()> {
        // Pausing or dropping a Work only writes to the hub, and has to be possible even if the cluster is gone.
        if !matches!(op, Op::SuspendWork(_) | Op::DropWork(_)) {
            self.check_identity(&key.cluster, identity.as_ref()).await?;
        }
        let member = Place::Member(key.cluster.clone());
        let installation = &self.settings.installation;
        match op {
            Op::PutWork { name, manifest, shape, existing, live } => {
                let mut content = shape.content(manifest);
                if self.settings.karmada {
                    adapt_to_karmada(&mut content, key, live.as_deref());
                }
                let mut work = shape.build(content, &key.cluster, name, installation);
                if let Some(live) = live.as_ref().filter(|_| self.settings.karmada) {
                    shape.add_members_fields(&mut work, &live.object.unpack());
                }
                match existing.as_deref().map(own).transpose()? {
                    Some(existing) => self.replace_work(existing, &existing.update(work)).await,
                    None => self.create_work(&work).await,
                }
            }
            Op::SuspendWork(old) => {
                let mut work = own(old)?.whole();
                work.set("/spec/suspendDispatching", true);
                self.write(&Place::Hub, if own(old)?.is_a_draft { Write::Create } else { Write::Replace }, &work)
                    .await
                    .map(drop)
            }
            Op::DropWork(work) => {
                self.delete_and_note(&Place::Hub, &own(work)?.object.unpack(), Gone::Work(work.clone())).await
            }
            Op::Edit(live, edit) => self.edit(key, live, edit).await,
            Op::Recreate { baseline, stop } => {
                self.recreate(&member, planner::resurrect(baseline, stop.as_ref(), installation)).await.map(drop)
            }
            Op::RestoreOwned { owned, uid, skip_refused } => {
                self.restore_owned(&member, owned, uid.is_some(), *skip_refused).await?;
                self.note(|done| done.receipts.push((key.clone(), Receipt::OwnedRestored(uid.clone()))));
                Ok(())
            }
            Op::SkipRuns { cron_job, until } => {
                let mut object = cron_job.object.unpack();
                object.set("/status/lastScheduleTime", format!("{until:.0}"));
                self.write(&member, Write::ReplaceStatus, &object).await.map(drop)
            }
            Op::DeletePod(pod) => self.delete(&member, &pod.object.unpack()).await,
            Op::Delete(live) => {
                self.delete_and_note(&member, &live.object.unpack(), Gone::Member(key.clone(), live.uid.clone())).await
            }
            Op::Sweep(live) => match namespace::residents(self.api, key).await? {
                Some(residents) if residents.is_empty() => self.delete(&member, &live.object.unpack()).await,
                _ => {
                    tracing::warn!("{key} is retained, since it may hold objects that are not Homeward's to delete");
                    self.edit(key, live, &Edit::Retain).await
                }
            },
            Op::Evict { pod, policy, plan, .. } => {
                self.evict(&member, pod, *policy, &format!("the plan {plan} is retiring {key}")).await
            }
            Op::Shield(all) => self.edit_pods(&member, all, pods::shield).await,
            Op::Unmark(all) => self.edit_pods(&member, all, pods::unmark).await,
            Op::DryRun { manifest, shape, live } => {
                let mut object = dispatcher::preview(key, manifest, shape, Some(live), self.settings);
                FieldManagers::ask_for_none(&mut object);
                let refusal = self.dry_run(&Address::member(key, api_version), live, &object).await?;
                let result = DryRunResult { of: (manifest.digest, live.original_digest()), refusal, at: self.now };
                self.note(|done| done.dry_runs.push((key.clone(), result)));
                Ok(())
            }
            Op::StartHook(job) => self.write(&member, Write::Create, &job.unpack()).await.map(drop),
            Op::ReadLog(uid) => {
                self.read_hook_log(key, uid).await;
                Ok(())
            }
            Op::Confirm { work } => {
                // The Work first: once it is known to be gone, no dispatcher can change the object any more.
                let id = work::id(&key.cluster, work);
                self.read(&Address { place: Place::Hub, api_version: work::API_VERSION.into(), id }).await?;
                self.read(&Address::member(key, api_version)).await?;
                self.note(|done| done.confirmed.push(key.clone()));
                Ok(())
            }
        }
    }

    /// Asks the member whether it would let `object` replace `live`. Returns its reason if it would not.
    async fn dry_run(&self, at: &Address, live: &Live, object: &Value) -> Result<Option<String>> {
        match self.api.write(&at.place, Write::DryRun, object).await {
            Ok(_) => Ok(None),
            Err(error) if error.cause == Cause::Refused => Ok(Some(error.message)),
            Err(error) if matches!(error.cause, Cause::Stale | Cause::Unreachable | Cause::Busy) => {
                self.read(at).await.ok();
                Err(error)
            }
            // No dry run is possible, as through Karmada's proxy. Only the known immutable fields can be checked.
            Err(_) => Ok(kinds::immutable_change(&live.object.unpack(), object)),
        }
    }

    async fn edit(&self, key: &Key, live: &Live, edit: &Edit) -> Result<()> {
        let member = Place::Member(key.cluster.clone());
        let object = edit.apply(key, live, &self.settings.installation);
        let written = match edit {
            Edit::Restore { .. } => self.write_baseline(&member, Write::Replace, object).await?,
            _ => self.write(&member, Write::Replace, &object).await?,
        };
        let stripped = || Err(Error::new(Cause::Stripped, "something removes Homeward's marks from it"));
        match edit {
            Edit::Mark { .. } if written.label(marks::INSTALLATION).is_none() => return stripped(),
            Edit::Stamp(Some(_)) if written.annotation(marks::STAMP).is_none() => return stripped(),
            Edit::HandBack(_) if FieldManagers::of(&written).include_us() => {
                return Err(Error::new(Cause::Refused, "something keeps Homeward among its field managers"));
            }
            Edit::Pause(pause) if !pause.borrow.is_set(&written) => {
                let message = "it does not keep all that its pause sets; check the patch against the kind's fields";
                return Err(Error::new(Cause::Refused, message));
            }
            Edit::Weights(weights, _) if !weights.is_set(&written) => {
                let message = "it does not keep the weights that are set; check each path against the kind's fields";
                return Err(Error::new(Cause::Refused, message));
            }
            Edit::Borrow(stop) if !stop.is_set(&written) && Kind::of(&key.id.kind).is_custom() => {
                // The stamp alone would read as a workload that someone has started again.
                self.write(&member, Write::Replace, &borrowed::given_back(written)).await?;
                return Err(Error::new(
                    Cause::Refused,
                    "it does not keep all that its rule's stop sets; correct that in kindRules",
                ));
            }
            Edit::Restore { .. } | Edit::Release | Edit::Retain if live.is_stripped() => {
                self.note(|done| done.receipts.push((key.clone(), Receipt::Unmarked)));
            }
            _ => {}
        }
        Ok(())
    }
}
