//! The facts in an object's record that have two states. Each is stored as a boolean, as format 1 had it.

use serde::{Deserialize, Serialize};

/// Defines an enum whose first variant is stored as `false` and whose second is stored as `true`.
macro_rules! stored_as_boolean {
    ($(#[$doc:meta])* $name:ident { $(#[$no_doc:meta])* $no:ident, $(#[$yes_doc:meta])* $yes:ident, }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(from = "bool", into = "bool")]
        pub enum $name {
            $(#[$no_doc])*
            #[default]
            $no,
            $(#[$yes_doc])*
            $yes,
        }

        impl From<bool> for $name {
            fn from(stored: bool) -> Self {
                if stored { Self::$yes } else { Self::$no }
            }
        }

        impl From<$name> for bool {
            fn from(state: $name) -> Self {
                state == $name::$yes
            }
        }
    };
}

stored_as_boolean! {
    /// How far Homeward has got with the record's aim.
    AimProgress {
        UnderWay,
        /// The object has been seen as the aim wants it. If it is otherwise later, someone else has changed it.
        Reached,
    }
}

stored_as_boolean! {
    /// Whose content the object has.
    Content {
        AsFound,
        /// It has been seen with a Work's content. It stays ours if someone strips its marks.
        Ours,
    }
}

stored_as_boolean! {
    /// Which way the object goes when its plan is reverted.
    Side {
        /// It was moved to. Going back takes it down.
        Away,
        /// It was a source when Homeward first met it, or is the only copy from before. Going back brings it up, and
        /// waits for it.
        Home,
    }
}

stored_as_boolean! {
    /// Whether it ran pods when Homeward first met it.
    FoundAs {
        NotRunning,
        Running,
    }
}

stored_as_boolean! {
    /// What happens to it when the last plan lets go.
    OnRemoval {
        AsThePlanSays,
        /// A plan that shared it has let go with `preserve`. That wish outlasts the plan.
        Preserve,
    }
}

stored_as_boolean! {
    /// Whether our labels and annotations survive a write.
    Marks {
        Stay,
        /// A webhook takes them off, so the object is known as ours by its UID alone.
        Stripped,
    }
}

stored_as_boolean! {
    /// Whether its volumes have the application's latest writes.
    Volumes {
        Current,
        /// It was retired with `volumeData: Migrated`, so they have missed whatever was written since.
        Outdated,
    }
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
