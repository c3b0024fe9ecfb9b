//! Who owns which fields of an object, as its `metadata.managedFields` says.
//!
//! An API server makes whoever changes a field its owner, and refuses a server-side apply that would change another's
//! field. So merely stopping a Deployment and waking it again would break its owner's next `helm upgrade`. A write may
//! bring a list of managers of its own, and that is how Homeward hands fields back.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use thin_vec::ThinVec;

use super::{
    field_set::{FieldSet, Path},
    id::Name,
    json::Json,
    marks,
};

const MANAGED_FIELDS: &str = "/metadata/managedFields";

/// API servers take this name from our `User-Agent`.
const HOMEWARD: &str = "homeward";

/// Stands for the fields that Homeward has let go of and that had no earlier owner. It owns only the object's name,
/// which nobody can change. An object with no manager at all would not do: its next apply would find every field given
/// to `before-first-apply`, and conflict with that.
const RELEASED: &str = "released";

/// One entry of the list. Objects of one shape have the same fields, and a [`Name`] keeps that text only once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldManager {
    pub name: Name,
    operation: Operation,
    api_version: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    subresource: Option<Name>,
    #[serde(skip)]
    time: Option<jiff::Timestamp>,
    fields: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Operation {
    Apply,
    Update,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FieldManagers(ThinVec<FieldManager>);

impl FieldManager {
    fn parse(entry: &Value) -> Self {
        Self {
            name: entry.text("/manager").into(),
            operation: if entry.text("/operation") == "Apply" { Operation::Apply } else { Operation::Update },
            api_version: entry.text("/apiVersion").into(),
            subresource: entry.at("/subresource").as_str().map(Name::from),
            time: entry.text("/time").parse().ok(),
            fields: serde_json::to_string(entry.at("/fieldsV1")).unwrap_or_default().as_str().into(),
        }
    }

    fn new(name: &str, api_version: &str, fields: &FieldSet) -> Self {
        Self::parse(&json!({"manager": name, "apiVersion": api_version, "fieldsV1": fields.written()}))
    }

    fn written(&self) -> Value {
        json!({
            "manager": self.name,
            "operation": self.operation,
            "apiVersion": self.api_version,
            "subresource": self.subresource,
            "time": self.time,
            "fieldsType": "FieldsV1",
            "fieldsV1": self.fields().written(),
        })
    }

    pub fn fields(&self) -> FieldSet {
        FieldSet::parse(&serde_json::from_str(&self.fields).unwrap_or_default())
    }

    fn with_fields(&self, fields: &FieldSet) -> Self {
        Self { fields: fields.written().to_string().as_str().into(), ..self.clone() }
    }

    /// Whether it uses server-side apply.
    pub fn applies(&self) -> bool {
        self.operation == Operation::Apply
    }

    /// Homeward itself, or Karmada writing for it. Karmada's name here is that of its binary, so it is also known by
    /// the marks that it has written.
    pub fn is_ours(&self) -> bool {
        &*self.name == HOMEWARD
            || self.name.starts_with("karmada-")
            || [marks::WORK_NAME, marks::DIGEST].iter().any(|mark| self.fields.contains(mark))
    }

    fn writes_the_status(&self) -> bool {
        self.subresource.as_deref() == Some("status")
    }

    /// An API server has one entry for each applier, and one for each API version that an updater has used.
    fn is_the_same_as(&self, other: &Self) -> bool {
        (&self.name, self.operation, &self.subresource) == (&other.name, other.operation, &other.subresource)
            && (self.applies() || self.api_version == other.api_version)
    }
}

impl FieldManagers {
    pub fn of(object: &Value) -> Self {
        Self(object.items(MANAGED_FIELDS).iter().map(FieldManager::parse).collect())
    }

    /// A write of `object` then replaces the list. One that has none leaves the list to the server.
    pub fn put(&self, object: &mut Value) {
        if !self.is_empty() {
            object.set(MANAGED_FIELDS, Vec::from_iter(self.0.iter().map(FieldManager::written)));
        }
    }

    /// Has an update of `object` clear the list. The server then skips working out who owns what, which is much of an
    /// update's cost and has no part in whether it is refused. It is for our own Works, and for dry runs.
    pub fn ask_for_none(object: &mut Value) {
        object.set(MANAGED_FIELDS, json!([{}]));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &FieldManager> {
        self.0.iter()
    }

    pub fn include_us(&self) -> bool {
        self.iter().any(FieldManager::is_ours)
    }

    /// Whether a field that nobody owns may be one that Homeward once wrote, and not one that admission added.
    pub fn have_gaps(&self) -> bool {
        self.is_empty() || self.iter().any(|manager| &*manager.name == RELEASED)
    }

    /// Those to hand fields back to later. They have no times, so that storing them twice gives the same record.
    pub fn to_remember(&self) -> Self {
        let others = self.iter().filter(|manager| !manager.is_ours() && !manager.writes_the_status());
        Self(others.map(|manager| FieldManager { time: None, ..manager.clone() }).collect())
    }

    pub fn appliers(mut self) -> Self {
        self.0.retain(FieldManager::applies);
        self
    }

    pub fn our_fields(&self) -> FieldSet {
        let mut fields = FieldSet::default();
        self.iter().filter(|manager| manager.is_ours()).for_each(|manager| fields.add(manager.fields()));
        fields
    }

    /// With all that is ours in one entry of Homeward's, together with `more`. The others keep what `keeps` says.
    pub fn with_ours(&self, api_version: &str, more: FieldSet, keeps: impl Fn(&FieldManager, &Path) -> bool) -> Self {
        let mut ours = self.our_fields();
        ours.add(more);
        let mut managers = ThinVec::new();
        for manager in self.iter().filter(|manager| !manager.is_ours() && &*manager.name != RELEASED) {
            let kept = manager.fields().only(|path| keeps(manager, path));
            managers.extend((!kept.is_empty()).then(|| manager.with_fields(&kept)));
        }
        managers.extend((!ours.is_empty()).then(|| FieldManager::new(HOMEWARD, api_version, &ours)));
        Self(managers)
    }

    /// Without Homeward. Each field of ours goes to those of `former` that had it, or else to nobody.
    pub fn handed_back(&self, former: &Self, api_version: &str) -> Self {
        let ours = self.our_fields();
        let mut unclaimed = ours.clone();
        let mut managers: ThinVec<FieldManager> = self.iter().filter(|manager| !manager.is_ours()).cloned().collect();
        for heir in former.iter() {
            let mut fields = heir.fields().only(|path| ours.contains(path));
            unclaimed = unclaimed.only(|path| !fields.contains(path));
            if let Some(index) = managers.iter().position(|manager| manager.is_the_same_as(heir)) {
                fields.add(managers[index].fields());
                managers[index] = managers[index].with_fields(&fields);
            } else if !fields.is_empty() {
                managers.push(heir.with_fields(&fields));
            }
        }
        let leaves_a_gap = managers.is_empty() || unclaimed.paths().any(Path::is_content);
        if leaves_a_gap && managers.iter().all(|manager| &*manager.name != RELEASED) {
            let name = FieldSet::parse(&json!({"f:metadata": {"f:name": {}}}));
            managers.push(FieldManager::new(RELEASED, api_version, &name));
        }
        Self(managers)
    }

    /// Who has set `pointer`, or else who has written last.
    pub fn writer(&self, pointer: Option<&str>, object: &Value) -> Option<&Name> {
        let has_it = |manager: &FieldManager| {
            pointer.is_some() && manager.fields().paths().any(|path| path.pointer_in(object).as_deref() == pointer)
        };
        let writers = self.iter().filter(|manager| !manager.writes_the_status() && !manager.is_ours());
        writers.max_by_key(|manager| (has_it(manager), manager.time)).map(|manager| &manager.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn managers(entries: &[(&str, &str, Value)]) -> FieldManagers {
        let entry = |(name, operation, spec): &(&str, &str, Value)| json!({"manager": name, "operation": operation, "apiVersion": "v1", "fieldsV1": {"f:spec": spec}});
        FieldManagers(entries.iter().map(|one| FieldManager::parse(&entry(one))).collect())
    }

    #[test]
    fn a_borrowed_field_goes_back_to_who_had_it() {
        let before = managers(&[("helm", "Apply", json!({"f:replicas": {}, "f:paused": {}}))]);
        let now =
            managers(&[("helm", "Apply", json!({"f:paused": {}})), ("homeward", "Update", json!({"f:replicas": {}}))]);
        assert_eq!(now.handed_back(&before, "v1"), before);
    }

    #[test]
    fn an_applier_never_gets_a_field_that_it_did_not_have_since_its_next_apply_would_remove_it() {
        let before = managers(&[("helm", "Apply", json!({"f:paused": {}}))]);
        let now =
            managers(&[("helm", "Apply", json!({"f:paused": {}})), ("homeward", "Update", json!({"f:replicas": {}}))]);
        let after = now.handed_back(&before, "v1");
        assert_eq!(after.0[0], before.0[0]);
        assert!(after.have_gaps() && !after.include_us());
    }
}
