//! Whether each workload's pods would be admitted, found by a dry run of one of them.
//!
//! A dry run of the Deployment would pass: Pod Security and most policies act only on pods.
//!
//! A dry run needs its Namespace, and before the first write that may not exist, or not have its labels yet. Other
//! Namespaces then stand in for it, and only what does not depend on the difference is believed.

use serde_json::Value;

use super::{
    case::{Case, Object, WITHHELD},
    reading::Listed,
};
use crate::{
    api::{Api, Cause, Error, Write},
    kinds::{
        Kind, classes,
        neighbour::{NAMESPACE, PRIORITY_CLASS, RUNTIME_CLASS},
    },
    object::{Cluster, Json, ObjectId, json::LABELS, marks},
    state::{Check, Finding},
    world::{Found, Place},
};

const STAND_IN: &str = "default";
const POD_SECURITY_LABELS: [&str; 2] =
    ["pod-security.kubernetes.io/enforce", "pod-security.kubernetes.io/enforce-version"];

/// Who has refused a pod, as the server's words tell.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Refuser {
    PodSecurity,
    /// A webhook or a ValidatingAdmissionPolicy. It may or may not cover every namespace.
    Policy,
    /// A quota that is full. The pods that fill it may be this workload's own, so quotas have a check of their own.
    FullQuota,
    /// The Namespace's other rules, such as a LimitRange, and the pod's own validation.
    Other,
}

impl Refuser {
    fn of(refusal: &Error) -> Self {
        let says = |words: &str| refusal.message.contains(words);
        if says("violates PodSecurity") {
            Self::PodSecurity
        } else if says("admission webhook") || says("ValidatingAdmissionPolicy") {
            Self::Policy
        } else if says("exceeded quota") || says("status unknown for quota") {
            Self::FullQuota
        } else {
            Self::Other
        }
    }
}

pub async fn pods_are_admitted(api: &impl Api, case: &Case<'_>, found: &mut Found) {
    for object in &case.objects {
        let Some(pod) = object.untried_pod() else { continue };
        let Some(namespaces) = case.listed(&NAMESPACE.kind(), Check::Admission, found) else { return };
        let trial = Trial { case, object, pod: without_missing_classes(case, pod), namespaces };
        if let Err((cluster, error)) = trial.run(api, found).await {
            let why = if marks::holds_a_secret(&object.content) { WITHHELD.into() } else { error.to_string() };
            found.findings.push(Finding::not_run(Check::Admission, cluster, why));
            found.is_incomplete |= cluster == case.target && error.may_pass();
            // The other workloads would get the same answer.
            if matches!(error.cause, Cause::Forbidden | Cause::NoRoute | Cause::Unreachable) {
                return;
            }
        }
    }
}

/// Admission would stop at a class that is missing. That has its own finding, unless it is still to come.
fn without_missing_classes(case: &Case<'_>, mut pod: Value) -> Value {
    for class in classes::named_by(&pod) {
        let there = case.reading.lists.get(&class.kind).and_then(|listed| listed.as_ref().ok());
        if there.is_some_and(|there| there.contains_key(&class)) {
            continue;
        }
        if class.kind == PRIORITY_CLASS.kind() {
            pod.unset("/spec/priorityClassName");
            pod.unset("/spec/priority");
        } else if class.kind == RUNTIME_CLASS.kind() {
            pod.unset("/spec/runtimeClassName");
            pod.unset("/spec/overhead");
        }
    }
    pod
}

struct Answer {
    refusal: Option<Error>,
    /// Its ServiceAccount is not there yet, so the pod was tried with the default one.
    lacked_its_account: bool,
}

struct Trial<'a> {
    case: &'a Case<'a>,
    object: &'a Object<'a>,
    pod: Value,
    namespaces: &'a Listed,
}

impl<'a> Trial<'a> {
    /// An error is a dry run that could not be made on that cluster.
    async fn run(&self, api: &impl Api, found: &mut Found) -> Result<(), (&'a Cluster, Error)> {
        let target = self.case.target;
        let own = self.active(&self.object.id.namespace);
        let Some(tried_in) = own.or_else(|| self.active(STAND_IN)) else { return Ok(()) };
        let has_its_labels = pod_security(tried_in) == self.pod_security_to_come();
        let Answer { refusal, lacked_its_account } = self.dry_run(api, target, tried_in.text("/metadata/name")).await?;
        let is_as_it_will_be = own.is_some_and(|own| self.has_the_planned_labels(own)) && !lacked_its_account;
        // The health of any other workload will show whether its pods are admitted.
        let is_proven_later = Kind::of(&self.object.id.kind).keeps_pods_running() && !self.object.manifest.stopped;
        found.is_provisional |= !is_as_it_will_be && !is_proven_later;

        if let Some(refusal) = refusal {
            let refuser = Refuser::of(&refusal);
            let is_certain = match refuser {
                Refuser::PodSecurity => has_its_labels,
                Refuser::Policy => is_as_it_will_be,
                Refuser::FullQuota => false,
                Refuser::Other => own.is_some() && !lacked_its_account && !self.awaits_its_limits(),
            };
            if is_certain {
                self.refused(&refusal, found);
                return Ok(());
            }
            if refuser == Refuser::Policy && (own.is_some() || !is_for_being_in_the_stand_in(&refusal)) {
                self.may_be_refused(&refusal, found);
            }
        }
        if has_its_labels { Ok(()) } else { self.try_pod_security(api, found).await }
    }

    /// Asks in any Namespace that enforces what the pod's own is to: on the target, or else on the source.
    async fn try_pod_security(&self, api: &impl Api, found: &mut Found) -> Result<(), (&'a Cluster, Error)> {
        let wanted = self.pod_security_to_come();
        if wanted[0].is_none_or(|level| level == "privileged") {
            return Ok(());
        }
        let is_like_it = |namespace: &&Value| is_active(namespace) && pod_security(namespace) == wanted;
        let original = self.namespace().and_then(|own| Some(own.on_the_source.as_ref()?.object.unpack()));
        let on_the_target = self.namespaces.values().find(is_like_it).map(|like| (self.case.target, like));
        let on_the_source = self.case.incoming.source.as_ref().zip(original.as_ref().filter(is_like_it));
        let Some((cluster, like)) = on_the_target.or(on_the_source) else {
            let why = format!("no Namespace has the Pod Security labels of {} yet", self.object.id.namespace);
            return Err((self.case.target, Error::new(Cause::NotFound, why)));
        };
        let refusal = self.dry_run(api, cluster, like.text("/metadata/name")).await?.refusal;
        if let Some(refusal) = refusal.filter(|refusal| Refuser::of(refusal) == Refuser::PodSecurity) {
            self.refused(&refusal, found);
        }
        Ok(())
    }

    async fn dry_run(
        &self,
        api: &impl Api,
        cluster: &'a Cluster,
        namespace: &str,
    ) -> Result<Answer, (&'a Cluster, Error)> {
        let place = Place::Member(cluster.clone());
        let lacks_its_account = |error: &Error| error.message.contains("error looking up service account");
        let mut pod = self.pod.clone();
        pod.set("/metadata/namespace", namespace);
        let mut answer = api.write(&place, Write::DryCreate, &pod).await;
        let lacked_its_account = answer.as_ref().is_err_and(lacks_its_account);
        if lacked_its_account {
            pod.unset("/spec/serviceAccountName");
            pod.unset("/spec/serviceAccount");
            answer = api.write(&place, Write::DryCreate, &pod).await;
        }
        match answer {
            Ok(_) => Ok(Answer { refusal: None, lacked_its_account }),
            Err(error) if error.message.contains("does not support dry run") || lacks_its_account(&error) => {
                Err((cluster, error))
            }
            Err(error) if error.cause == Cause::Refused => Ok(Answer { refusal: Some(error), lacked_its_account }),
            Err(error) => Err((cluster, error)),
        }
    }

    fn refused(&self, refusal: &Error, found: &mut Found) {
        let message =
            format!("{} would refuse its pods: {}; change the pod, or that rule", self.case.target, reason(refusal));
        found.findings.push(self.case.blocker(Check::Admission, self.object, message));
    }

    fn may_be_refused(&self, refusal: &Error, found: &mut Found) {
        let message = format!(
            "{} may refuse its pods, as it does before their Namespace and account are set up: {}; change the pod, or that rule",
            self.case.target,
            reason(refusal)
        );
        found.findings.push(self.case.warning(Check::Admission, self.object, message));
    }

    fn active(&self, name: &str) -> Option<&'a Value> {
        self.namespaces.get(&ObjectId::namespace(name)).filter(|namespace| is_active(namespace))
    }

    fn namespace(&self) -> Option<&'a Object<'a>> {
        self.case.own(&ObjectId::namespace(&self.object.id.namespace))
    }

    /// The plan's labels go over those that the Namespace has.
    fn pod_security_to_come(&self) -> [Option<&'a str>; 2] {
        let planned = self.namespace().map(|namespace| &namespace.content);
        let there = self.active(&self.object.id.namespace);
        POD_SECURITY_LABELS.map(|key| [planned, there].into_iter().flatten().find_map(|one| one.label(key)))
    }

    /// A policy may cover a Namespace, or spare it, by any of those.
    fn has_the_planned_labels(&self, there: &Value) -> bool {
        let mut planned = self.namespace().into_iter().flat_map(|namespace| namespace.content.fields(LABELS));
        planned.all(|(key, value)| there.label(key) == value.as_str())
    }

    /// A LimitRange of the plan's may yet give the pod the limits that a quota asks for.
    fn awaits_its_limits(&self) -> bool {
        self.case.objects.iter().any(|other| other.id.kind.is("", "LimitRange") && other.on_the_target.is_none())
    }
}

/// A common policy refuses every pod in `default` for being there. Others only name the pod, as in `Pod/default/web`.
fn is_for_being_in_the_stand_in(refusal: &Error) -> bool {
    refusal.message.replace(&format!("/{STAND_IN}/"), "").contains(STAND_IN)
}

fn is_active(namespace: &Value) -> bool {
    !namespace.has("/metadata/deletionTimestamp")
}

fn pod_security(namespace: &Value) -> [Option<&str>; 2] {
    POD_SECURITY_LABELS.map(|key| namespace.label(key))
}

/// Without the pod's name, which is another in each dry run.
fn reason(refusal: &Error) -> &str {
    let starts = ["\" is forbidden: ", "\" is invalid: "];
    starts.iter().find_map(|start| refusal.message.split_once(start)).map_or(&refusal.message, |(_, reason)| reason)
}
