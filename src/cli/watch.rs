//! `status --watch`.

use std::{collections::BTreeMap, io::IsTerminal, pin::pin, sync::Arc};

use anyhow::{Result, bail};

use super::{
    args::Common,
    exit::{OK, stopped},
    output::{try_print, warn},
};
use crate::{
    api::{Address, Feeds, Kube, Observation},
    object::PlanName,
    report::{plain, status},
    state::migration::{self, Progress},
    world::Sighting,
};

/// On a terminal the table is drawn again. In a pipe each change is a line: the plan's row, or all plans as JSON.
pub async fn watch(common: &Common, only: Option<PlanName>) -> Result<u8> {
    let json = common.wants_json()?;
    let mut stopped = pin!(stopped()?);
    let mut feeds = Feeds::new(Arc::new(Kube::connect(&common.access()).await?), &common.state_namespace);
    let name = only.as_ref().map_or("", PlanName::as_str);
    feeds.follow([Address::hub(migration::API_VERSION, migration::KIND, &common.state_namespace, name)]);
    let mut shown: Option<BTreeMap<PlanName, Progress>> = None;
    loop {
        let first = tokio::select! {
            () = &mut stopped => return Ok(OK),
            observation = feeds.next() => observation?,
        };
        let mut plans = shown.clone().unwrap_or_default();
        for observation in [first].into_iter().chain(std::iter::from_fn(|| feeds.ready())) {
            match observation {
                Observation::Seen(sighting) => note(&mut plans, sighting),
                Observation::Listed { found, .. } => {
                    plans.clear();
                    found.into_iter().for_each(|sighting| note(&mut plans, sighting));
                }
                Observation::Lost { outage, .. } if shown.is_none() => bail!("reading the hub: {}", outage.message),
                Observation::Lost { outage, .. } => warn(format!("the hub cannot be read: {}", outage.message)),
                _ => {}
            }
        }
        if shown.as_ref() != Some(&plans) && !show(shown.as_ref(), &plans, only.is_some(), json) {
            return Ok(OK);
        }
        shown = Some(plans);
    }
}

fn note(plans: &mut BTreeMap<PlanName, Progress>, sighting: Sighting) {
    if let Sighting::Migration(name, _, migration) = sighting {
        match migration.and_then(|migration| migration.status.clone()) {
            Some(status) => plans.insert(name, status.progress),
            None => plans.remove(&name),
        };
    }
}

/// Returns whether anyone is still reading.
fn show(
    before: Option<&BTreeMap<PlanName, Progress>>,
    plans: &BTreeMap<PlanName, Progress>,
    only_one: bool,
    json: bool,
) -> bool {
    let rows: Vec<_> = plans.iter().collect();
    let tables = || match (only_one, &rows[..]) {
        (true, [(_, progress)]) if !progress.objects.is_empty() => {
            format!("{}\n{}", status::text(&rows), status::objects(progress))
        }
        _ => status::text(&rows),
    };
    let text = match before {
        _ if json => format!("{}\n", status::json(&rows)),
        _ if std::io::stdout().is_terminal() => {
            // Clearing the screen is not a colour, so it must not be dropped with them.
            std::io::Write::write_all(&mut std::io::stdout(), b"\x1b[H\x1b[2J").ok();
            tables()
        }
        None => tables(),
        Some(before) => {
            let changed =
                plans.iter().filter(|(name, progress)| before.get(*name) != Some(progress)).map(|(name, progress)| {
                    let message = plain(&progress.message).replace('\n', "; ");
                    format!("{name}  {}  {}  {message}\n", progress.phase, status::clusters(progress))
                });
            let gone = before.keys().filter(|name| !plans.contains_key(*name)).map(|name| format!("{name}  Removed\n"));
            changed.chain(gone).collect()
        }
    };
    try_print(text)
}
