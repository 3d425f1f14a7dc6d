//! A topic with the tables that it feeds, and a map resolved against one form of its messages.

use std::collections::BTreeSet;
use std::sync::Arc;

use wakeline_core::contract::{Binding, Captured, Identity, Partition, Peer};
use wakeline_core::{Error, ErrorKind, Finding, Result, Table, TableName};
use wakeline_debezium::read::{Decimals, Decoder, Expectation, Form};
use wakeline_debezium::topic::USUAL_SCHEMA;

use super::Consumer;
use super::scout::{Scout, Sighting, partitions_of};
use crate::model::{self, MapSpec};
use crate::subscription::{Family, Mapped, Mapping, Projection};

pub struct Topic {
    pub name: String,
    pub partitions: Vec<Partition>,
    pub outlets: Vec<Outlet>,
    /// Wakeline's latest, or that of Debezium's oldest event.
    pub form: Arc<Form>,
    pub expected: Expectation,
}

/// A target table.
pub struct Outlet {
    pub name: TableName,
    pub map: MapSpec,
}

impl Topic {
    pub fn all(
        consumer: Consumer<'_>,
        scout: &Scout<'_>,
        sightings: &[Sighting],
        peer: &mut dyn Peer,
    ) -> Result<Vec<Self>> {
        let topics =
            sightings.iter().map(|it| Self::new(consumer, scout, it, peer)).collect::<Result<Vec<_>>>()?;
        let mut written = BTreeSet::new();
        match topics.iter().flat_map(|topic| &topic.outlets).find(|outlet| !written.insert(&outlet.name)) {
            Some(outlet) => Err(Error::new(ErrorKind::Setup, "two source tables would land in this one")
                .in_table(&outlet.name)
                .with_fix("map one of them to another name")),
            None => Ok(topics),
        }
    }

    fn new(
        consumer: Consumer<'_>,
        scout: &Scout<'_>,
        sighting: &Sighting,
        peer: &mut dyn Peer,
    ) -> Result<Self> {
        let Sighting { topic, table, maps, .. } = sighting;
        let (published, decimals) = (
            scout.published.get(topic),
            consumer
                .spec
                .decimals
                .map(|it| if it == model::Decimals::Precise { Decimals::Precise } else { Decimals::String }),
        );
        let described = published.map(|it| it.forms.clone()).unwrap_or_default();
        let mut expected =
            Expectation { table: table.clone(), described, decimals, ..Expectation::default() };
        let sample = |expected: &Expectation| {
            let mut decoder = Decoder::new(expected.clone());
            let reading = decoder.read(&scout.samples[topic].message(), &mut Vec::new());
            let form = decoder.form().cloned().ok_or_else(|| reading.expect_err("a sample has a row"));
            consumer.on_source(form.map_err(|error| within(format_args!("topic {topic}"), &error)))
        };
        let default_schema = match published {
            Some(published) => published.latest.default_schema.clone(),
            None if sample(&expected)?.schemas_are_databases() => table.schema.clone(),
            None => USUAL_SCHEMA.into(),
        };
        let source = Identity { default_schema, ..peer.identity().clone() };
        let outlet = |&map: &Option<usize>| Outlet {
            name: consumer.subscription().name_on_target(table, map, (&source, peer.identity())),
            map: map.map(|at| consumer.spec.maps[at].clone()).unwrap_or_default(),
        };
        let outlets: Vec<Outlet> = maps.iter().map(outlet).collect();
        let form = match published {
            Some(published) => published.latest_form.clone(),
            None => {
                expected.destination = outlets[0].as_source(peer)?;
                expected.sample.insert(sample(&expected)?).clone()
            }
        };
        Ok(Self {
            name: topic.clone(),
            partitions: partitions_of(topic, sighting.partitions),
            outlets,
            form,
            expected,
        })
    }
}

/// Says where in Kafka an error arose.
pub fn within(place: impl std::fmt::Display, error: &Error) -> Error {
    let placed = Error::new(error.kind(), format_args!("{place}: {}", error.problem()));
    error.fix().into_iter().fold(placed, Error::with_fix)
}

impl Outlet {
    /// The table, with the source's names for its columns.
    fn as_source(&self, peer: &mut dyn Peer) -> Result<Option<Table>> {
        let mut table = peer.describe_one(&self.name)?;
        for column in table.iter_mut().flat_map(|table| &mut table.columns) {
            let renamed = self.map.rename.iter().find(|(_, new)| new.0.eq_ignore_ascii_case(&column.name));
            renamed.inspect(|(old, _)| column.name.clone_from(old));
        }
        Ok(table)
    }
}

/// An outlet's map for one form.
pub struct Resolved {
    pub form: Arc<Form>,
    pub captured: Captured,
    pub projection: Projection,
    /// What the target would be asked to design.
    pub outline: Table,
}

impl Resolved {
    /// `None` after an error, which is then among the findings.
    pub fn new(
        consumer: Consumer<'_>,
        outlet: &Outlet,
        form: &Arc<Form>,
        findings: &mut Vec<Finding>,
    ) -> Option<Self> {
        // Rows come in no order across topics, so no foreign key could hold.
        let table = Table { foreign_keys: Vec::new(), ..form.table.clone() };
        let (captured, mut found) =
            (Captured { table, layout: form.layout(), all_columns: true }, Vec::new());
        let conventions = consumer.subscription().conventions();
        let projection =
            Projection::of_kind(&captured, &outlet.map, &consumer.spec.source, conventions, &mut found);
        if projection.filter.as_ref().is_some_and(|filter| filter.is_volatile) {
            found = vec![Finding::error(
                "the filter depends on the change, and Kafka may keep only a row's last",
                "filter by columns",
            )];
        }
        let is_wrong = found.iter().any(Finding::is_error);
        findings.extend(found);
        if is_wrong {
            return None;
        }
        let demand = projection.demand(&captured).filter(|_| form.is_marked);
        findings.extend(
            demand.map(|it| Finding::error(it.problem, "have the publisher's source log whole rows")),
        );
        let (mut outline, _) =
            Mapped { source: &captured, projection: &projection, name: &outlet.name }.outline(&Family::new());
        outline.engine.clone_from(&form.origin);
        Some(Self { form: form.clone(), captured, projection, outline })
    }

    pub fn mapping(
        &self,
        consumer: Consumer<'_>,
        projection: &Projection,
        table: &Table,
        findings: &mut Vec<Finding>,
    ) -> Mapping {
        Mapping::between(
            &self.captured,
            projection,
            table,
            [self.form.codec, consumer.target_codec()],
            findings,
        )
    }
}

/// What keeps a table from taking its changes in the order of each partition alone.
pub fn hindrance(binding: &Binding) -> Option<Finding> {
    let other = binding.parents.iter().chain(&binding.children).next()?;
    Some(Finding::error(
        format!("a foreign key ties the table to {other}, and Kafka keeps no order between tables or rows"),
        "drop the key, or let the account write as a replica, which passes by foreign keys",
    ))
}
