//! What was there before Homeward changed anything. A revert puts it back.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    kinds::{self, Evidence},
    object::{Digest, FieldManagers, GroupKind, Json, ObjectId, Packed, Uid, borrowed::Stamp},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Baseline {
    /// There was no such object.
    Absent,
    /// It was there, and Homeward has not changed it.
    Intact,
    /// The old values of the fields that Homeward has borrowed, as it does to stop a workload.
    Fields(Box<Stamp>),
    /// All of an object that Homeward overwrites or deletes.
    Whole { uid: Uid, digest: Digest, object: Packed },
    /// It had our marks and no record, so the hub was lost. Such an object is never deleted.
    Lost,
}

impl Baseline {
    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Whole { .. })
    }

    /// Whether the original object is still on its cluster, with at most a few fields changed.
    pub fn is_in_place(&self) -> bool {
        matches!(self, Self::Intact | Self::Fields(_))
    }
}

/// How healthy a source was before the move. When it comes back, it need be no healthier than this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PriorHealth {
    pub healthy: bool,
    /// How many of its pods were ready, if it was not healthy.
    pub ready: i64,
    pub evidence: Evidence,
}

/// An object that goes with its owner, and that no controller would make again as it was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owned {
    /// With its UID and its owner references.
    pub object: Packed,
    /// Only its metadata is here, to link it again. A plan runs it or has deleted it, so it has a baseline of its own.
    #[serde(rename = "listed")]
    pub link_only: bool,
    /// It was one run, which had ended. It is kept for a person to read, and is not created again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_run: bool,
    /// Who owned its fields.
    #[serde(default, skip_serializing_if = "FieldManagers::is_empty")]
    pub managers: FieldManagers,
}

impl Owned {
    /// For an object with a baseline of its own: only what is needed to link it to its owners again.
    pub fn link(object: &Packed, uid: &Uid) -> Self {
        let object = object.unpack();
        let mut link = json!({"apiVersion": object.at("/apiVersion"), "kind": object.at("/kind")});
        for field in ["/metadata/name", "/metadata/namespace", "/metadata/ownerReferences"] {
            link.set(field, object.at(field).clone());
        }
        link.set("/metadata/uid", uid.as_str());
        Self { object: Packed::new(link), link_only: true, has_run: false, managers: FieldManagers::default() }
    }

    /// A reference does not say whether the owner is in the object's namespace or in none, so each is here both ways.
    pub fn owners(&self) -> Vec<ObjectId> {
        let object = self.object.unpack();
        let id = self.id();
        let owner = |to: &Value| {
            [&*id.namespace, ""].map(|namespace| ObjectId::new(GroupKind::of(to), namespace, to.text("/name")))
        };
        object.items("/metadata/ownerReferences").iter().flat_map(owner).collect()
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::of(&self.object.unpack())
    }

    pub fn to_baseline(&self) -> Baseline {
        let object = Packed::new(kinds::without_server_fields(self.object.unpack()));
        Baseline::Whole { uid: self.uid(), digest: object.digest(), object }
    }

    pub fn uid(&self) -> Uid {
        self.object.unpack().text("/metadata/uid").into()
    }
}
