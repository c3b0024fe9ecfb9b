//! The names of Works. Karmada recreates a deleted object only if its Work has the name that Karmada would give it.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use crate::object::{Cluster, Digest, Key, ObjectId, is_dns_subdomain, json::fnv1a};

pub fn karmada_name(id: &ObjectId) -> String {
    const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
    let name = id.name.replace(':', ".").to_lowercase();
    let hashed = match &*id.namespace {
        "" => format!("{name}-{}", id.kind.kind),
        namespace => format!("{namespace}-{name}-{}", id.kind.kind),
    };
    let decimal = fnv1a(hashed.to_lowercase().bytes()).to_string();
    let hash: String = decimal.bytes().map(|digit| char::from(ALPHABET[usize::from(digit) % ALPHABET.len()])).collect();
    format!("{name}-{hash}")
}

/// For when Karmada's name is too long, not valid, or taken: it ignores the API group, so it can collide.
fn own_name(id: &ObjectId) -> String {
    let legible = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = id.kind.kind.chars().chain(['-']).chain(id.name.chars()).map(legible).take(100).collect();
    let identity = format!("{}/{}/{}/{}", id.kind.group, id.kind.kind, id.namespace, id.name);
    format!("{}-{}", stem.trim_matches('-'), Digest::of_bytes(identity.as_bytes()))
}

/// The names of the Works of `keys`, where none exist yet.
pub fn names<'a>(keys: impl IntoIterator<Item = &'a Key> + Clone) -> HashMap<&'a Key, String> {
    let mut names = unusual_names(keys.clone(), |_, _| false);
    for key in keys {
        names.entry(key).or_insert_with(|| karmada_name(&key.id));
    }
    names
}

/// Names only those Works that cannot have Karmada's name. Where two would collide, the first keeps it.
pub fn unusual_names<'a>(
    keys: impl IntoIterator<Item = &'a Key>,
    is_taken: impl Fn(&Cluster, &str) -> bool,
) -> HashMap<&'a Key, String> {
    // An object has the same name on every cluster, so that is worked out once.
    let mut valid_names: HashMap<&ObjectId, Option<Rc<str>>> = HashMap::new();
    let mut given = HashSet::new();
    let mut unusual = HashMap::new();
    for key in keys {
        let name = valid_names.entry(&key.id).or_insert_with(|| {
            let name = karmada_name(&key.id);
            is_dns_subdomain(&name).then(|| name.into())
        });
        let is_usable =
            name.clone().is_some_and(|name| !is_taken(&key.cluster, &name) && given.insert((&key.cluster, name)));
        if !is_usable {
            unusual.insert(key, own_name(&key.id));
        }
    }
    unusual
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(keys: &[&str]) -> Vec<String> {
        let keys: Vec<Key> = keys.iter().map(|key| key.parse().unwrap()).collect();
        let names = names(&keys);
        keys.iter().map(|key| names[key].clone()).collect()
    }

    #[test]
    fn works_have_the_names_that_karmada_gives_them() {
        let keys = [
            "c/apps/Deployment/default/nginx",
            "c//ConfigMap/shop/settings",
            "c/rbac.authorization.k8s.io/ClusterRole//system:Viewer",
            "c//Namespace//shop",
        ];
        assert_eq!(
            named(&keys),
            ["nginx-687f7fb96f", "settings-5bcb6f9b88", "system.viewer-68f59547f", "shop-55c4c4674c"]
        );
    }

    #[test]
    fn names_that_karmada_cannot_give_are_valid_and_distinct() {
        let long = |last: char| format!("c//ConfigMap/shop/{}{last}", "a".repeat(252));
        let keys = [
            &long('a')[..],
            &long('b'),
            "c/one.example/Widget/shop/w",
            "c/two.example/Widget/shop/w",
            "c/rbac.authorization.k8s.io/ClusterRole//R&D team",
            "c/rbac.authorization.k8s.io/ClusterRole//viewer",
            "c/rbac.authorization.k8s.io/ClusterRole//Viewer",
        ];
        let names = named(&keys);
        assert!(names.iter().all(|name| is_dns_subdomain(name)), "{names:?}");
        assert_eq!(names.iter().collect::<HashSet<_>>().len(), keys.len());
    }
}
