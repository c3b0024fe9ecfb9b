//! Makes the checks of several plans on one target together.

use super::{Executor, Preflights};
use crate::{api::Api, preflight, world::Incoming};

impl<A: Api> Executor<'_, A> {
    /// It never fails. A check that cannot be made says so in a finding.
    pub(super) async fn preflight(&self, Preflights { requests, plans }: &Preflights) {
        let Some(first) = requests.first() else { return };
        let incoming: Vec<&Incoming> = requests.iter().map(|request| &request.incoming).collect();
        let answers = preflight::check(self.api, &first.target, &incoming, plans).await;
        for (request, found) in requests.iter().zip(answers) {
            let answer = request.answered(found, self.now);
            self.note(|done| done.preflights.push((request.plan.clone(), request.target.clone(), answer)));
        }
    }
}
