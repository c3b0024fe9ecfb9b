//! Finds what is still encrypted in a manifest. Applying such a manifest would put ciphertext in the place of a working
//! password. Files that SOPS has encrypted with age have been decrypted by now.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::types::Flaw;
use crate::object::{GroupKind, Json, json::child, marks};

const FIX: &str = "take it out of the plan, use a kind that the cluster decrypts, such as a SealedSecret, or, if the \
                   app decrypts it itself, annotate the object with homeward.dev/ciphertext: allow";

/// How a value or a whole file begins once a tool has encrypted it.
const HEADERS: [(&str, &str); 7] = [
    ("ENC[AES256_GCM,", "SOPS"),
    ("ENC[PKCS7,", "eyaml"),
    ("EJ[1:", "ejson"),
    ("age-encryption.org/v1\n", "age"),
    ("-----BEGIN AGE ENCRYPTED FILE-----", "age"),
    ("# STRONGBOX ENCRYPTED RESOURCE", "Strongbox"),
    // "Salted__" in base64.
    ("U2FsdGVkX1", "OpenSSL"),
];

/// Whether something on the cluster decrypts it: its operator, or the app itself.
pub fn is_meant(object: &Value) -> bool {
    object.text("/kind") == "SopsSecret" || object.annotation(marks::CIPHERTEXT).is_some()
}

/// The first sign that `object` is encrypted.
pub fn find(object: &Value) -> Option<Flaw> {
    if is_meant(object) {
        return None;
    }
    let (pointer, tool) = if object.at("/sops").is_object() {
        ("/sops".to_owned(), "SOPS")
    } else {
        in_strings(object).or_else(|| in_base64(object))?
    };
    Some(Flaw::new(
        &pointer,
        format!(
            "this is encrypted with {tool}, and Homeward decrypts only whole SOPS files that have an age key; {FIX}"
        ),
    ))
}

/// The tool that encrypted `text`. It may be one value, or a whole file that Kustomize has put in a ConfigMap.
pub fn encrypted_with(text: &str) -> Option<&'static str> {
    const VAULT_HEADER: &str = "$ANSIBLE_VAULT;";
    if let Some((_, tool)) = HEADERS.iter().find(|(header, _)| text.starts_with(header)) {
        Some(tool)
    } else if text.contains("ENC[AES256_GCM,data:") {
        Some("SOPS")
    } else if text.lines().any(|line| line.trim_start().starts_with(VAULT_HEADER)) {
        Some("Ansible Vault")
    } else {
        None
    }
}

/// The pointer to the first encrypted string, and the tool.
fn in_strings(value: &Value) -> Option<(String, &'static str)> {
    match value {
        Value::String(text) => Some((String::new(), encrypted_with(text)?)),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            let (below, tool) = in_strings(item)?;
            Some((format!("/{index}{below}"), tool))
        }),
        Value::Object(fields) => fields.iter().find_map(|(key, field)| {
            let (below, tool) = in_strings(field)?;
            Some((format!("{}{below}", child("", key)), tool))
        }),
        _ => None,
    }
}

fn in_base64(object: &Value) -> Option<(String, &'static str)> {
    let kind = GroupKind::of(object);
    let map = match (&*kind.group, &*kind.kind) {
        ("", "Secret") => "/data",
        ("", "ConfigMap") => "/binaryData",
        _ => return None,
    };
    object.fields(map).find_map(|(key, value)| {
        // Kustomize breaks long base64 into lines.
        let bytes = BASE64_STANDARD.decode(value.text("").replace(['\r', '\n'], "")).ok()?;
        let tool = encrypted_with(&String::from_utf8_lossy(&bytes))?;
        Some((child(map, key), tool))
    })
}
