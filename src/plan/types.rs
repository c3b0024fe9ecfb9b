//! Checks a value against a JSON Schema, and finds every flaw where serde would stop at the first.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, LazyLock},
};

use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::problem::nearest;
use crate::{
    kinds::{
        is_quantity,
        schema::{self, BuiltIn, KUBERNETES, KindSchema},
    },
    object::{
        Json,
        json::{child, unescape},
    },
};

#[derive(Debug)]
pub enum Type {
    Any,
    Text,
    Integer { least: i64, most: i64 },
    Number,
    Boolean,
    TextOrNumber,
    Quantity,
    Choice(Vec<String>),
    List(Arc<Type>),
    Map(Arc<Type>),
    Fields { known: BTreeMap<String, Arc<Type>>, required: Vec<String> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    pub pointer: String,
    pub fault: Fault,
    /// Starts with the field's name. It never quotes a value, which may be a Secret's.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Wrong,
    Unknown,
    Missing,
}

impl Flaw {
    pub fn new(pointer: &str, message: impl std::fmt::Display) -> Self {
        let mut field = String::new();
        for token in pointer.split('/').skip(1) {
            match token.parse::<usize>() {
                Ok(index) => field += &format!("[{index}]"),
                Err(_) => field += &format!(".{}", unescape(token)),
            }
        }
        let message = match field.strip_prefix('.') {
            Some(field) => format!("{field}: {message}"),
            None => message.to_string(),
        };
        Self { pointer: pointer.into(), fault: Fault::Wrong, message }
    }
}

/// A key with nothing after it means the same as no key.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        scalar => scalar,
    }
}

struct Compiler<'a> {
    definitions: &'a serde_json::Map<String, Value>,
    done: HashMap<&'a str, Arc<Type>>,
}

impl<'a> Compiler<'a> {
    fn compile(&mut self, schema: &'a Value) -> Arc<Type> {
        if let Some((_, name)) = schema.text("/$ref").rsplit_once('/') {
            if name.ends_with(".resource.Quantity") {
                return Type::Quantity.into();
            }
            if !self.done.contains_key(name) {
                // A type that holds itself is checked to its first level.
                self.done.insert(name, Type::Any.into());
                let compiled = self.compile(self.definitions.get(name).unwrap_or(&Value::Null));
                self.done.insert(name, compiled);
            }
            return self.done[name].clone();
        }
        if let [optional, _null] = schema.items("/anyOf") {
            return self.compile(optional);
        }
        let listed = schema.items("/oneOf").iter().chain([schema]);
        let choices = listed.flat_map(|one| one.items("/enum").iter().chain([one.at("/const")]));
        let choices: Vec<String> = choices.filter_map(Value::as_str).map(Into::into).collect();
        let types = schema.items("/type").iter().chain([schema.at("/type")]).filter_map(Value::as_str);
        Arc::new(match types.filter(|name| *name != "null").collect::<Vec<_>>()[..] {
            _ if choices.len() > 1 => Type::Choice(choices),
            _ if schema.flag("/x-kubernetes-int-or-string") => Type::TextOrNumber,
            ["string", _] => Type::TextOrNumber,
            ["string"] => Type::Text,
            ["boolean"] => Type::Boolean,
            ["number"] => Type::Number,
            ["integer"] => match schema.text("/format") {
                "int32" => Type::Integer { least: i32::MIN.into(), most: i32::MAX.into() },
                "uint32" => Type::Integer { least: 0, most: u32::MAX.into() },
                _ => Type::Integer { least: i64::MIN, most: i64::MAX },
            },
            ["array"] => Type::List(self.compile(schema.at("/items"))),
            ["object"] if schema.has("/properties") => Type::Fields {
                known: schema.fields("/properties").map(|(name, field)| (name.clone(), self.compile(field))).collect(),
                required: schema.items("/required").iter().map(|name| name.text("").into()).collect(),
            },
            ["object"] if schema.at("/additionalProperties").is_object() => {
                Type::Map(self.compile(schema.at("/additionalProperties")))
            }
            _ => Type::Any,
        })
    }
}

impl Type {
    pub fn new(schema: fn(&mut SchemaGenerator) -> Schema) -> Arc<Self> {
        let mut generator = SchemaGenerator::default();
        let root = schema(&mut generator);
        Compiler { definitions: generator.definitions(), done: HashMap::new() }.compile(root.as_value())
    }

    /// Also gives each choice its proper spelling, so that `overwrite` reads as `Overwrite`.
    pub fn check(&self, value: &mut Value) -> Vec<Flaw> {
        let mut flaws = Vec::new();
        self.walk(value, &|| String::new(), &mut flaws);
        flaws
    }

    /// Makes a flawed value fit, so that the rest of it can be checked. Returns the places that it filled with blanks.
    pub fn mend(&self, value: &mut Value, pointer: &str) -> Vec<String> {
        match (self, value) {
            (Self::Fields { known, required }, Value::Object(fields)) => {
                fields.retain(|name, _| known.contains_key(name));
                required.iter().for_each(|name| _ = fields.entry(name).or_insert(Value::Null));
                let field = |(name, value): (&String, _)| Some(known.get(name)?.mend(value, &child(pointer, name)));
                fields.iter_mut().filter_map(field).flatten().collect()
            }
            (Self::List(item), Value::Array(items)) => items
                .iter_mut()
                .enumerate()
                .flat_map(|(i, value)| item.mend(value, &format!("{pointer}/{i}")))
                .collect(),
            (_, value) => {
                if !value.is_null() && self.check(value).is_empty() {
                    return Vec::new();
                }
                *value = self.blank();
                vec![pointer.into()]
            }
        }
    }

    fn blank(&self) -> Value {
        match self {
            Self::Any | Self::Text | Self::TextOrNumber => json!(""),
            Self::Integer { .. } | Self::Number | Self::Quantity => json!(0),
            Self::Boolean => json!(false),
            Self::Choice(choices) => json!(choices.first()),
            Self::List(_) => json!([]),
            Self::Map(_) => json!({}),
            Self::Fields { known, required } => known
                .iter()
                .filter(|(name, _)| required.contains(name))
                .map(|(name, field)| (name, field.blank()))
                .collect(),
        }
    }

    /// `pointer` is worked out only for a flaw.
    fn walk(&self, value: &mut Value, pointer: &dyn Fn() -> String, flaws: &mut Vec<Flaw>) {
        let unquote = if value.is_string() { ", without quotes" } else { "" };
        let quote = if value.is_number() || value.is_boolean() { "; put it in quotes" } else { "" };
        let message = match (self, value) {
            (Self::Any, _)
            | (_, Value::Null)
            | (Self::Text | Self::TextOrNumber, Value::String(_))
            | (Self::Number | Self::TextOrNumber | Self::Quantity, Value::Number(_))
            | (Self::Boolean, Value::Bool(_)) => return,
            (Self::Quantity, Value::String(text)) if is_quantity(text) => return,
            (Self::Integer { least, most }, Value::Number(number)) => match number.as_i64() {
                Some(number) if (*least..=*most).contains(&number) => return,
                _ => format!("this must be a whole number from {least} to {most}"),
            },
            (Self::Choice(choices), value) => {
                match choices.iter().find(|choice| choice.eq_ignore_ascii_case(value.text(""))) {
                    Some(choice) => return *value = json!(choice),
                    None => format!("unknown value; use one of {}", choices.join(", ")),
                }
            }
            (Self::List(item), Value::Array(items)) => {
                let items = items.iter_mut().enumerate();
                return items.for_each(|(index, value)| item.walk(value, &|| format!("{}/{index}", pointer()), flaws));
            }
            (Self::Map(item), Value::Object(fields)) => {
                return fields.iter_mut().for_each(|(key, value)| item.walk(value, &|| child(&pointer(), key), flaws));
            }
            (Self::Fields { known, required }, Value::Object(fields)) => {
                return walk_fields(known, required, fields, pointer, flaws);
            }
            (Self::Text, _) => format!("this must be text{quote}"),
            (Self::TextOrNumber, _) => format!("this must be text or a number{quote}"),
            (Self::Quantity, _) => "this must be a quantity, such as 500m, 2 or 1Gi".into(),
            (Self::Integer { .. }, _) => format!("this must be a whole number{unquote}"),
            (Self::Number, _) => format!("this must be a number{unquote}"),
            (Self::Boolean, _) => format!("this must be true or false{unquote}"),
            (Self::List(_), _) => "this must be a list; start each item with a dash".into(),
            (Self::Map(_) | Self::Fields { .. }, _) => "this must be a mapping; check its indentation".into(),
        };
        flaws.push(Flaw::new(&pointer(), message));
    }
}

fn walk_fields(
    known: &BTreeMap<String, Arc<Type>>,
    required: &[String],
    fields: &mut serde_json::Map<String, Value>,
    pointer: &dyn Fn() -> String,
    flaws: &mut Vec<Flaw>,
) {
    let mut misspelt = Vec::new();
    for (name, value) in fields.iter_mut() {
        if let Some(field) = known.get(name) {
            field.walk(value, &|| child(&pointer(), name), flaws);
            continue;
        }
        let names = || known.keys().map(String::as_str);
        let near = nearest(name, names());
        let message = match near {
            Some(near) => format!("unknown field; did you mean {near}?"),
            None if known.len() <= 16 => format!("unknown field; use {}", names().collect::<Vec<_>>().join(", ")),
            None => "unknown field; check its spelling and indentation".into(),
        };
        misspelt.extend(near);
        flaws.push(Flaw { fault: Fault::Unknown, ..Flaw::new(&child(&pointer(), name), message) });
    }
    let absent = |name: &&String| fields.get(*name).is_none_or(Value::is_null) && !misspelt.contains(&name.as_str());
    for name in required.iter().filter(absent) {
        flaws.push(Flaw { fault: Fault::Missing, ..Flaw::new(&pointer(), format!("{name} is required; add it")) });
    }
}

struct BuiltInKind {
    api_version: String,
    kind: String,
    content: Arc<Type>,
}

/// The schemas themselves take several times the memory, and are not kept.
static BUILT_IN: LazyLock<Vec<BuiltInKind>> = LazyLock::new(|| {
    let BuiltIn { kinds, definitions } = &schema::built_in();
    let mut compiler = Compiler { definitions, done: HashMap::new() };
    let mut compiled = Vec::new();
    for KindSchema { api_version, kind, schema } in kinds {
        compiled.push(BuiltInKind {
            api_version: api_version.clone(),
            kind: kind.clone(),
            content: compiler.compile(schema),
        });
    }
    compiled
});

/// The flaws in an object of a built-in kind. An unknown field or kind may be one that a later Kubernetes has.
pub fn check_built_in(object: &mut Value) -> Vec<Flaw> {
    let api_version = object.text("/apiVersion");
    let kind = object.text("/kind");
    let mut flaws = match BUILT_IN.iter().find(|known| known.kind == kind && known.api_version == api_version) {
        Some(known) => known.content.check(object),
        None => misspelt_kind(api_version, kind).into_iter().collect(),
    };
    // What Kubernetes' schemas call required, its servers often default. A status is never applied.
    flaws.retain(|flaw| flaw.fault != Fault::Missing && !flaw.pointer.starts_with("/status"));
    for flaw in flaws.iter_mut().filter(|flaw| flaw.fault == Fault::Unknown) {
        flaw.message = flaw.message.replacen("; ", &format!(" in Kubernetes {KUBERNETES}; "), 1);
    }
    flaws
}

/// The flaw in a kind or version that is nearly a built-in one.
fn misspelt_kind(api_version: &str, kind: &str) -> Option<Flaw> {
    let group = |version: &str| version.split_once('/').map_or("", |(group, _)| group).to_owned();
    // The group of a custom resource always has a dot in it.
    let may_be_custom = group(api_version).contains('.');
    let same_kind = BUILT_IN
        .iter()
        .rfind(|known| known.kind == kind && (!may_be_custom || group(&known.api_version) == group(api_version)));
    let flaw = if let Some(known) = same_kind {
        Flaw::new("/apiVersion", format!("no such version of {kind}; did you mean {}?", known.api_version))
    } else if may_be_custom {
        return None;
    } else {
        let siblings = BUILT_IN.iter().filter(|known| known.api_version == api_version);
        let near = nearest(kind, siblings.map(|known| known.kind.as_str()))?;
        Flaw::new("/kind", format!("unknown kind; did you mean {near}?"))
    };
    Some(Flaw { fault: Fault::Unknown, ..flaw })
}
