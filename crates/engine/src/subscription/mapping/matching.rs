//! Matching a projection's columns with those of a target table.

use std::sync::Arc;

use wakeline_core::contract::{Captured, Codec, Connector};
use wakeline_core::{Column, Finding, Layout, Table, Type};
use wakeline_expr::fragment;

use super::projection::{Origin, Output, Projection};
use super::rules::{CountedRule, Slot};
use super::{Computed, Mapping, Treatment};
use crate::model::{Remedy, Rule};
use crate::subscription::ccd::Stamping;
use crate::survey::find_name;

/// The column of that name, which may differ in letter case if that is unambiguous.
pub fn counterpart<'a>(name: &str, table: &'a Table) -> Option<&'a Column> {
    table.column(find_name(name, table.columns.iter().map(|column| column.name.as_str()))?)
}

impl Mapping {
    /// Matches columns by name, and adds to `findings` what does not match.
    pub fn new(
        source: &Captured,
        projection: &Projection,
        table: &Table,
        ends: [&dyn Connector; 2],
        findings: &mut Vec<Finding>,
    ) -> Self {
        Self::between(source, projection, table, ends.map(|end| end.codec()), findings)
    }

    /// Like [`Self::new`], where there is only the source's codec.
    pub fn between(
        source: &Captured,
        projection: &Projection,
        table: &Table,
        [decoder, encoder]: [&'static dyn Codec; 2],
        findings: &mut Vec<Finding>,
    ) -> Self {
        let counted = |(column, rule): (&String, &Rule)| CountedRule {
            column: column.clone(),
            rule: rule.clone(),
            uses: 0.into(),
        };
        let rule_of = |name: &str| projection.rules.keys().position(|column| column == name);
        let mut mapping = Self {
            source: source.layout.clone(),
            target: Layout::default(),
            ccd: None,
            cells: vec![Treatment::Skip; source.layout.columns.len()],
            cell_rules: source.layout.names().map(|name| rule_of(projection.rule_name(name)?)).collect(),
            computed: Vec::new(),
            filter: projection.filter.clone(),
            rules: projection.rules.iter().map(counted).collect::<Arc<[_]>>(),
            server: projection.server.clone(),
            is_identity: false,
            has_own_columns: false,
            keeps_before: false,
            decoder,
            encoder,
        };
        let same_engine = source.table.engine == table.engine;
        for Output { column, origin } in &projection.outputs {
            let is_key = matches!(origin, Origin::Cell(at) if source.layout.key.contains(at));
            let Some(other) = mapping.find_column(column, is_key, table, findings) else { continue };
            findings.extend(check_column(column, other, is_key, same_engine));
            findings.extend(check_reading(column, other, same_engine, projection.rules.get(&column.name)));
            let slot = Slot { column: other, codec: encoder };
            findings.extend(projection.rules.get(&column.name).and_then(|rule| check_rule(rule, slot)));
            mapping.target.columns.push(other.clone());
            let is_alike =
                same_engine && (&column.native, &column.canonical) == (&other.native, &other.canonical);
            match origin {
                Origin::Cell(at) => {
                    mapping.cells[*at] = if is_alike { Treatment::Copy } else { Treatment::Convert }
                }
                Origin::Computed(program) => {
                    mapping.computed.push(Computed { program: program.clone(), rule: rule_of(&column.name) })
                }
            }
        }
        let is_kept = |at: &usize| mapping.cells[*at] != Treatment::Skip;
        let key = source.layout.key.iter().copied().filter(is_kept);
        mapping.target.key = key.map(|at| (0..at).filter(is_kept).count()).collect();
        let stamping = |ccd| Stamping::new(ccd, &mapping.target, table, encoder, findings).map(Arc::new);
        mapping.ccd = projection.ccd.as_ref().and_then(stamping);
        mapping.has_own_columns = check_own_columns(source, projection, mapping.stored(), table, findings);
        findings.extend(check_generated(&source.table, projection, table));
        findings.extend(check_key(mapping.stored(), table));
        mapping.is_identity = mapping.filter.is_none()
            && mapping.computed.is_empty()
            && mapping.cells.iter().all(|&treatment| treatment == Treatment::Copy);
        mapping
    }

    /// The target's column that takes the values of `column`, if one does.
    fn find_column<'a>(
        &self,
        column: &Column,
        is_key: bool,
        table: &'a Table,
        findings: &mut Vec<Finding>,
    ) -> Option<&'a Column> {
        let name = &column.name;
        findings.push(match counterpart(name, table) {
            Some(other) if self.target.names().any(|taken| taken == other.name) => Finding::error(
                format!("two columns would land in the target's column {}", other.name),
                "exclude or rename one of them",
            ),
            Some(other) if other.generated.is_none() => return Some(other),
            Some(_) if !is_key && column.generated.is_some() => return None,
            Some(_) => Finding::error(
                format!("the target computes column {name}, so it cannot take the source's values"),
                "make it a plain column there",
            ),
            None => Finding::error(
                format!("the target has no column {name}"),
                "add it there, drop the target table to have it made again, or rename or exclude the column in a map",
            ),
        });
        None
    }
}

impl Projection {
    /// The columns of a table that the target has whose types are not those that the map gives them in `designed`.
    pub fn check_types(&self, designed: &Table, table: &Table) -> Vec<Finding> {
        let differs = |(name, native): (&String, &String)| {
            let (wanted, actual) = (designed.column(name)?, counterpart(name, table)?);
            let is_alike = wanted.canonical == actual.canonical
                && (actual.canonical != Type::Other || wanted.native.eq_ignore_ascii_case(&actual.native));
            (!is_alike).then(|| {
                Finding::error(
                    format!("column {name} is {}, but the map's types has {native}", actual.native),
                    "alter the column, drop the target table to have it made again, or change the map",
                )
            })
        };
        self.types.iter().filter_map(differs).collect()
    }

    /// Each column that gets values, as the source has it and as `table` does.
    pub fn pairs<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = (&'a Column, &'a Column)> {
        let pairs =
            self.outputs.iter().filter_map(|it| Some((&it.column, counterpart(&it.column.name, table)?)));
        pairs.filter(|(_, target)| target.generated.is_none())
    }
}

/// Returns whether the target has columns that keep values of their own.
fn check_own_columns(
    source: &Captured,
    projection: &Projection,
    written: &Layout,
    table: &Table,
    findings: &mut Vec<Finding>,
) -> bool {
    let is_own =
        |column: &&Column| column.generated.is_none() && !written.names().any(|name| name == column.name);
    for Column { name, nullable, has_default, .. } in table.columns.iter().filter(is_own) {
        let is_unsent = |other: &Column| other.uncaptured && projection.name_of(&other.name) == Some(name);
        if !nullable && !has_default {
            findings.push(Finding::error(
                format!("the target's column {name} gets no value from the source"),
                "give it a default, or allow NULL",
            ));
        } else if source.table.columns.iter().any(is_unsent) {
            let problem = format!("column {name} stays empty: the source computes it and does not send it");
            findings.push(Finding::warning(problem, "have the target compute it too"));
        }
    }
    table.columns.iter().any(|column| is_own(&column))
}

fn check_generated(source: &Table, projection: &Projection, table: &Table) -> Vec<Finding> {
    fn expression(column: &Column) -> Option<&str> {
        Some(column.generated.as_ref()?.rsplit_once(' ')?.0)
    }
    let differs = |column: &&Column| {
        let theirs = projection.name_of(&column.name).and_then(|name| expression(counterpart(name, table)?));
        // With every column quoted, and under the target's name.
        let target_name = |name: &str| Some(counterpart(name, table)?.name.as_str());
        expression(column).zip(theirs).is_some_and(|(ours, theirs)| {
            let renamed = fragment::rename(ours, |name| target_name(projection.name_of(name)?));
            match renamed.zip(fragment::rename(theirs, target_name)) {
                Some((ours, theirs)) => ours != theirs,
                None => ours != theirs,
            }
        })
    };
    let finding = |column: &Column| {
        Finding::error(
            format!("the target computes column {} by another expression than the source", column.name),
            "give it the source's expression, or drop the target table to have it made again",
        )
    };
    source.columns.iter().filter(|_| source.engine == table.engine).filter(differs).map(finding).collect()
}

fn check_rule(rule: &Rule, slot: Slot<'_>) -> Option<Finding> {
    let Column { name, native, nullable, .. } = slot.column;
    match rule.stand_in()? {
        None => (!nullable).then(|| {
            Finding::error(
                format!("the rule for column {name} gives NULL, which the target's column does not allow"),
                "allow NULL there, drop the target table to have it made again, or give the rule a value",
            )
        }),
        Some(value) => (!slot.takes(value)).then(|| {
            Finding::error(
                format!(
                    "the rule for column {name} gives {}, which does not fit its type {native}",
                    value.excerpt()
                ),
                "give a value that fits",
            )
        }),
    }
}

fn check_column(source: &Column, target: &Column, is_key: bool, same_engine: bool) -> Option<Finding> {
    let name = &target.name;
    let is_padded = |column: &Column| matches!(column.canonical, Type::Text { padded: true, .. });
    let collation = |column: &Column| column.collation.as_ref().map(|name| name.to_lowercase());
    let only_pads = is_padded(source) && is_padded(target) && target.collation.is_none();
    let compares_alike = same_engine && source.lenient_equality && collation(source) == collation(target);
    if is_key && target.lenient_equality && !compares_alike && !only_pads {
        let problem = format!(
            "key column {name} takes strings for equal that the source may tell apart, so rows would overwrite each other"
        );
        Some(Finding::error(problem, "give it a type and collation that compare exactly"))
    } else {
        let problem = format!(
            "column {name} may be NULL on the source but not here: such a row will stop the subscription"
        );
        (source.nullable && !target.nullable && !is_key).then(|| Finding::warning(problem, "allow NULL"))
    }
}

/// Only the server reads the text for a type of its own, and it rounds without a word.
fn check_reading(
    source: &Column,
    target: &Column,
    same_engine: bool,
    rule: Option<&Rule>,
) -> Option<Finding> {
    let may_round = match source.canonical {
        Type::Text { .. } | Type::Any => target.native.contains('('),
        _ => same_engine && !source.native.is_empty(),
    };
    let is_accepted = rule.is_some_and(|rule| rule.0.contains(&Remedy::Round));
    (target.canonical == Type::Other && source.native != target.native && may_round && !is_accepted).then(|| {
        let Column { name, native, .. } = target;
        Finding::error(
            format!("column {name} is {native} here and {} on the source, so the target may round or cut values", source.native),
            format!("give it the source's type; or accept that in a map, with rules = {{ {name} = \"round\" }}"),
        )
    })
}

fn check_key(layout: &Layout, table: &Table) -> Option<Finding> {
    let is_key = |name: &str| layout.key_names().any(|key| key == name);
    let leads = |columns: Vec<&str>| columns.first().is_some_and(|first| is_key(first));
    let indexed = table.key.first().is_some_and(|first| is_key(first))
        || table.indexes.iter().any(|index| !index.partial && index.columns().is_some_and(leads));
    let problem = format!(
        "no index leads with the key ({}), so each update and delete will scan the table",
        layout.key_names().collect::<Vec<_>>().join(", ")
    );
    (!layout.key.is_empty() && !indexed)
        .then(|| Finding::warning(problem, "make those columns its primary key"))
}
