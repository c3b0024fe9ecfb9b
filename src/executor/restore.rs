//! Writes baselines back to a member.

use serde_json::Value;

use super::Executor;
use crate::{
    api::{Address, Api, Cause, Error, Result, Write},
    kinds::{self, Kind},
    object::{FieldManagers, Json, borrowed::Stamp, marks},
    planner,
    state::Owned,
    world::Place,
};

const OWNERS: &str = "/metadata/ownerReferences";

impl<A: Api> Executor<'_, A> {
    /// Writes `object` in its own API version, or else in the one that the member stores its kind in. If the member
    /// no longer knows one of its fields, the write is refused, so that the field is not lost.
    pub(super) async fn write_baseline(&self, member: &Place, how: Write, mut object: Value) -> Result<Value> {
        let at = Address::of(member, &object);
        let stored_version = self.api.stored_version(&at).await?;
        let is_stored_version = stored_version == at.api_version;
        if !is_stored_version || !Kind::of(&at.id.kind).is_custom() {
            match self.write(member, how, &object).await {
                Err(error) if error.cause == Cause::Unserved => object.set("/apiVersion", &*stored_version),
                result => return result,
            }
        }
        let result = self.api.write_strictly(member, how, &object).await;
        self.note_write(member, &object, result).await
    }

    pub(super) async fn recreate(&self, member: &Place, object: Value) -> Result<Value> {
        match self.write_baseline(member, Write::Create, object.clone()).await {
            // Its old addresses have been given to another Service meanwhile.
            Err(error) if error.cause == Cause::Refused && error.message.contains("already allocated") => {
                self.write_baseline(member, Write::Create, kinds::unallocated(object)).await
            }
            result => result,
        }
    }

    /// Creates again what the garbage collector took, and links each to those of its owners that exist. Doing this
    /// twice changes nothing.
    pub(super) async fn restore_owned(
        &self,
        member: &Place,
        owned: &[Owned],
        owner_is_back: bool,
        skip_refused: bool,
    ) -> Result<()> {
        for item in owned {
            let Err(error) = self.restore_one(member, item, owner_is_back).await else { continue };
            if !(skip_refused && error.is_refusal()) {
                return Err(Error::new(error.cause, format!("{}, which cannot be restored: {error}", item.id())));
            }
        }
        Ok(())
    }

    async fn restore_one(&self, member: &Place, item: &Owned, owner_is_back: bool) -> Result<()> {
        let baseline = item.object.unpack();
        let is_ours_to_create = !item.link_only && !item.has_run;
        let mut object = match self.read(&Address::of(member, &baseline)).await? {
            // The owner does not wait for it, since the owner may be the operator that takes its finalizer off.
            Some(object) if object.has("/metadata/deletionTimestamp") && is_ours_to_create && owner_is_back => {
                return Err(Error::new(Cause::Busy, "it is still being deleted; look at its finalizers"));
            }
            Some(object) => object,
            None if is_ours_to_create => {
                let object = planner::resurrect(&item.object, None, &self.settings.installation);
                self.recreate(member, object).await?
            }
            None => return Ok(()),
        };
        let mut references = object.items(OWNERS).to_vec();
        for old in baseline.items(OWNERS) {
            if let Some(reference) = self.current_reference(member, old, baseline.text("/metadata/namespace")).await? {
                add_owner(&mut references, reference);
            }
        }
        let managers = FieldManagers::of(&object);
        if is_ours_to_create
            && managers.include_us()
            && object.label(marks::INSTALLATION).is_none()
            && Stamp::of(&object).is_none()
        {
            managers.handed_back(&item.managers, object.text("/apiVersion")).put(&mut object);
        }
        if references != object.items(OWNERS) || FieldManagers::of(&object) != managers {
            object.set(OWNERS, references);
            self.write(member, Write::Replace, &object).await?;
        }
        Ok(())
    }

    /// `old` with the UID that its owner has now. None if there is no such owner, since a reference that leads nowhere
    /// would have the garbage collector take the object again.
    async fn current_reference(&self, member: &Place, old: &Value, namespace: &str) -> Result<Option<Value>> {
        let at = |namespace: &str| Address {
            place: member.clone(),
            ..Address::hub(old.text("/apiVersion"), old.text("/kind"), namespace, old.text("/name"))
        };
        let owner = match self.api.get(&at(namespace)).await {
            Err(error) if matches!(error.cause, Cause::WrongScope { .. }) => self.api.get(&at("")).await?,
            owner => owner?,
        };
        Ok(owner.filter(|owner| !owner.has("/metadata/deletionTimestamp")).map(|owner| {
            let mut reference = old.clone();
            reference.set("/uid", owner.text("/metadata/uid"));
            reference
        }))
    }
}

fn add_owner(references: &mut Vec<Value>, new: Value) {
    let is_the_same = |other: &Value| other.at("/kind") == new.at("/kind") && other.at("/name") == new.at("/name");
    let has_controller = references.iter().any(|other| other.flag("/controller"));
    match references.iter().position(is_the_same) {
        Some(index) => references[index] = new,
        // Another controller has adopted the object, and it can have only one.
        None if has_controller && new.flag("/controller") => {}
        None => references.push(new),
    }
}
