//! Checks one manifest.

use std::collections::BTreeSet;

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
    prelude::BASE64_STANDARD,
};
use serde_json::Value;

use crate::{
    object::{
        GroupKind, Json, is_dns_label, is_dns_subdomain,
        json::{ANNOTATIONS, LABELS, child},
    },
    plan::{
        ciphertext,
        instructions::{Instructions, take_instructions},
        types::{self, Fault, Flaw},
    },
};

/// Also puts the object in the form in which it is compared. Errors come before warnings.
pub fn check(object: &mut Value) -> (Instructions, Vec<Flaw>) {
    // This comes first and alone: SOPS may encrypt even the kind, and the other checks would only mislead.
    if let Some(flaw) = ciphertext::find(object) {
        return (Instructions::default(), vec![flaw]);
    }
    if object.text("/apiVersion").is_empty() || object.text("/kind").is_empty() {
        let message = "this has no apiVersion or kind; add them, or move the file out of the plan's resources";
        return (Instructions::default(), vec![Flaw::new("", message)]);
    }
    let mut flaws = check_identity(object);
    let kind = GroupKind::of(object);
    let data: &[&str] = if kind.is("", "Secret") || kind.is("", "ConfigMap") { &["/data", "/stringData"] } else { &[] };
    [LABELS, ANNOTATIONS].iter().chain(data).for_each(|map| check_strings(object, map, &mut flaws));
    let known: BTreeSet<String> = flaws.iter().map(|flaw| flaw.pointer.clone()).collect();
    flaws.extend(types::check_built_in(object).into_iter().filter(|flaw| !known.contains(&flaw.pointer)));
    if kind.is("", "Secret") {
        encode_secret(object, &mut flaws);
    } else if kind.is("", "ConfigMap") {
        check_base64(object, "/binaryData", "data", &mut flaws);
    }
    let instructions = take_instructions(object, &mut flaws);
    flaws.sort_by_key(|flaw| flaw.fault == Fault::Unknown);
    (instructions, flaws)
}

fn check_identity(object: &Value) -> Vec<Flaw> {
    let mut flaws = Vec::new();
    let mut require = |holds: bool, pointer: &str, message: std::fmt::Arguments<'_>| {
        if !holds {
            flaws.push(Flaw::new(pointer, message));
        }
    };
    let api_version = object.text("/apiVersion");
    let kind = object.text("/kind");
    let name = object.text("/metadata/name");
    let valid = api_version.split('/').count() <= 2 && api_version.split('/').all(is_dns_subdomain);
    require(valid, "/apiVersion", format_args!("write it as group/version in lower case, such as apps/v1"));
    require(is_dns_label(&kind.to_lowercase()), "/kind", format_args!("use only letters and digits"));

    let written = object.at("/metadata/name");
    let quoted = written.is_null() || written.is_string();
    require(quoted, "/metadata/name", format_args!("this must be text; put it in quotes"));
    let generated = format_args!("this {kind} has no name; give it one, since a generated name cannot be tracked");
    require(!name.is_empty() || !quoted, "/metadata/name", generated);
    let illegal = name.contains(['/', '%']) || name.contains(char::is_control) || matches!(name, "." | "..");
    require(!illegal && name.len() <= 253, "/metadata/name", format_args!("use at most 253 characters, and no / or %"));
    let strict = ["v1", "apps/v1", "batch/v1"].contains(&api_version) && !illegal && (1..=253).contains(&name.len());
    let rule = format_args!("use only lower-case letters, digits, dashes and dots");
    require(!strict || is_dns_subdomain(name), "/metadata/name", rule);
    let namespace = object.at("/metadata/namespace");
    let valid = namespace.is_null() || namespace.as_str().is_some_and(|name| name.is_empty() || is_dns_label(name));
    require(valid, "/metadata/namespace", format_args!("use text of at most 63 lower-case letters, digits and dashes"));

    let hooks = object.annotation("helm.sh/hook").unwrap_or_default();
    require(
        !["test", "delete", "rollback"].iter().any(|hook| hooks.contains(hook)),
        "/metadata/annotations/helm.sh~1hook",
        format_args!("{kind} {name} is a Helm hook that must not run on install; render with --no-hooks, or remove it"),
    );
    flaws
}

fn check_strings(object: &mut Value, map: &str, flaws: &mut Vec<Flaw>) {
    if !object.has(map) {
        return;
    }
    let Some(fields) = object.pointer_mut(map).and_then(Value::as_object_mut) else {
        return flaws.push(Flaw::new(map, "this must be a mapping; check its indentation"));
    };
    for (key, value) in fields {
        if value.is_null() {
            *value = "".into();
        }
        if !value.is_string() {
            flaws.push(Flaw::new(&child(map, key), "this must be text; put it in quotes"));
        }
    }
}

/// The API server stores `stringData` as `data`, so that is the form in which a Secret is compared.
fn encode_secret(secret: &mut Value, flaws: &mut Vec<Flaw>) {
    check_base64(secret, "/data", "stringData", flaws);
    for (key, value) in secret.unset("/stringData").unwrap_or_default().fields("") {
        secret.set(&child("/data", key), BASE64_STANDARD.encode(value.text("")));
    }
}

fn check_base64(object: &Value, map: &str, for_text: &str, flaws: &mut Vec<Flaw>) {
    let garbled = object.fields(map).filter(|(_, value)| !is_base64(&value.text("").replace(['\r', '\n'], "")));
    let fix = format!("this is not base64; encode it, or move it to {for_text}");
    flaws.extend(garbled.map(|(key, _)| Flaw::new(&child(map, key), &fix)));
}

/// As Go decodes it, which does not mind unused bits in the last character.
fn is_base64(text: &str) -> bool {
    const AS_GO: GeneralPurpose =
        GeneralPurpose::new(&alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));
    AS_GO.decode(text).is_ok()
}
