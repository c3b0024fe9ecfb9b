//! Failed calls, sorted by what the caller should do about them.

use kube::{client::AuthError, core::Status};

use crate::words::one_line;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub cause: Cause,
    /// Safe to show: it holds no Secret's value.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No answer, or a passing fault. A write may have happened all the same.
    Unreachable,
    /// Too many requests, or a disruption budget. Nothing has happened.
    Busy,
    /// There is no way to reach the cluster.
    NoRoute,
    /// The object has changed since it was read, or a watch has expired.
    Stale,
    NotFound,
    /// RBAC.
    Forbidden,
    /// Validation or admission.
    Refused,
    /// A strict write has fields that the server does not know. The message names them.
    UnknownFields,
    /// The write was made, and something took our marks off it.
    Stripped,
    /// The answer is longer than the call allows.
    TooLarge,
    /// The server has no such kind.
    Unserved,
    /// The kind is namespaced, or is not, against what was assumed.
    WrongScope {
        namespaced: bool,
    },
}

impl Error {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }

    pub fn is_refusal(&self) -> bool {
        use Cause::{Forbidden, NotFound, Refused, UnknownFields, Unserved};
        matches!(self.cause, Refused | Forbidden | NotFound | UnknownFields | Unserved)
    }

    /// Whether the same call may well work later.
    pub fn may_pass(&self) -> bool {
        matches!(self.cause, Cause::Unreachable | Cause::Busy | Cause::Stale)
    }

    /// With `secret`, the server's own words are withheld. It may echo a value in any encoding, or only part of
    /// one, so no filter could be trusted.
    pub(super) fn from_kube(error: kube::Error, secret: bool) -> Self {
        match error {
            kube::Error::Api(status) => Self::from_status(&status, secret),
            kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => Self::unreadable(),
            error => {
                let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                // What a credential plugin printed may be a token.
                let message = match chain.clone().find_map(|error| error.downcast_ref::<AuthError>()) {
                    Some(AuthError::AuthExecStart(why)) => {
                        format!("the kubeconfig's credential plugin cannot be run: {why}; install it")
                    }
                    Some(AuthError::ReadTokenFile(why, file)) => {
                        format!("{}: {why}; check the kubeconfig's tokenFile", file.display())
                    }
                    Some(AuthError::Oidc(_)) => "the kubeconfig's OIDC token has expired, and cannot be refreshed; \
                                                 log in again, or use a credential plugin such as kubelogin"
                        .into(),
                    Some(_) => "the kubeconfig's credential plugin gave no credential; try it by hand".into(),
                    None => chain.last().map(ToString::to_string).unwrap_or_default(),
                };
                Self::new(Cause::Unreachable, message)
            }
        }
    }

    pub(super) fn unreadable() -> Self {
        Self::new(Cause::Unreachable, "the answer is not what an API server sends")
    }

    pub(super) fn from_status(status: &Status, secret: bool) -> Self {
        let rbac = status.message.contains(" is forbidden: User \"") && status.message.contains("\" cannot ");
        // A webhook chooses the code of its own refusal, and may choose one that would mean "try again".
        let denied = status.message.starts_with("admission webhook ") && status.message.contains("denied the request");
        let cause = match status.code {
            _ if denied => Cause::Refused,
            400 if status.message.contains("strict decoding error") => Cause::UnknownFields,
            409 | 410 => Cause::Stale,
            404 => Cause::NotFound,
            429 => Cause::Busy,
            403 if rbac => Cause::Forbidden,
            400 | 403 | 405 | 413 | 415 | 422 => Cause::Refused,
            _ => Cause::Unreachable,
        };
        let name = http::StatusCode::from_u16(status.code).map_or(status.code.to_string(), |code| code.to_string());
        let message = match cause {
            _ if status.code == 401 => format!("{name}; check the kubeconfig's credentials"),
            Cause::Forbidden if secret => format!("{name}; grant the permission to write this"),
            _ if secret => format!("{name} (the server's message is withheld, since it may quote a Secret)"),
            _ if status.message.is_empty() => name,
            Cause::Forbidden => format!("{}; grant that permission", one_line(&status.message)),
            _ => one_line(&status.message),
        };
        Self { cause, message }
    }
}
