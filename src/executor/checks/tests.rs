use serde_json::json;

use super::*;

fn page(status: u16, body: impl ToString) -> Page {
    Page { status, body: body.to_string().into(), is_cut_short: false }
}

fn vector(samples: &[&str]) -> Page {
    let series: Vec<Value> = samples.iter().map(|sample| json!({"metric": {}, "value": [1.0, sample]})).collect();
    page(200, json!({"status": "success", "data": {"resultType": "vector", "result": series}}))
}

/// With a min of 0.1 and a max of 0.5.
fn judged(page: &Page) -> (bool, String) {
    let query = Query { text: "errors".into(), min: Number::from_f64(0.1), max: Number::from_f64(0.5) };
    let Judgement { passes, value, .. } = judge_a_query(&query, page);
    (passes, value)
}

#[test]
fn every_series_has_to_be_within_the_bounds_and_the_one_that_is_not_is_named() {
    assert_eq!(judged(&vector(&["0.1", "0.5"])), (true, "0.1".into()));
    assert_eq!(judged(&vector(&["0.2", "0.933333333333"])), (false, "0.933333, above the max of 0.5".into()));
    assert_eq!(judged(&vector(&["0"])), (false, "0, below the min of 0.1".into()));
    assert_eq!(judged(&vector(&["+Inf"])), (false, "inf, above the max of 0.5".into()));
    let scalar = json!({"status": "success", "data": {"resultType": "scalar", "result": [1.0, "0.25"]}});
    assert_eq!(judged(&page(200, scalar)), (true, "0.25".into()));
}

#[test]
fn no_data_nan_and_an_error_are_failures() {
    let matrix = json!({"status": "success", "data": {"resultType": "matrix", "result": []}});
    let cases = [
        (vector(&[]), "no data"),
        (vector(&["0.2", "NaN"]), "NaN"),
        (page(400, json!({"status": "error", "error": "parse error\nat 1:3"})), "Prometheus says: parse error at 1:3"),
        (page(200, matrix), "a range or a text, and not a number; use an instant query"),
        (page(200, "<html>"), "an answer that is not from Prometheus"),
        (page(502, "<html>"), "HTTP 502"),
    ];
    for (page, value) in cases {
        assert_eq!(judged(&page), (false, value.into()));
    }
}

#[test]
fn only_a_2xx_passes_and_only_an_api_servers_words_are_passed_on() {
    let judged = |page: Page| judge_the_status(&page);
    assert!(judged(page(204, "")).passes);
    assert_eq!(judged(page(302, "")), Judgement::failure("HTTP 302"));
    assert_eq!(judged(page(500, "password=hunter2")), Judgement::failure("HTTP 500"));
    let no_pods = json!({"kind": "Status", "message": "no endpoints available for service \"web\""});
    assert_eq!(judged(page(503, no_pods)), Judgement::failure("HTTP 503: no endpoints available for service \"web\""));
}
