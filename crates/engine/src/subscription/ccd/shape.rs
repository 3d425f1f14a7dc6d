//! What a map's `kind` adds to its table.

use wakeline_core::contract::Captured;
use wakeline_core::ibm::{COMMITSEQ, INTENTSEQ, LOGMARKER, OPERATION};
use wakeline_core::shape::Shape;
use wakeline_core::{Column, Finding, Index, IndexPart, Table, TableName, Type};

use crate::model::{BeforeImage, CcdForm, MapSpec};
use crate::subscription::Subscription;
use crate::subscription::mapping::Projection;

const DEFAULT_PREFIX: &str = "X";

/// What the two ends of a subscription mean for its maps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conventions {
    pub lowers_names: bool,
    /// Whether the source is read from IBM's tables, which have LSNs of their own and hold whole rows.
    pub has_lsns: bool,
}

impl Conventions {
    /// One of IBM's names, such that the target finds it without quotes.
    pub fn spell(self, name: &str) -> String {
        if self.lowers_names { name.to_lowercase() } else { name.into() }
    }
}

impl Subscription<'_> {
    pub fn conventions(&self) -> Conventions {
        let [from, to] = self.connectors().expect("the model has its servers").map(|it| it.traits());
        Conventions { lowers_names: to.lowers_names, has_lsns: from.change_tables.is_some() }
    }
}

/// A map to a CCD table, resolved against its source table.
#[derive(Clone, Debug)]
pub struct Ccd {
    pub form: CcdForm,
    pub conventions: Conventions,
    pub prefix: String,
    /// The columns that have one, by the target's names.
    pub before_images: Vec<String>,
}

impl Ccd {
    pub fn new(
        (map, form): (&MapSpec, CcdForm),
        source: &Captured,
        projection: &Projection,
        conventions: Conventions,
        findings: &mut Vec<Finding>,
    ) -> Self {
        let outputs = || projection.outputs.iter().map(|output| &output.column.name);
        let mut known = |name: &String| {
            projection
                .target_name(name, source, "before_image")
                .map_err(|finding| findings.push(finding))
                .ok()
        };
        let wanted: Vec<String> = match &map.before_image {
            Some(BeforeImage::All(true)) => outputs().cloned().collect(),
            Some(BeforeImage::Of(names)) => names.iter().filter_map(&mut known).collect(),
            _ => Vec::new(),
        };
        for name in wanted.iter().filter(|&name| outputs().all(|output| output != name)) {
            let problem = format!("column {name} is excluded, but has a before image");
            findings.push(Finding::error(problem, "take it out of before_image"));
        }
        let prefix =
            map.before_image_prefix.as_ref().map_or(conventions.spell(DEFAULT_PREFIX), |it| it.0.clone());
        let before_images = outputs().filter(|name| wanted.contains(name)).cloned().collect();
        let ccd = Self { form, conventions, prefix, before_images };
        let is_taken = |name: &String| outputs().any(|output| output.to_lowercase() == name.to_lowercase());
        for name in ccd.added_names().filter(is_taken) {
            findings.push(Finding::error(
                format!("the CCD table needs the name {name} for a column of its own"),
                "rename or exclude the source's column; for a before image, another before_image_prefix will do",
            ));
        }
        // Readers know a before image by its name alone.
        let columns = outputs().cloned().chain(ccd.added_names()).filter(|_| !ccd.before_images.is_empty());
        for name in columns.filter(|name| !ccd.before_images.contains(name)) {
            let image = format!("{}{name}", ccd.prefix);
            if is_taken(&image) {
                findings.push(Finding::error(
                    format!(
                        "readers of the CCD table would take column {image} for the before image of {name}"
                    ),
                    "choose another before_image_prefix, or rename the column",
                ));
            }
        }
        if form.condensed && source.layout.key.is_empty() {
            findings.push(Finding::error(
                "a condensed CCD table keeps one row for each key, and the table has no key",
                "give the table or its registration a key, or set condensed = false",
            ));
        }
        ccd
    }

    /// The before images, then commit, intent, operation and time.
    pub fn added_names(&self) -> impl Iterator<Item = String> {
        let before = self.before_images.iter().map(|name| format!("{}{name}", self.prefix));
        before.chain(self.stamp_columns().map(|column| column.name))
    }

    pub fn stamp_columns(&self) -> [Column; 4] {
        let column =
            |name, canonical| Column { name: self.conventions.spell(name), canonical, ..Column::default() };
        let lsn = |name| Column { shape: Some(Shape::Lsn), ..column(name, Type::Bytes) };
        [
            lsn(COMMITSEQ),
            lsn(INTENTSEQ),
            column(OPERATION, Type::Text { length: Some(1), padded: false }),
            column(LOGMARKER, Type::Instant { digits: 6 }),
        ]
    }

    pub fn need_for_whole_rows(&self) -> Option<&'static str> {
        if !self.before_images.is_empty() {
            return Some("before_image needs each row as it was");
        }
        (!self.conventions.has_lsns).then_some("a CCD table records each changed or deleted row in full")
    }

    /// Turns the outline of a copy's columns into that of the table `name`. Old rows must stay as
    /// they are whatever the source comes to be, so no column computes, counts or requires its value.
    pub fn outline(&self, name: &TableName, table: &mut Table) {
        table.columns.retain(|column| !column.uncaptured);
        for column in &mut table.columns {
            (column.default, column.has_default, column.generated) = (None, false, None);
            column.extra.clear();
            column.nullable = !(self.form.condensed && table.key.contains(&column.name));
        }
        let image = |(name, image): (&String, String)| {
            Some(Column { name: image, nullable: true, ..table.column(name)?.clone() })
        };
        let images: Vec<Column> =
            self.before_images.iter().zip(self.added_names()).filter_map(image).collect();
        let stamps = self.stamp_columns();
        let order: Vec<String> = stamps[..2].iter().map(|column| column.name.clone()).collect();
        table.columns.extend(images.into_iter().chain(stamps));
        if self.form.condensed {
            let parts = order.iter().map(|name| IndexPart::Column { name: name.clone(), descending: false });
            let name = format!("{}_commitseq", name.name);
            table.indexes.push(Index { name, parts: parts.collect(), reads: order, ..Index::default() });
        } else {
            table.key = order;
        }
    }
}
