//! The source's tables that a cutover leaves behind. The application would miss them, so each must be named.

use wakeline_core::{Error, ErrorKind, Result, TableName};
use wildmatch::WildMatch;

use super::mark::Stage;
use super::refuse;
use crate::Project;
use crate::inspect::NO_CAPTURE;
use crate::subscription::Subscription;

const MOST_NAMED: usize = 10;

impl Subscription<'_> {
    /// Fails unless `leave` names them all. Returns the remark on those.
    pub(super) fn check_left_out(&self, leave: &[String]) -> Result<Option<String>> {
        let [named, others] = self.left_out(leave)?;
        let fix = "add them to the subscription; or, if the application can do without them, name them with --leave";
        others.map_or(Ok(named), |cause| Err(refuse(cause, fix)))
    }

    /// Says which tables `*` would take and the subscription does not have: those that `leave` names, and the others.
    fn left_out(&self, leave: &[String]) -> Result<[Option<String>; 2]> {
        let (server, Some(ledger)) = (&self.spec.source, self.stored_ledger()?) else {
            return Ok([None, None]);
        };
        let (mut source, mut known) = (self.project.open_source(server, NO_CAPTURE)?, ledger.source_tables());
        let is_sibling =
            |it: &Subscription<'_>| (&it.spec.source, &it.spec.target) == (server, &self.spec.target);
        for sibling in self.project.subscriptions().filter(is_sibling) {
            let moved = sibling.stored_ledger()?.filter(|it| matches!(it.cutover.stage, Stage::Ended { .. }));
            known.extend(moved.iter().flat_map(|ledger| ledger.source_tables()));
        }
        let (listed, home) =
            (source.list().map_err(|error| error.on_server(server))?, &source.identity().default_schema);
        let is_server_wide = self.project.connector(server)?.traits().schemas_are_databases;
        let own =
            listed.iter().filter(|it| it.part_of.is_none() && (!is_server_wide || it.name.schema == *home));
        let is_named = |name: &&TableName| {
            let mut patterns = leave.iter().map(|wish| WildMatch::new_case_insensitive(wish.trim()));
            patterns.any(|it| it.matches(&name.relative_to(home)) || it.matches(&name.to_string()))
        };
        let (named, others): (Vec<_>, Vec<_>) =
            own.map(|it| &it.name).filter(|name| !known.contains(&name.to_string())).partition(is_named);
        Ok([named, others].map(|left| {
            let names =
                Vec::from_iter(left.iter().take(MOST_NAMED).map(|name| name.relative_to(home))).join(", ");
            let more = if left.len() > MOST_NAMED { ", and more" } else { "" };
            (!left.is_empty())
                .then(|| format!("these tables of the source are not replicated: {names}{more}"))
        }))
    }
}

impl Project {
    /// For a model that was made from two URLs without `--tables`: a table that is not replicated may be new, or unwanted.
    pub fn check_none_left_out(&self, leave: &[String]) -> Result<()> {
        let only = self.subscriptions().next().filter(|_| self.model.subscriptions.len() == 1);
        let [_, others] = only.map_or(Ok([None, None]), |it| it.left_out(leave))?;
        others.map_or(Ok(()), |cause| {
            Err(Error::new(ErrorKind::Usage, cause)
                .with_fix("take them in with --tables '*', or name those that may stay behind with --leave"))
        })
    }
}
