//! Judging what a target would do of its own accord when it is written.
//!
//! The source has already run its triggers and cascades, and what they did is in its changes. Run again
//! on the target, they write rows twice, or change rows that the source has left alone.

use wakeline_core::{Finding, ForeignKey, ReferentialAction, SideEffect};
use wildmatch::WildMatch;

use super::Subscription;
use super::mapping::counterpart;
use super::plan::Route;

impl Subscription<'_> {
    /// Takes out the findings of side effects that the model accepts, or that `is_harmless` in a table.
    pub fn judge_side_effects(
        &self,
        findings: &mut Vec<Finding>,
        default_schema: &str,
        is_harmless: impl Fn(&str, SideEffect) -> bool,
    ) {
        findings.retain_mut(|Finding { table, side_effect, fix, .. }| {
            let (Some(table), Some(side_effect)) = (table.as_deref(), *side_effect) else { return true };
            let short = table.strip_prefix(&format!("{default_schema}.")).unwrap_or(table);
            *fix += &format!(
                "; or accept it, with accept_side_effects = [{short:?}] in the subscription (--accept-side-effects {short})"
            );
            let mut patterns = self.spec.accept_side_effects.iter().map(|it| WildMatch::new_case_insensitive(it));
            !patterns.any(|it| it.matches(table) || it.matches(short)) && !is_harmless(table, side_effect)
        });
    }
}

impl Route {
    /// Whether each cascade into the target's table is one that the source has made too. A source that
    /// does not log its cascades says when it has skipped one; any other must never skip them.
    pub fn cascades_as_its_source(&self, routes: &[Self], logs_cascades: bool) -> bool {
        let mirrors =
            self.projection.ccd.is_none() && self.projection.filter.as_ref().is_none_or(|it| !it.is_volatile);
        let is_twin = |own: &ForeignKey, theirs: &ForeignKey| {
            let is_parent =
                |it: &&Self| it.table.name == own.parent && it.source.captured.table.name == theirs.parent;
            let acts_alike = |own: ReferentialAction, theirs| !own.changes_rows() || own == theirs;
            (theirs.holds || !logs_cascades)
                && acts_alike(own.on_delete, theirs.on_delete)
                && acts_alike(own.on_update, theirs.on_update)
                && self.maps(&theirs.columns, &own.columns)
                && routes
                    .iter()
                    .find(is_parent)
                    .is_some_and(|it| it.maps(&theirs.parent_columns, &own.parent_columns))
        };
        let mut cascading = self.table.foreign_keys.iter().filter(|key| key.cascades());
        mirrors
            && cascading.all(|own| self.source.captured.table.foreign_keys.iter().any(|it| is_twin(own, it)))
    }

    fn maps(&self, source: &[String], target: &[String]) -> bool {
        let on_target = |name: &String| Some(&counterpart(self.projection.name_of(name)?, &self.table)?.name);
        source.iter().map(on_target).eq(target.iter().map(Some))
    }
}
