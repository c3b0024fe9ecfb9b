//! Decrypts a file with the real `sops`, and an age key.
//!
//! Each encrypted file also has a *stand-in*: the same file, with a placeholder for each encrypted value. With no key,
//! a review goes by that. With one, whatever differs from the stand-in came from a secret, and is hidden.

use std::{env, ffi::OsString, path::PathBuf, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

use super::{ciphertext, problem::Problem, scratch::Unbuilt, yaml};
use crate::{
    object::{Digest, Json},
    program::{self, Failure},
};

/// With 16 more digits it is valid base64, so that it can stand in a Secret's `data`.
const PLACEHOLDER: &str = "sops/unreadable/";
const KEY_VARIABLES: [&str; 3] = ["SOPS_AGE_KEY", "SOPS_AGE_KEY_FILE", "SOPS_AGE_KEY_CMD"];
const SET_A_KEY: &str = "set SOPS_AGE_KEY_FILE or SOPS_AGE_KEY to one of its age keys";

pub struct Encrypted {
    path: String,
    text: String,
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    /// Any other file, which SOPS wraps in JSON.
    Binary,
}

impl Format {
    fn of(path: &str, text: &str) -> Option<Self> {
        if text.lines().any(|line| line.starts_with("sops_mac=")) {
            return Some(Self::Dotenv);
        }
        if text.lines().any(|line| line == "[sops]") {
            return Some(Self::Ini);
        }
        let document =
            yaml::parse(path, text).into_iter().flatten().find(|document| document.value.has("/sops/mac"))?;
        let is_wrapped = document.value.fields("").all(|(name, _)| name == "data" || name == "sops");
        if !text.trim_start().starts_with('{') {
            return Some(Self::Yaml);
        }
        Some(if is_wrapped && !path.ends_with(".json") { Self::Binary } else { Self::Json })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Yaml => "yaml",
            Self::Json => "json",
            Self::Dotenv => "dotenv",
            Self::Ini => "ini",
            Self::Binary => "binary",
        }
    }
}

pub fn is_a_placeholder(value: &Value) -> bool {
    value.text("").contains(PLACEHOLDER)
}

impl Encrypted {
    /// None for any other file. One that has no age key is among those, and is refused as ciphertext later.
    pub fn find(path: &str, bytes: &[u8]) -> Option<Self> {
        Self::in_text(path, &yaml::decode(bytes)?)
    }

    pub fn in_text(path: &str, text: &str) -> Option<Self> {
        if !text.contains("BEGIN AGE ENCRYPTED FILE") {
            return None;
        }
        if yaml::parse(path, text).iter().flatten().any(|document| ciphertext::is_meant(&document.value)) {
            return None;
        }
        Some(Self { format: Format::of(path, text)?, path: path.into(), text: text.into() })
    }

    /// Whether it holds Kubernetes objects, as opposed to what a generator puts into one.
    pub fn is_a_manifest(&self) -> bool {
        yaml::parse(&self.path, &self.text).iter().flatten().any(|document| document.value.has("/kind"))
    }

    pub fn decrypt(&self) -> Result<Vec<u8>, Unbuilt> {
        let problem =
            |message: String| Problem::in_file(&self.path, format!("this is encrypted with SOPS, and {message}"));
        let Some(keys) = keys() else { return Err(Unbuilt::NotRun(problem(format!("there is no key; {SET_A_KEY}")))) };
        let format = self.format.name();
        let arguments = ["--decrypt", "--input-type", format, "--output-type", format, "/dev/stdin"];
        program::run_with("sops", &arguments, "/".as_ref(), self.text.as_bytes(), &keys).map_err(
            |failure| match failure {
                Failure::Missing => Unbuilt::NotRun(problem("sops is not on PATH; install it".into())),
                Failure::Unfinished(why) => Unbuilt::NotRun(problem(format!("sops {why}; try it by hand"))),
                Failure::Refused(said) if said.contains("data key") => {
                    Unbuilt::NotRun(problem(format!("no key fits it; {SET_A_KEY}")))
                }
                // Its own words may quote a value.
                Failure::Refused(_) => Unbuilt::Refused(vec![problem(format!(
                    "sops refuses it, as it does a file that was edited without sops; try `sops decrypt {}`",
                    self.path
                ))]),
            },
        )
    }

    /// A placeholder is made from the ciphertext, so that a diff still shows which value has changed.
    pub fn stand_in(&self) -> Vec<u8> {
        static VALUE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"(["']?)(ENC\[AES256_GCM,[^\]]*,type:(\w+)\])["']?"#));
        static METADATA: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?m)^sops:\n([ \t].*\n?)*|^sops_.*\n?|^\[sops\]\n(?s:.*)"));
        let placeholder =
            |ciphertext: &str| format!("{PLACEHOLDER}{:.16}", Digest::of_bytes(ciphertext.as_bytes()).to_string());
        let text = match self.format {
            Format::Binary => return placeholder(&self.text).into(),
            Format::Json => {
                let mut document: Value = serde_json::from_str(&self.text).unwrap_or_default();
                document.unset("/sops");
                document.to_string()
            }
            Format::Yaml | Format::Dotenv | Format::Ini => METADATA.replace_all(&self.text, "").into_owned(),
        };
        let replace = |found: &Captures<'_>| match &found[3] {
            "int" | "float" => "0".into(),
            "bool" => "false".into(),
            _ => format!("{0}{1}{0}", &found[1], placeholder(&found[2])),
        };
        VALUE.replace_all(&text, replace).into_owned().into()
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The environment in which `sops` finds the age keys, and no credential for anything else that a file may name.
fn keys() -> Option<Vec<(&'static str, OsString)>> {
    let set = |name: &'static str| Some((name, env::var_os(name).filter(|value| !value.is_empty())?));
    let mut variables: Vec<_> = KEY_VARIABLES.into_iter().filter_map(set).collect();
    let default_file =
        || dirs::config_dir().map(|folder| folder.join("sops/age/keys.txt")).filter(|file| file.exists());
    let file = set("SOPS_AGE_KEY_FILE").map(|(_, file)| PathBuf::from(file)).or_else(default_file);
    // It runs in another folder. Of two values for one variable, the later counts.
    variables
        .extend(file.and_then(|file| std::path::absolute(file).ok()).map(|file| ("SOPS_AGE_KEY_FILE", file.into())));
    if variables.is_empty() {
        return None;
    }
    if set("SOPS_AGE_KEY_CMD").is_some() {
        variables.extend(["PATH", "HOME"].into_iter().filter_map(set));
    }
    Some(variables)
}
