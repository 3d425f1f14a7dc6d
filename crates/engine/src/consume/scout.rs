//! Finding out which topics hold which tables.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wakeline_core::contract::{Arrival, Fetched, ListedTable, Partition, TopicReader};
use wakeline_core::{Error, ErrorKind, Finding, Result, TableName};
use wakeline_debezium::marks::{Description, Entry, Start, catalog_prefix};
use wakeline_debezium::read::{Decoder, Expectation, Form, HEADERS};
use wakeline_debezium::topic::USUAL_SCHEMA;

use super::Consumer;
use crate::subscriber::Subscriber;
use crate::survey::Listing;

const PATIENCE: Duration = Duration::from_secs(30);

/// A topic that the subscription asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub topic: String,
    pub partitions: u32,
    pub table: TableName,
    /// For each table that it feeds, the number of the map.
    pub maps: Vec<Option<usize>>,
}

/// What Wakeline's catalog topics say of one topic.
pub struct Published {
    pub latest: Description,
    pub latest_form: Arc<Form>,
    pub forms: HashMap<u64, Arc<Form>>,
}

/// The first of a topic's messages that has a row: its key, its value, and Wakeline's header if it has one.
pub struct Sample([Option<Vec<u8>>; 3]);

impl Sample {
    pub fn message(&self) -> Fetched<'_> {
        let [key, value, marks] = self.0.each_ref().map(Option::as_deref);
        Fetched { key, value, headers: [marks, None, None], ..Fetched::default() }
    }
}

pub struct Scout<'a> {
    consumer: Consumer<'a>,
    reader: Box<dyn TopicReader>,
    /// How far each topic has been searched, be it for a catalog's entries or for a sample.
    searched: HashMap<Partition, i64>,
    pub published: BTreeMap<String, Published>,
    pub starts: HashMap<String, Start>,
    pub samples: HashMap<String, Sample>,
    /// The first of the model's tables that had no topic at the last look.
    unmet: Option<Finding>,
}

pub fn partitions_of(topic: &str, count: u32) -> Vec<Partition> {
    (0..count).map(|number| Partition { topic: topic.into(), number }).collect()
}

impl<'a> Scout<'a> {
    pub fn new(consumer: Consumer<'a>) -> Result<Self> {
        let reader = consumer.on_source(consumer.broker().reader(&consumer.project.stop))?;
        let (searched, published, starts, samples) = Default::default();
        Ok(Self { consumer, reader, searched, published, starts, samples, unmet: None })
    }

    pub fn bounds(&mut self, partitions: &[Partition]) -> Result<Vec<Range<i64>>> {
        self.consumer.on_source(self.reader.bounds(partitions))
    }

    pub fn exact_bounds(&mut self, partitions: &[Partition]) -> Result<Vec<Range<i64>>> {
        self.consumer.on_source(self.reader.exact_bounds(partitions))
    }

    /// Exact wherever that decides whether a partition reaches the offset that is `needed` of it.
    pub fn bounds_reaching(&mut self, partitions: &[Partition], needed: &[i64]) -> Result<Vec<Range<i64>>> {
        let bounds = self.bounds(partitions)?;
        let reach = bounds.iter().zip(needed).all(|(kept, &offset)| kept.end >= offset);
        if reach { Ok(bounds) } else { self.exact_bounds(partitions) }
    }

    /// With a warning for each of the model's tables that has no topic yet.
    pub fn look(&mut self) -> Result<(Vec<Sighting>, Vec<Finding>)> {
        let consumer = self.consumer;
        consumer.on_source(self.search()).inspect(|(_, unmet)| self.unmet = unmet.first().cloned())
    }

    /// A publisher that is yet to start looks just like a slip in the model, so neither passes for health.
    pub fn lack(&self) -> Option<Error> {
        let Finding { problem, server, .. } = self.unmet.as_ref()?;
        let error = Error::new(ErrorKind::Setup, problem).on_server(server);
        Some(error.with_fix("correct the URL's prefix or the tables, or publish them first"))
    }

    fn search(&mut self) -> Result<(Vec<Sighting>, Vec<Finding>)> {
        let (prefix, topics) = (self.consumer.broker().prefix(), self.reader.list()?);
        for (topic, &count) in &topics {
            if catalog_prefix(topic).is_some_and(|found| prefix.is_none_or(|prefix| prefix == found)) {
                self.read_catalog(topic, count)?;
            }
        }
        let mut holders: BTreeMap<TableName, Vec<&String>> = BTreeMap::new();
        for topic in topics.iter().filter(|&(_, &count)| count > 0).map(|(topic, _)| topic) {
            let published = self.published.get(topic).map(|it| it.latest.table.name.clone());
            published.or_else(|| table_of(topic, prefix)).into_iter().for_each(|table| {
                holders.entry(table).or_default().push(topic);
            });
        }
        let (wanted, unmet) = self.listing(holders.keys())?.wanted(&self.consumer.subscription().wishes());
        let mut sightings: Vec<Sighting> = Vec::new();
        for (table, map) in wanted {
            let topic = match &holders[&table][..] {
                &[topic] => topic,
                several => {
                    let cause = format!("topics {} and {} both hold the table", several[0], several[1]);
                    let error = Error::new(ErrorKind::Setup, cause).in_table(table);
                    return Err(error.with_fix(
                        "end the URL with the prefix of the one to read: kafka://HOST:PORT/PREFIX",
                    ));
                }
            };
            match sightings.last_mut().filter(|last| last.topic == *topic) {
                Some(last) => last.maps.push(map),
                None => sightings.push(Sighting {
                    topic: topic.clone(),
                    partitions: topics[topic],
                    table,
                    maps: vec![map],
                }),
            }
        }
        self.take_samples(&sightings)?;
        sightings.retain(|it| self.published.contains_key(&it.topic) || self.samples.contains_key(&it.topic));
        let awaited = |Finding { problem, fix, .. }| Finding {
            server: self.consumer.spec.source.clone(),
            ..Finding::warning(
                format!("among the topics, {problem}"),
                if fix.starts_with("did you mean") {
                    fix
                } else {
                    "none is needed if its publisher is yet to start".into()
                },
            )
        };
        Ok((sightings, unmet.into_iter().map(awaited).collect()))
    }

    fn listing<'t>(&self, tables: impl Iterator<Item = &'t TableName> + Clone) -> Result<Listing> {
        let first = tables.clone().next().map(|table| &table.schema);
        let only = first.filter(|&first| tables.clone().all(|table| table.schema == *first));
        let published = self.published.values().next().map(|it| &it.latest.default_schema);
        let listed =
            tables.map(|name| ListedTable { name: name.clone(), rows: None, bytes: None, part_of: None });
        let traits = self.consumer.project.connector(&self.consumer.spec.source)?.traits();
        Ok(Listing::new(listed.collect(), published.or(only).map_or(USUAL_SCHEMA, |schema| schema), traits))
    }

    fn read_catalog(&mut self, topic: &str, count: u32) -> Result<()> {
        let (partitions, mut entries) = (partitions_of(topic, count), Vec::new());
        let bounds = self.reader.exact_bounds(&partitions)?;
        self.read(&partitions, &bounds, &mut |message| {
            let record = message.key.zip(message.value).map(|(key, value)| Entry::from_record(key, value));
            entries.extend(record.transpose()?.flatten());
            Ok(true)
        })?;
        for (number, entry) in entries {
            match entry {
                Entry::Start(start) => drop(self.starts.insert(start.topic.clone(), start)),
                Entry::Description(latest) => {
                    let latest_form =
                        Arc::new(Form::described(&latest, self.consumer.codec_of(&latest.table)?)?);
                    let mut forms =
                        self.published.remove(&latest.topic).map(|it| it.forms).unwrap_or_default();
                    forms.insert(number, latest_form.clone());
                    self.published.insert(latest.topic.clone(), Published { latest, latest_form, forms });
                }
            }
        }
        Ok(())
    }

    fn take_samples(&mut self, sightings: &[Sighting]) -> Result<()> {
        let is_unknown =
            |it: &&Sighting| !self.published.contains_key(&it.topic) && !self.samples.contains_key(&it.topic);
        let unknown: Vec<_> =
            sightings.iter().filter(is_unknown).map(|it| partitions_of(&it.topic, it.partitions)).collect();
        let bounds = self.reader.exact_bounds(&unknown.concat())?;
        let mut bounds = &bounds[..];
        for partitions in &unknown {
            let (mut sample, mut decoder) = (None, Decoder::new(Expectation::default()));
            let own = bounds.split_off(..partitions.len()).expect("there is one for each partition");
            self.read(partitions, own, &mut |message| {
                // One that cannot be read is reported once its table is known.
                let reading = decoder.read(&message, &mut Vec::new());
                if reading.map_or(true, |reading| reading.before.or(reading.after).is_some()) {
                    sample = Some(Sample(
                        [message.key, message.value, message.headers[0]].map(|it| it.map(Vec::from)),
                    ));
                }
                Ok(sample.is_none())
            })?;
            self.samples.extend(sample.map(|sample| (partitions[0].topic.clone(), sample)));
        }
        Ok(())
    }

    /// Hands `take` what has not been searched yet, until it returns false.
    fn read(
        &mut self,
        partitions: &[Partition],
        bounds: &[Range<i64>],
        take: &mut dyn FnMut(Fetched<'_>) -> Result<bool>,
    ) -> Result<()> {
        let (mut starts, mut left) = (Vec::new(), Vec::new());
        for (partition, kept) in partitions.iter().zip(bounds) {
            let searched = self.searched.get(partition).filter(|&&offset| offset <= kept.end);
            let start = searched.map_or(kept.start, |&offset| offset.max(kept.start));
            if start < kept.end {
                starts.push((partition.clone(), start));
                left.push(start..kept.end);
            }
        }
        if starts.is_empty() {
            return Ok(());
        }
        self.reader.assign(&starts)?;
        let (mut goes_on, mut heard) = (true, Instant::now());
        while goes_on && left.iter().any(|offsets| !offsets.is_empty()) {
            self.consumer.project.stop.check()?;
            if heard.elapsed() > PATIENCE {
                let cause = format!("topic {} does not give the messages that it has", starts[0].0.topic);
                return Err(Error::new(ErrorKind::Transient, cause));
            }
            self.reader.poll(Duration::from_millis(100), HEADERS, &mut |slot, arrival| {
                heard = Instant::now();
                (left[slot].start, goes_on) = match arrival {
                    Arrival::Message(message) => (message.offset + 1, take(message)?),
                    Arrival::End(end) => (end, goes_on),
                };
                Ok(goes_on)
            })?;
        }
        self.searched
            .extend(starts.into_iter().zip(left).map(|((partition, _), left)| (partition, left.start)));
        self.reader.assign(&[])
    }
}

/// Debezium calls a table's topic `PREFIX.SCHEMA.TABLE`. Its other topics have fewer parts.
fn table_of(topic: &str, prefix: Option<&str>) -> Option<TableName> {
    let rest = match prefix {
        Some(prefix) => topic.strip_prefix(prefix)?.strip_prefix('.')?,
        None => {
            topic.split_once('.').filter(|_| !topic.starts_with('_') && catalog_prefix(topic).is_none())?.1
        }
    };
    rest.split_once('.').map(|(schema, name)| TableName::new(schema, name))
}
