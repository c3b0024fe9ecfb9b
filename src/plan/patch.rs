//! A target's patches, with the meaning that they have in a kustomization.

mod merge;
mod select;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use self::select::Matcher;
use super::{
    discover::Draft,
    inputs::Inputs,
    problem::Problem,
    spec::{self, Selector},
    yaml,
};
use crate::{
    git::Files,
    object::{GroupKind, Json, ObjectId},
};

pub struct Patch {
    /// To the patch in its plan.
    pub pointer: String,
    matcher: Matcher,
    change: Change,
}

enum Change {
    Merge(Value),
    Operations(json_patch::Patch),
}

impl Patch {
    /// One for each document in `patch`.
    pub fn read(
        patch: &spec::Patch,
        pointer: &str,
        draft: &Draft,
        inputs: &Inputs,
        files: &Files<'_>,
    ) -> Result<Result<Vec<Self>, Problem>> {
        let documents = match (&patch.patch, &patch.path, inputs.patches.get(pointer)) {
            (Some(text), None, _) => yaml::parse("", text),
            (None, Some(_), Some(file)) => match files.read(file)?.map(|bytes| yaml::decode(&bytes).ok_or(bytes)) {
                Ok(Ok(text)) => yaml::parse(&file.path, &text),
                Ok(Err(bytes)) => vec![Err(yaml::not_unicode(&file.path, &bytes))],
                Err(why) => vec![Err(Problem::in_file(&file.path, format!("this {why}")))],
            },
            // That the file is missing has been reported.
            (None, Some(_), None) => return Ok(Ok(Vec::new())),
            _ => return Ok(Err(draft.problem(pointer, "set either patch or path"))),
        };
        if documents.is_empty() {
            return Ok(Err(draft.problem(pointer, "this patch is empty; remove it")));
        }
        let read = |document: Result<yaml::Document, Problem>| match document {
            Ok(document) => {
                Self::new(document.value, patch.target.as_ref(), pointer).map_err(|why| draft.problem(pointer, why))
            }
            Err(Problem { file, line, message, .. }) if file.is_empty() => {
                Err(draft.problem(&format!("{pointer}/patch"), format!("in its line {}: {message}", line.unwrap_or(1))))
            }
            Err(problem) => Err(problem),
        };
        Ok(documents.into_iter().map(read).collect())
    }

    fn new(patch: Value, target: Option<&Selector>, pointer: &str) -> Result<Self, String> {
        let matcher = match target {
            Some(target) => Matcher::new(target)?,
            None if patch.text("/kind").is_empty() || patch.text("/metadata/name").is_empty() => {
                return Err("this does not say what to patch; add a target".into());
            }
            None => Matcher::exactly(&patch)?,
        };
        let change = match &patch {
            Value::Object(_) => Change::Merge(patch),
            _ => Change::Operations(json_patch::Patch::deserialize(&patch).map_err(|_| {
                "write a mapping to merge, or a list of operations that each have an op, a path from /, and a value or from"
            })?),
        };
        Ok(Self { pointer: pointer.into(), matcher, change })
    }

    pub fn matches(&self, id: &ObjectId, object: &Value) -> bool {
        self.matcher.matches(id, object)
    }

    /// None if the patch deletes the object.
    pub fn apply(&self, mut object: Value) -> Result<Option<Value>, String> {
        let id = ObjectId::of(&object);
        match &self.change {
            Change::Merge(patch) => {
                // These only say what to patch.
                let mut patch = patch.clone();
                for field in ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"] {
                    patch.unset(field);
                }
                let built_in = !crate::kinds::Kind::of(&GroupKind::of(&object)).is_custom();
                let kept = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"]
                    .map(|at| (at, object.at(at).clone()));
                let Some(mut merged) = merge::merge(object, &patch, built_in)? else { return Ok(None) };
                kept.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(at, value)| merged.set(at, value));
                Ok(Some(merged))
            }
            Change::Operations(operations) => {
                for (index, operation) in operations.iter().enumerate() {
                    apply_operation(&mut object, operation).map_err(|why| {
                        format!(
                            "operation {} fails at {}: {why}; check the path against the object",
                            index + 1,
                            operation.path()
                        )
                    })?;
                }
                if ObjectId::of(&object) != id {
                    return Err(
                        "a patch may not change the kind, name or namespace, by which copies are matched".into()
                    );
                }
                Ok(Some(object))
            }
        }
    }
}

fn apply_operation(
    object: &mut Value,
    operation: &json_patch::PatchOperation,
) -> Result<(), json_patch::PatchErrorKind> {
    // Kustomize lets `replace` set a field that a mapping does not have yet.
    if let json_patch::PatchOperation::Replace(replace) = operation
        && let Some((parent, _)) = replace.path.as_str().rsplit_once('/')
        && object.at(parent).is_object()
    {
        let add = json_patch::AddOperation { path: replace.path.clone(), value: replace.value.clone() };
        return apply_operation(object, &json_patch::PatchOperation::Add(add));
    }
    json_patch::patch(object, std::slice::from_ref(operation)).map_err(|error| error.kind)
}
