//! Makes the checks of several plans on one target together.

use super::{Executor, Preflights};
use crate::{
    api::Api,
    preflight,
    world::{Incoming, Preflight},
};

impl<A: Api> Executor<'_, A> {
    /// It never fails. A check that cannot be made says so in a finding.
    pub(super) async fn preflight(&self, Preflights { requests, plans }: &Preflights) {
        let Some(first) = requests.first() else { return };
        let incoming: Vec<&Incoming> = requests.iter().map(|request| &request.incoming).collect();
        let answers = preflight::check(self.api, &first.target, &incoming, plans).await;
        for (request, found) in requests.iter().zip(answers) {
            let answer = Preflight { version: request.version, moment: request.incoming.moment, at: self.now, found };
            self.note(|done| done.preflights.push((request.plan.clone(), request.target.clone(), answer)));
        }
    }
}
