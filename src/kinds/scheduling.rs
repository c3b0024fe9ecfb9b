//! Selectors, taints and tolerations, as Kubernetes matches them for nodes and Karmada for clusters.

use serde_json::Value;

use crate::object::Json;

/// Whether an item of `matchExpressions` holds of something that has these values for its key.
pub fn meets(expression: &Value, values: &[&str]) -> bool {
    let listed = expression.items("/values");
    let is_listed = || values.iter().any(|value| listed.iter().any(|other| other == value));
    let numbers = || Some((values.first()?.parse::<i64>().ok()?, listed.first()?.as_str()?.parse::<i64>().ok()?));
    match expression.text("/operator") {
        "In" => is_listed(),
        "NotIn" => !is_listed(),
        "Exists" => !values.is_empty(),
        "DoesNotExist" => values.is_empty(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

/// Whether the object has each label of `wanted`, which is a map such as a `nodeSelector`.
pub fn has_labels(object: &Value, wanted: &Value) -> bool {
    wanted.fields("").all(|(key, value)| object.label(key) == value.as_str())
}

/// Whether the object's labels meet all the `matchLabels` and `matchExpressions` of `selector`.
pub fn is_selected(object: &Value, selector: &Value) -> bool {
    let holds = |expression: &Value| meets(expression, object.label(expression.text("/key")).as_slice());
    has_labels(object, selector.at("/matchLabels")) && selector.items("/matchExpressions").iter().all(holds)
}

/// The first of `taints` that keeps away what has only these tolerations.
pub fn untolerated<'a>(taints: impl IntoIterator<Item = &'a Value>, tolerations: &[Value]) -> Option<&'a Value> {
    let mut binding = taints.into_iter().filter(|taint| taint.text("/effect") != "PreferNoSchedule");
    binding.find(|taint| !tolerations.iter().any(|toleration| tolerates(toleration, taint)))
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let is_any_or_the_same = |field: &str| ["", taint.text(field)].contains(&toleration.text(field));
    is_any_or_the_same("/key")
        && is_any_or_the_same("/effect")
        && (toleration.text("/operator") == "Exists" || toleration.text("/value") == taint.text("/value"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_label_that_is_not_set_is_not_in_any_list() {
        let expression =
            |operator| json!({"matchExpressions": [{"key": "env", "operator": operator, "values": ["a"]}]});
        let selected = ["In", "NotIn", "Exists", "DoesNotExist"].map(|one| is_selected(&json!({}), &expression(one)));
        assert_eq!(selected, [false, true, false, true]);
    }

    #[test]
    fn a_toleration_needs_the_taints_key_value_and_effect_unless_it_leaves_them_open() {
        let taints = [json!({"key": "legacy", "value": "yes", "effect": "NoExecute"})];
        let is_tolerated = |toleration| untolerated(&taints, &[toleration]).is_none();
        assert!(is_tolerated(json!({"operator": "Exists"})));
        assert!(is_tolerated(json!({"key": "legacy", "value": "yes"})));
        assert!(!is_tolerated(json!({"key": "legacy"})));
        assert!(!is_tolerated(json!({"key": "legacy", "operator": "Exists", "effect": "NoSchedule"})));
    }
}
