//! Calls that a move would cut. They are warnings, since a name in a setting may never be used.

use super::case::Case;
use crate::{
    kinds::{calls::Services, neighbour::SERVICE},
    object::ObjectId,
    state::{Check, Finding, Severity},
    world::Found,
};

pub fn callees_are_there(case: &Case<'_>, found: &mut Found) {
    let none = Services::default();
    let on_the_source = match case.source() {
        Some((source, read)) => read.services.as_ref().unwrap_or_else(|error| {
            found.findings.push(Finding::not_run(Check::Call, source, error));
            &none
        }),
        None => &none,
    };
    for object in &case.objects {
        for service in on_the_source.called_by(&object.with_its_settings()) {
            let Some(there) = case.listed(&SERVICE.kind(), Check::Call, found) else { return };
            let is_leaving = case.source().is_some_and(|(_, read)| read.leaving.contains(&service));
            if !there.contains_key(&service) && !is_leaving && !case.reading.coming.contains_key(&service) {
                let message = format!(
                    "it calls {service}, which is not on {}; move that first, or change the address",
                    case.target
                );
                found.findings.push(case.warning(Check::Call, object, message));
            }
        }
    }
}

pub fn callers_come_too(case: &Case<'_>, found: &mut Found) {
    let Some((source, read)) = case.source().filter(|_| case.incoming.retires) else { return };
    for service in case.objects.iter().map(|object| object.id).filter(|id| id.kind == SERVICE.kind()) {
        let callers = match &read.callers {
            Ok(callers) => callers.get(service).into_iter().flatten(),
            Err(error) => return found.findings.push(Finding::not_run(Check::Caller, source, error)),
        };
        let message = format!(
            "it stays on {source} and calls {service}, which leaves; move it too, or point it at {}",
            case.target
        );
        let finding = |caller: &ObjectId| Finding::new(Severity::Warning, Check::Caller, caller.on(source), &message);
        found.findings.extend(callers.map(finding));
    }
}
