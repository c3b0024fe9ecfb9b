//! Makes one check, and judges its answer.

#[cfg(test)]
mod tests;

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Number, Value};

use super::Executor;
use crate::{
    api::{Api, Cause, Error, Page, Result, ServicePort},
    object::Json,
    plan::{
        procedure::{Check, Endpoint, Query},
        spec::Scheme,
    },
    planner::CheckTask,
    words::one_line,
    world::{CheckId, Reading},
};

/// A check is given its interval to answer, within these bounds.
const SHORTEST_DEADLINE: Duration = Duration::from_secs(3);
const LONGEST_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
struct Judgement {
    passes: bool,
    value: String,
    number: Option<f64>,
}

impl Judgement {
    fn failure(value: impl Into<String>) -> Self {
        Self { passes: false, value: value.into(), number: None }
    }
}

impl<A: Api> Executor<'_, A> {
    pub(super) async fn make_check(&self, CheckTask { id, check, of, asked_at }: CheckTask) {
        let Judgement { passes, value, number } = match (self.fetch(&id, &check).await, &check.query) {
            (Err(error), _) => Judgement::failure(error.message),
            (Ok(page), Some(query)) => judge_a_query(query, &page),
            (Ok(page), None) => judge_the_status(&page),
        };
        let reading = Reading { of, asked_at, value, number, failures: u32::from(!passes) };
        self.note(|done| done.reading = Some((id, reading)));
    }

    async fn fetch(&self, id: &CheckId, check: &Check) -> Result<Page> {
        let deadline = check.interval.clamp(SHORTEST_DEADLINE, LONGEST_DEADLINE);
        let with_the_query = |base: &str| match &check.query {
            Some(query) => {
                let query = utf8_percent_encode(&query.text, NON_ALPHANUMERIC);
                format!("{}/api/v1/query?query={query}", base.trim_end_matches('/'))
            }
            None => base.to_owned(),
        };
        match (&check.endpoint, &id.cluster) {
            (Endpoint::Service(service), Some(cluster)) => {
                let port = ServicePort {
                    namespace: &service.namespace,
                    service: &service.name,
                    port: &service.port,
                    uses_tls: service.scheme == Scheme::Https,
                };
                self.api.get_from_service(cluster, port, &with_the_query(&service.path), deadline).await
            }
            (Endpoint::Url(url), _) if self.settings.allows_check_url(url) => {
                self.api.get_from_url(&with_the_query(url), deadline).await
            }
            // The version was accepted by a process that had the flag.
            _ => Err(Error::new(Cause::Forbidden, "no --allow-check-url covers its url")),
        }
    }
}

/// An application's answer may hold anything, so none of it is passed on. An API server's own says why it did not ask.
fn judge_the_status(page: &Page) -> Judgement {
    let mut value = format!("HTTP {}", page.status);
    let passes = (200..300).contains(&page.status);
    let answer: Value = serde_json::from_slice(&page.body).unwrap_or_default();
    if !passes && answer.text("/kind") == "Status" {
        value += &format!(": {}", one_line(answer.text("/message")));
    }
    Judgement { passes, value, number: None }
}

fn judge_a_query(query: &Query, page: &Page) -> Judgement {
    let answer: Value = serde_json::from_slice(&page.body).unwrap_or_default();
    let samples: Vec<&Value> = match (answer.text("/status"), answer.text("/data/resultType")) {
        ("success", "vector") => answer.items("/data/result").iter().map(|series| series.at("/value/1")).collect(),
        ("success", "scalar") => vec![answer.at("/data/result/1")],
        ("success", _) => return Judgement::failure("a range or a text, and not a number; use an instant query"),
        ("error", _) => return Judgement::failure(format!("Prometheus says: {}", one_line(answer.text("/error")))),
        _ if page.is_cut_short => return Judgement::failure("too many series; aggregate them in the query"),
        _ if judge_the_status(page).passes => return Judgement::failure("an answer that is not from Prometheus"),
        _ => return judge_the_status(page),
    };
    let judgements =
        samples.into_iter().map(|sample| judge_a_sample(query, sample.text("").parse().unwrap_or(f64::NAN)));
    // Of those that pass, the first is shown.
    judgements.min_by_key(|judgement| judgement.passes).unwrap_or_else(|| Judgement::failure("no data"))
}

fn judge_a_sample(query: &Query, number: f64) -> Judgement {
    if number.is_nan() {
        return Judgement::failure("NaN");
    }
    let beyond = |bound: &Option<Number>, is_beyond: fn(&f64, &f64) -> bool| {
        bound.clone().filter(|bound| bound.as_f64().is_some_and(|bound| is_beyond(&number, &bound)))
    };
    let above = beyond(&query.max, f64::gt).map(|max| format!(", above the max of {max}"));
    let breach = above.or_else(|| beyond(&query.min, f64::lt).map(|min| format!(", below the min of {min}")));
    // Six digits are enough to read, and few enough that rounding noise does not change the status.
    let rounded: f64 = format!("{number:.5e}").parse().unwrap_or(number);
    Judgement {
        passes: breach.is_none(),
        value: format!("{rounded}{}", breach.unwrap_or_default()),
        number: Some(number),
    }
}
