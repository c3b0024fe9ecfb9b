//! The CEL expressions of a kind's rule. Each top-level field of the object is a variable, as in Flux.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use cel::{Context, Env, ExecutionError, Program, RuntimeOptions};
use serde_json::Value;

use super::status;
use crate::{object::Json, words::one_line};

/// The parser and the interpreter both recurse, and a thread's stack has to hold that.
const MAX_CHARS: usize = 2000;

/// Over all of an expression's `all`, `exists` and the like. The planner waits for the answer.
const MAX_ITERATIONS: u64 = 10_000;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    environment.into()
});

/// Why an expression gave no answer. Neither quotes a value, which a controller may have filled from a Secret.
#[derive(Debug, PartialEq, Eq)]
pub enum Unanswered {
    /// The object lacks this field, as it does until its controller has written a status.
    Missing(String),
    Broken(&'static str),
}

/// Each text is compiled once.
pub fn compile(text: &str) -> Result<Arc<Program>, String> {
    static COMPILED: LazyLock<Mutex<HashMap<String, Arc<Program>>>> = LazyLock::new(Mutex::default);
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(program) = compiled.get(text) {
        return Ok(program.clone());
    }
    if text.chars().count() > MAX_CHARS {
        return Err(format!("this is longer than the limit of {MAX_CHARS} characters; shorten it"));
    }
    let program = Arc::new(ENVIRONMENT.compile(text).map_err(|errors| {
        let first = errors.errors.first().map(|error| one_line(&error.msg)).unwrap_or_default();
        if first.contains("Recursion limit") {
            return "this is nested too deeply; simplify it".into();
        }
        format!("this is not CEL: {first}; write something like status.phase == 'Running'")
    })?);
    // The operators have names too, such as `_==_`.
    let is_unknown = |name: &&str| name.starts_with(char::is_alphabetic) && ENVIRONMENT.function(name).is_none();
    if let Some(name) = program.references().functions().into_iter().filter(is_unknown).min() {
        return Err(format!("there is no function {name}; use CEL's standard ones, apart from those for times"));
    }
    compiled.insert(text.into(), program.clone());
    Ok(program)
}

pub fn evaluate(text: &str, object: &Value) -> Result<bool, Unanswered> {
    let program = compile(text).map_err(|_| Unanswered::Broken("it is not CEL"))?;
    let mut context = Context::with_env(ENVIRONMENT.clone());
    let references = program.references();
    for (name, value) in object.fields("").filter(|(name, value)| references.has_variable(name) && !value.is_null()) {
        context.add_variable_from_value(name.as_str(), as_cel(value));
    }
    match program.execute(&context) {
        Ok(cel::Value::Bool(answer)) => Ok(answer),
        Ok(_) => Err(Unanswered::Broken("it is neither true nor false")),

        Err(ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name)) => {
            Err(Unanswered::Missing(if status::is_word(&name) { name.to_string() } else { "field".into() }))
        }
        Err(ExecutionError::IterationBudgetExceeded { .. }) => Err(Unanswered::Broken("it takes too many steps")),
        Err(_) => Err(Unanswered::Broken("a value does not have the type that it needs")),
    }
}

/// Kubernetes gives CEL every whole number as an `int`. Through serde it would be a `uint`, which cannot be added to one.
fn as_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(as_cel)).into(),
        Value::Object(fields) => {
            HashMap::<_, _>::from_iter(fields.iter().map(|(name, field)| (name.clone(), as_cel(field)))).into()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_add_up_and_a_missing_field_is_named() {
        let object = json!({"spec": {"size": 3}, "status": {"ready": 2}});
        assert_eq!(evaluate("status.ready + 1 == spec.size", &object), Ok(true));
        assert_eq!(evaluate("status.?phase.orValue('') == 'Up'", &object), Ok(false));
        assert_eq!(evaluate("status.phase == 'Up'", &object), Err(Unanswered::Missing("phase".into())));
        assert_eq!(evaluate("status.phase == 'Up'", &json!({})), Err(Unanswered::Missing("status".into())));
    }

    #[test]
    fn an_expression_that_makes_no_sense_is_an_error_that_quotes_no_value() {
        let object = json!({"status": {"note": "marker", "list": Vec::from_iter(0..200)}});
        let endless = "status.list.all(a, status.list.all(b, a + b >= 0))";
        for text in ["status.note", "status.note > 1", "status.note.shout()", "1 / 0 == 1", endless] {
            let answer = evaluate(text, &object);
            assert!(matches!(answer, Err(Unanswered::Broken(why)) if !why.contains("marker")), "{text}: {answer:?}");
        }
    }

    #[test]
    fn an_unknown_function_is_found_before_any_object_is_seen() {
        let known =
            "has(a.b) && a.?c.hasValue() && size(a.d) > int('1') && a.e.matches('x') && a.e.startsWith(string(1))";
        assert!(compile(known).is_ok());
        for text in ["shout(1)", "a.shout()", "a.all(b, shout(b))"] {
            assert!(compile(text).is_err_and(|why| why.starts_with("there is no function shout")), "{text}");
        }
    }

    #[test]
    fn no_nesting_overflows_the_stack() {
        for depth in [10, 30, 90, 300, 900] {
            let texts = [
                format!("{}1{}", "(".repeat(depth), ")".repeat(depth)),
                format!("{}{}", "[".repeat(depth), "]".repeat(depth)),
                format!("{}true", "!".repeat(depth)),
                format!("1{}", "+1".repeat(depth)),
                format!("a{}", ".a".repeat(depth)),
            ];
            let answer_all = || texts.each_ref().map(|text| evaluate(text, &json!({"a": 1})).is_ok());
            let thread = std::thread::Builder::new().stack_size(crate::threads::STACK_BYTES);
            let answers = std::thread::scope(|scope| thread.spawn_scoped(scope, answer_all).unwrap().join().unwrap());
            assert!(answers.iter().zip(&texts).all(|(answered, text)| !answered || text.ends_with("true")));
        }
    }
}
