//! `check` and `schema` for a consumer, and the model's keys that mean nothing to one.

use wakeline_core::contract::Lock;
use wakeline_core::{Finding, Result, TableName};

use super::Consumer;
use super::plan::{Beginning, Plan};
use super::scout::Scout;
use super::store::Store;
use super::topic::Topic;
use crate::TargetSchema;
use crate::model::{Existing, OnError, Resolution, Server};

impl Consumer<'_> {
    /// What a run would find, and the DDL that it would begin with. Changes nothing.
    pub fn preview(self) -> Result<(Vec<Finding>, TargetSchema)> {
        let (subscription, target) = (self.name.into(), self.spec.target.clone());
        let mut schema = TargetSchema { subscription, target, ..TargetSchema::default() };
        let (mut scout, mut peer) = (Scout::new(self)?, self.open_peer()?);
        let ((sightings, mut findings), peer) = (scout.look()?, &mut *peer);
        let store = Store::open(peer, self.target_codec(), self.name)?;
        let records = store.as_ref().map(|store| store.records(peer)).transpose()?.unwrap_or_default();
        let topics = Topic::all(self, &scout, &sightings, peer)?;
        findings.extend(self.on_source(self.risks(&topics))?);
        for topic in topics {
            let kept = scout.exact_bounds(&topic.partitions)?;
            let (record, start) = (records.get(&topic.name), scout.starts.get(&topic.name));
            let plan = Plan::make(self, &topic, (record, start, &kept), peer)?;
            findings.extend(plan.findings);
            findings.extend(topic.refuse_scattered(&kept).err().as_ref().map(Finding::from));
            plan.tables.iter().filter_map(|(_, blueprint)| blueprint.as_ref()).for_each(|it| schema.add(it));
            let Some((record, store)) = record.zip(store.as_ref()).filter(|_| plan.beginning.is_none())
            else {
                continue;
            };
            let later = start.filter(|start| start.stamp > record.floor.stamp);
            if later
                .is_none_or(|start| Beginning::new(Some(start), &kept, false).prove(&topic, &kept).is_err())
            {
                let rows =
                    store.progress(peer, (0..record.partitions).map(|it| (&*topic.name, it)), Lock::None)?;
                // A process may have gone on since the ends were asked for.
                let mut rows = rows.iter().zip(scout.exact_bounds(&topic.partitions)?);
                let gap = rows.find_map(|(row, kept)| {
                    Some(topic.gap(row.partition, &row.cursor.resumption(&kept).err()?))
                });
                findings.extend(gap.as_ref().map(Finding::from));
            }
        }
        findings
            .iter_mut()
            .filter(|it| it.server.is_empty())
            .for_each(|it| it.server.clone_from(&self.spec.target));
        schema
            .notes
            .extend(findings.iter().filter_map(|it| Some(format!("{}: {}", it.table.as_ref()?, it.problem))));
        Ok((findings, schema))
    }

    /// The target's place, and the tables that it writes there.
    pub fn written(self) -> Result<(String, Vec<TableName>)> {
        let (mut scout, mut peer) = (Scout::new(self)?, self.open_peer()?);
        let (sightings, _) = scout.look()?;
        let outlets = Topic::all(self, &scout, &sightings, &mut *peer)?.into_iter().flat_map(|it| it.outlets);
        Ok((peer.identity().place.clone(), outlets.map(|outlet| outlet.name).collect()))
    }

    /// What could lose data, and is no fault yet.
    fn risks(self, topics: &[Topic]) -> Result<Vec<Finding>> {
        let names: Vec<&str> = topics.iter().map(|topic| &*topic.name).collect();
        let states = self.broker().cluster(&self.project.stop)?.describe(&names)?;
        let mut findings = Vec::new();
        for (Topic { name, form, .. }, state) in topics.iter().zip(states) {
            let risks = [
                (
                    state.is_some_and(|state| state.compacts == Some(true)),
                    "is compacted, so it must be applied anew if a tombstone may have expired unread",
                    "keep the topic's delete.retention.ms above the longest downtime or lag",
                ),
                (
                    !form.is_marked && form.table.key.is_empty(),
                    "has no key, so Debezium's repeats cannot always be told from equal rows",
                    "give the table a key, or publish it with Wakeline",
                ),
                (
                    !form.is_marked && !form.is_declared,
                    "has no schema block, so its decimals and times are read right only if the target's columns have the source's scale and precision",
                    "set the connector's value.converter.schemas.enable=true",
                ),
                (
                    !form.is_marked && form.table.columns.iter().any(|it| it.nullable && it.has_default),
                    "has a column with a default, which Debezium may send in place of NULL",
                    "set the connector's value.converter.replace.null.with.default=false",
                ),
            ];
            findings.extend(risks.into_iter().filter(|risk| risk.0).map(|(_, problem, fix)| {
                Finding::warning(format!("topic {name} {problem}"), fix).on_server(&self.spec.source)
            }));
        }
        Ok(findings)
    }

    /// The first thing in the model that cannot be done from Kafka, with its fix.
    pub(super) fn problem(self) -> Option<(String, &'static str)> {
        let Self { project, spec, .. } = self;
        let (server, usual) = (&project.model.servers[&spec.source], Server::new(""));
        let is_registered = project.model.registrations.iter().any(|it| it.server == spec.source);
        let where_published = "put it in the model that publishes the tables";
        let keys = [
            (
                project.broker(&spec.target).is_some(),
                "Kafka as its target too",
                "give it a database as its target",
            ),
            (spec.two_way, "two_way", "replicate two ways between the databases themselves"),
            (
                spec.existing == Some(Existing::Repair),
                "existing = \"repair\"",
                "there is no table to compare with; write \"replace\" or \"merge\"",
            ),
            (
                spec.on_error == OnError::Quarantine,
                "on_error = \"quarantine\"",
                "take it out, and give the columns rules",
            ),
            (
                spec.commit_count.is_some(),
                "commit_count",
                "take it out: Kafka does not keep transactions together",
            ),
            (
                spec.arch_level.is_some() || spec.writes_ccd(),
                "a CCD table or an arch_level",
                "feed CCD tables from the database itself",
            ),
            (
                spec.maps.iter().any(|map| map.resolution != Resolution::default()),
                "resolution",
                "take it out",
            ),
            (is_registered, "a registration on its source", where_published),
            (
                server.instance.is_some(),
                "instance on its source",
                "end the URL with the topics' prefix instead",
            ),
            (
                (server.log_limit, server.source_budget) != (usual.log_limit, usual.source_budget),
                "a log_limit or source_budget on its source",
                "take it out: Kafka is the log",
            ),
        ];
        keys.into_iter()
            .find(|key| key.0)
            .map(|(_, what, fix)| (format!("reads Kafka, and so cannot have {what}"), fix))
    }
}
