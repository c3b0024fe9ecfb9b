//! Whose field it is. An update replaces what Homeward has written and what someone has edited by hand. It keeps what
//! admission or another controller has added.
//!
//! Server-side apply draws the same line, and this reads the same `managedFields`. But an apply cannot undo a hand
//! edit or take an object over in one write, so its dry run could not show those in a diff.
//!
//! The object's own `metadata` and `status` are left to [`crate::kinds::merge`].

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::{
    kinds::{self, Kind, schema::merge_key},
    object::{
        FieldManager, FieldManagers, GroupKind, Json,
        field_set::{FieldSet, Path, position_by_keys},
        json::child,
    },
    world::{Live, Rival},
};

/// What `kubectl rollout restart` sets in a pod template. Taking it out would restart the pods a second time.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// How the names begin of the tools with which people edit objects, or deploy whole ones.
const EDITORS: [&str; 6] = ["kubectl", "k9s", "curl", "helm", "argocd-controller", "kustomize-controller"];

/// A server fills these in as `{}` where a manifest leaves them out. Owning one is not owning what is put into it.
const EMPTY_BY_DEFAULT: [&str; 2] = ["resources", "securityContext"];

const NOT_CONTENT: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

/// One manifest, beside the object that it is to be written over.
pub struct Ownership<'a> {
    /// Without the fields that are left to the member.
    declared: &'a Value,
    live: &'a Live,
    object: Value,
    /// The managers whose changes are undone.
    rivals: Vec<&'a FieldManager>,
}

/// What is known of the fields of the member's object, each by its JSON pointer there.
#[derive(Default)]
struct Owners {
    /// Homeward's, or a rival's.
    replaced: BTreeSet<String>,
    others: BTreeSet<String>,
    /// The names of the keys of each list that has some.
    keys: BTreeMap<String, Vec<String>>,
    /// A field that nobody owns was added by admission, which runs after the server has noted who wrote what.
    keeps_unowned: bool,
}

impl<'a> Ownership<'a> {
    pub fn new(declared: &'a Value, live: &'a Live) -> Self {
        let mut ownership = Self { declared, live, object: live.object.unpack(), rivals: Vec::new() };
        let others = live.managers.iter().filter(|manager| !manager.is_ours());
        ownership.rivals = others.filter(|manager| ownership.is_a_rival(manager)).collect();
        ownership
    }

    /// A rival is a person's tool, or anything else that has set a declared field. Its edit is undone whole.
    fn is_a_rival(&self, manager: &FieldManager) -> bool {
        if EDITORS.iter().any(|editor| manager.name.starts_with(editor)) {
            return true;
        }
        let fields = manager.fields();
        let is_a_takeover = !self.live.is_marked();
        fields.paths().filter(|path| path.is_content() && !path.is_a_key()).any(|path| {
            let declared = path.value_in(self.declared);
            if fields.has_children_of(path) || path.name().is_none() {
                // Whoever made a map that is declared is taken to be who deployed the object.
                return is_a_takeover && !manager.applies() && declared.is_object() && path.name().is_some();
            }
            // An applier that sets the declared value merely shares the field.
            let agrees = || manager.applies() && kinds::has_all_of(path.value_in(&self.object), declared);
            !declared.is_null() && (is_a_takeover || !agrees())
        })
    }

    /// Whether `manager` keeps this field of its own through an update.
    fn keeps(&self, manager: &FieldManager, path: &Path) -> bool {
        !self.rivals.contains(&manager) || !path.is_content() || path.name() == Some(RESTARTED_AT)
    }

    /// Whether the object has all of `wanted`, and no rival has changed or added anything.
    pub fn is_intact(&self, wanted: &Value) -> bool {
        self.rival(wanted).is_none()
    }

    /// Who has made the object differ from `wanted`. None if it does not.
    pub fn rival(&self, wanted: &Value) -> Option<Rival> {
        let mut wanted = kinds::clean(wanted.clone());
        kinds::respell_quantities(&mut wanted, &self.object);
        let edit_by = |rival: &&FieldManager| {
            let fields = rival.fields();
            let mut leaves = fields.paths().filter(|path| !self.keeps(rival, path) && !fields.has_children_of(path));
            let edited = leaves.find(|path| path.value_in(&self.object) != path.value_in(&wanted))?;
            Some((rival.name.to_string(), edited.pointer_in(&self.object).unwrap_or_default()))
        };
        let name_and_field = self.rivals.iter().find_map(edit_by);
        (name_and_field.is_some() || !kinds::has_all_of(&self.object, &wanted)).then_some(Rival { name_and_field })
    }

    /// The fields that are not declared, and that an update keeps for another manager.
    pub fn additions(&self) -> Vec<String> {
        let mut additions = Vec::new();
        for manager in self.live.managers.iter().filter(|manager| !manager.is_ours()) {
            let fields = manager.fields().only(|path| path.is_content() && self.keeps(manager, path));
            let added =
                fields.paths().filter(|path| !fields.has_children_of(path) && path.value_in(self.declared).is_null());
            additions.extend(added.filter_map(|path| path.pointer_in(&self.object)));
        }
        additions
    }

    /// Adds to `wanted` what is the member's, and says in it who owns what from now on.
    pub fn complete(&self, wanted: &mut Value) {
        let owners = self.owners();
        if let Some(wanted) = wanted.as_object_mut() {
            for (name, value) in self.object.fields("").filter(|(name, _)| !NOT_CONTENT.contains(&name.as_str())) {
                owners.overlay_field(wanted, name, value, "");
            }
        }
        if let Some(managers) = self.managers_after_the_write() {
            managers.put(wanted);
        }
    }

    /// A write makes us the owner only of what it changes. So the rest of the manifest, and what the rivals had, is
    /// claimed outright. Otherwise such a field would stay when a later manifest drops it.
    fn managers_after_the_write(&self) -> Option<FieldManagers> {
        let managers = &self.live.managers;
        let mut claimed = FieldSet::default();
        for rival in &self.rivals {
            claimed.add(rival.fields().only(|path| !self.keeps(rival, path)));
        }
        if !self.live.is_marked() || managers.have_gaps() {
            claimed.add(fields_of(self.declared));
        }
        let changes_hands = !claimed.is_empty() && !managers.is_empty();
        changes_hands
            .then(|| managers.with_ours(&self.live.api_version, claimed, |manager, path| self.keeps(manager, path)))
    }

    fn owners(&self) -> Owners {
        let mut owners = Owners { keeps_unowned: !self.live.managers.have_gaps(), ..Owners::default() };
        for manager in self.live.managers.iter() {
            for path in manager.fields().paths().filter(|path| path.is_content()) {
                let stays = !manager.is_ours() && self.keeps(manager, path);
                let pointers = if stays { &mut owners.others } else { &mut owners.replaced };
                pointers.extend(path.pointer_in(&self.object));
                let lists = path.keyed_lists();
                owners.keys.extend(lists.filter_map(|(list, keys)| Some((list.pointer_in(&self.object)?, keys))));
            }
        }
        owners
    }
}

fn has_below(pointers: &BTreeSet<String>, pointer: &str) -> bool {
    let prefix = format!("{pointer}/");
    pointers.range(prefix.clone()..).next().is_some_and(|next| next.starts_with(&prefix))
}

fn has_at_or_below(pointers: &BTreeSet<String>, pointer: &str) -> bool {
    pointers.contains(pointer) || has_below(pointers, pointer)
}

impl Owners {
    /// `wanted` and `live` are the same field in the manifest and on the member, where it is at `pointer`.
    fn overlay(&self, wanted: &mut Value, live: &Value, pointer: &str) {
        match wanted {
            Value::Object(wanted) if !self.is_owned_as_a_whole(pointer) => {
                for (name, value) in live.fields("") {
                    self.overlay_field(wanted, name, value, pointer);
                }
            }
            Value::Array(wanted) => self.overlay_items(wanted, live.items(""), pointer),
            _ => {}
        }
    }

    fn overlay_field(&self, wanted: &mut Map<String, Value>, name: &str, live: &Value, parent: &str) {
        let pointer = child(parent, name);
        match wanted.get_mut(name).filter(|declared| !declared.is_null()) {
            Some(declared) => self.overlay(declared, live, &pointer),
            None => wanted.extend(self.members_part(live, &pointer).map(|part| (name.to_owned(), part))),
        }
    }

    /// An item that the member has added keeps its place, since a pod template in another order is another template.
    fn overlay_items(&self, wanted: &mut Vec<Value>, live: &[Value], list: &str) {
        let Some(names) = self.keys.get(list) else { return };
        let mut place = 0;
        for (index, item) in live.iter().enumerate() {
            let pointer = format!("{list}/{index}");
            let keys = names.iter().map(|name| (name, item[name].clone())).collect();
            if let Some(found) = position_by_keys(wanted, &keys) {
                self.overlay(&mut wanted[found], item, &pointer);
                place = place.max(found + 1);
            } else if self.is_all_the_members(&pointer) {
                wanted.insert(place, item.clone());
                place += 1;
            }
        }
    }

    /// Such as a selector, of which no part can have another owner.
    fn is_owned_as_a_whole(&self, pointer: &str) -> bool {
        let both = [&self.replaced, &self.others];
        both.iter().any(|pointers| pointers.contains(pointer))
            && !both.iter().any(|pointers| has_below(pointers, pointer))
            && !pointer.rsplit('/').next().is_some_and(|name| EMPTY_BY_DEFAULT.contains(&name))
    }

    fn is_all_the_members(&self, pointer: &str) -> bool {
        let is_also_anothers = self.others.contains(pointer) && !has_below(&self.replaced, pointer);
        let is_not_ours = !has_at_or_below(&self.replaced, pointer);
        is_also_anothers || (is_not_ours && (self.keeps_unowned || has_below(&self.others, pointer)))
    }

    /// What stays of a field that the manifest does not have.
    fn members_part(&self, live: &Value, pointer: &str) -> Option<Value> {
        if self.is_all_the_members(pointer) {
            return Some(live.clone());
        }
        // With only a part of ours taken out, what admission has added might make no sense. So that goes too.
        let was_empty = !has_below(&self.replaced, pointer) && !self.is_owned_as_a_whole(pointer);
        if !has_below(&self.others, pointer) && !was_empty {
            return None;
        }
        let empty = if live.is_array() { Value::Array(Vec::new()) } else { Value::Object(Map::new()) };
        let mut part = empty.clone();
        self.overlay(&mut part, live, pointer);
        (part != empty).then_some(part)
    }
}

/// The fields of a manifest, as far as they can be named without its schema.
fn fields_of(manifest: &Value) -> FieldSet {
    fn gather(value: &Value, path: Path, pointer: &str, built_in: bool, set: &mut FieldSet) {
        match (value, merge_key(pointer).filter(|_| built_in)) {
            (Value::Object(fields), _) if !fields.is_empty() => {
                for (name, field) in fields {
                    gather(field, path.field(name), &child(pointer, name), built_in, set);
                }
            }
            (Value::Array(items), Some(key)) => {
                for (index, item) in items.iter().enumerate() {
                    let path = path.item(&keys_of(item, key));
                    gather(item, path.clone(), &format!("{pointer}/{index}"), built_in, set);
                    set.insert(path);
                }
            }
            (Value::Null, _) => {}
            _ => set.insert(path),
        }
    }
    let built_in = !Kind::of(&GroupKind::of(manifest)).is_custom();
    let mut set = FieldSet::default();
    for (name, value) in manifest.fields("").filter(|(name, _)| !NOT_CONTENT.contains(&name.as_str())) {
        gather(value, Path::default().field(name), &child("", name), built_in, &mut set);
    }
    set
}

/// Two lists have a second key, which a strategic merge patch does not use.
fn keys_of(item: &Value, merge_key: &str) -> Value {
    let mut keys = Map::from_iter([(merge_key.to_owned(), item[merge_key].clone())]);
    match merge_key {
        "port" | "containerPort" => keys.insert("protocol".into(), item["protocol"].as_str().unwrap_or("TCP").into()),
        "topologyKey" => keys.insert("whenUnsatisfiable".into(), item["whenUnsatisfiable"].clone()),
        _ => None,
    };
    keys.into()
}

#[cfg(test)]
mod tests;
