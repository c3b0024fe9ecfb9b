//! Quantities, which have many spellings: `1000m` is `1`, and `3072Mi` is `3Gi`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::table::Kind;
use crate::object::GroupKind;

/// The fields whose values are quantities, or maps of them.
const FIELDS: [&str; 10] =
    ["requests", "limits", "hard", "capacity", "overhead", "sizeLimit", "default", "defaultRequest", "min", "max"];

/// Whether Kubernetes would read it, however large or fine it is.
pub fn is_quantity(text: &str) -> bool {
    static FORM: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"));
    FORM.as_ref().is_ok_and(|form| form.is_match(text.trim()))
}

/// In billionths, which is as fine as Kubernetes keeps them.
pub(super) fn parse(quantity: &Value) -> Option<i128> {
    let text = quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned);
    let (number, suffix) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let among = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|index| index as i32);
    let binary = among(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
    let decimal = among(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]).map(|index| 3 * index - 9);
    let exponent = decimal.or(binary.map(|_| 0)).or_else(|| suffix.strip_prefix(['e', 'E'])?.parse().ok())?;
    let scale =
        10i128.checked_pow(exponent.checked_add(9)?.checked_sub(fraction.len().try_into().ok()?)?.try_into().ok()?)?;
    format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(scale)?.checked_mul(1 << (10 * binary.unwrap_or(0)))
}

/// Rounded down, such as to whole bytes.
pub(super) fn whole_units(quantity: &Value) -> Option<u64> {
    (parse(quantity)? / 1_000_000_000).try_into().ok()
}

/// Spells each quantity in `object` as `like` does, where the two are equal.
pub fn respell_quantities(object: &mut Value, like: &Value) {
    if !Kind::of(&GroupKind::of(object)).is_custom()
        && let (Some(spec), Some(like)) = (object.get_mut("spec"), like.get("spec"))
    {
        respell(spec, like, false);
    }
}

fn respell(value: &mut Value, like: &Value, is_quantity: bool) {
    match value {
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(i, item)| respell(item, &like[i], false)),
        Value::Object(fields) => {
            for (name, field) in fields.iter_mut().filter(|(name, _)| !matches!(name.as_str(), "metadata" | "selector"))
            {
                respell(field, &like[name], is_quantity || FIELDS.contains(&name.as_str()));
            }
        }
        _ if is_quantity && parse(value).is_some() && parse(value) == parse(like) => *value = like.clone(),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spellings_of_one_quantity_are_equal() {
        for (a, b) in [
            (json!("1000m"), json!(1)),
            (json!("3072Mi"), json!("3Gi")),
            (json!(0.5), json!("500m")),
            (json!("1e3"), json!("1k")),
        ] {
            assert!(parse(&a).is_some() && parse(&a) == parse(&b), "{a} {b}");
        }
        assert_ne!(parse(&json!("1Gi")), parse(&json!("1G")));
        assert_eq!([json!("lots"), json!("1e2147483647"), json!(null)].map(|bad| parse(&bad)), [None; 3]);
    }
}
