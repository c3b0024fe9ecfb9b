//! Names and identities. All are cheap to clone, and ordered, since their order reaches the output.

use std::{cmp::Ordering, fmt, ops::Deref, str::FromStr};

use internment::ArcIntern;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::Json;

/// Equal names share one allocation. A fleet has few distinct ones, and compares them all the time.
macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(transparent)]
        pub struct $name(#[schemars(with = "String")] ArcIntern<String>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(ArcIntern::from_ref(name))
            }
        }

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> Ordering {
                // Names are short, and often empty. For those, a loop costs less than a call to `memcmp`.
                if self == other { Ordering::Equal } else { self.as_str().bytes().cmp(other.as_str().bytes()) }
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self.as_str(), f)
            }
        }
    };
}

name! {
    /// A part of an object's identity.
    Name
}
name! {
    /// A member cluster: a Karmada cluster, or a context in the members' kubeconfig.
    Cluster
}
name! {
    /// The `metadata.name` of a plan, which is also the name of its Migration.
    PlanName
}
name! {
    /// One incarnation of an object. It changes when the object is deleted and created again.
    Uid
}

impl Default for Name {
    fn default() -> Self {
        "".into()
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

/// A kind, whatever its API version. The core group is the empty string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: Name,
    pub kind: Name,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into() }
    }

    pub fn from_api_version(api_version: &str, kind: &str) -> Self {
        Self::new(api_version.split_once('/').map_or("", |(group, _)| group), kind)
    }

    pub fn of(object: &Value) -> Self {
        Self::from_api_version(object.text("/apiVersion"), object.text("/kind"))
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        &*self.kind == kind && &*self.group == group
    }
}

/// An object, wherever it runs. Its copies on different clusters share this.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    pub kind: GroupKind,
    /// Empty for a cluster-scoped object.
    pub namespace: Name,
    pub name: Name,
}

impl ObjectId {
    pub fn new(kind: GroupKind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &Value) -> Self {
        Self::new(GroupKind::of(object), object.text("/metadata/namespace"), object.text("/metadata/name"))
    }

    pub fn namespace(name: &str) -> Self {
        Self::new(GroupKind::new("", "Namespace"), "", name)
    }

    /// Stands for every object of a kind in a namespace, or in all of them if that is empty.
    /// It sorts directly before those objects.
    pub fn every(kind: GroupKind, namespace: &str) -> Self {
        Self::new(kind, namespace, "")
    }

    pub fn is_every(&self) -> bool {
        self.name.is_empty()
    }

    /// Whether this is `other`, or stands for a set that holds it.
    pub fn covers(&self, other: &Self) -> bool {
        let within = self.namespace.is_empty() || self.namespace == other.namespace;
        self == other || (self.is_every() && self.kind == other.kind && within)
    }

    pub fn is_namespace(&self) -> bool {
        self.kind.is("", "Namespace")
    }

    /// Every Namespace has this ServiceAccount, and gets it again if it is deleted.
    pub fn is_the_default_account(&self) -> bool {
        self.kind.is("", "ServiceAccount") && &*self.name == "default"
    }

    pub fn is_secret(&self) -> bool {
        self.kind.is("", "Secret")
    }

    pub fn on(&self, cluster: &Cluster) -> Key {
        Key { cluster: cluster.clone(), id: self.clone() }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{} {}", self.kind.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind.kind, self.name),
        }
    }
}

/// One copy of an object. Each Key has at most one baseline and one Work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Key {
    pub cluster: Cluster,
    pub id: ObjectId,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.id, self.cluster)
    }
}

/// The stored form. Kubernetes allows a slash in none of the parts.
impl From<Key> for String {
    fn from(Key { cluster, id }: Key) -> Self {
        format!("{cluster}/{}/{}/{}/{}", id.kind.group, id.kind.kind, id.namespace, id.name)
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.splitn(5, '/').collect::<Vec<_>>()[..] {
            [cluster, group, kind, namespace, name] => {
                Ok(ObjectId::new(GroupKind::new(group, kind), namespace, name).on(&cluster.into()))
            }
            _ => Err(format!("{text:?} is not cluster/group/kind/namespace/name")),
        }
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// RFC 1123, as Kubernetes has it for namespaces.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_dns_subdomain(name)
}

/// RFC 1123, as Kubernetes has it for most object names.
pub fn is_dns_subdomain(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let part = |part: &str| !part.is_empty() && part.chars().all(allowed) && part.trim_matches('-') == part;
    name.len() <= 253 && name.split('.').all(part)
}
