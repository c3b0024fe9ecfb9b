//! `survey`.

use anyhow::Result;

use super::{
    args::{Common, Output},
    exit::{BLOCKERS, OK},
    output::{print, print_json},
};
use crate::{api::Kube, estate::Scope, object::Cluster, report, state::Finding, survey};

pub async fn survey(common: &Common, cluster: Cluster, to: Option<Cluster>, namespaces: &[String]) -> Result<u8> {
    let output = common.output_of_survey()?;
    let in_git = common.plans_if_any()?;
    let api = Kube::connect(&common.access()).await?.with_large_pages();
    let scope = Scope {
        cluster: &cluster,
        targets: to.as_slice(),
        namespaces,
        state_namespace: &common.state_namespace,
        reads_secrets: false,
    };
    let survey = survey::survey(&api, &scope, &in_git).await?;
    for ((place, verb), count) in api.traffic().requests {
        tracing::debug!(%place, verb, count, "requests");
    }
    match output {
        Output::Json => print_json(&survey)?,
        Output::Markdown => print(report::survey::markdown(&survey)),
        Output::Html => print(report::survey::html(&survey, jiff::Timestamp::now())),
        Output::Text | Output::Yaml => print(report::survey::text(&survey)),
    }
    Ok(if survey.findings.iter().any(Finding::is_a_blocker) { BLOCKERS } else { OK })
}
