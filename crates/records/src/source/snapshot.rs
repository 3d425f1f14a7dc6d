//! A table's rows at rest: those of its image, or those of its newest file.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use wakeline_core::contract::{Division, Format, Range, Snapshot};
use wakeline_core::{
    Blocks, Error, ErrorKind, Layout, Position, Result, Row, RowBlock, Stop, Table, TableName,
};

use crate::file::{self, Unload};
use crate::store::Store;
use crate::store::frames::FrameReader;
use crate::store::image::Image;
use crate::{Site, arrival};

fn changed(table: &TableName, cause: &str) -> Error {
    Error::new(ErrorKind::Transient, cause).in_table(table)
}

/// Appends a row of `table` with the cells of `layout`.
fn picker(table: &Table, layout: &Layout) -> Result<impl Fn(&[u8], &mut Vec<u8>) + use<>> {
    let picked = layout.columns.iter().map(|wanted| {
        table.columns.iter().position(|it| (&it.name, &it.native) == (&wanted.name, &wanted.native))
    });
    let picked =
        picked.collect::<Option<Vec<_>>>().ok_or_else(|| changed(&table.name, "its copybook has changed"))?;
    let is_whole = picked.iter().copied().eq(0..table.columns.len());
    Ok(move |row: &[u8], out: &mut Vec<u8>| match is_whole {
        true => out.extend_from_slice(row),
        false => picked.iter().for_each(|&column| Row(row).cell(column).append_to(out)),
    })
}

pub struct Images {
    store: Store,
    stop: Stop,
    tables: HashMap<TableName, (Image, File)>,
}

impl Images {
    pub fn open(store: &Store, tables: &[TableName], stop: &Stop) -> Result<(Position, Self)> {
        loop {
            let manifest = store.manifest()?.ok_or_else(|| super::gap(store))?;
            let images = tables.iter().filter_map(|table| manifest.images.get(&table.name));
            let open = |image: &Image| {
                Ok((image.table.name.clone(), (image.clone(), store.open(&image.rows.file)?)))
            };
            match images.map(open).collect() {
                Ok(tables) => {
                    return Ok((
                        manifest.newest().clone(),
                        Self { store: store.clone(), stop: stop.clone(), tables },
                    ));
                }
                Err(error) if store.manifest()?.as_ref() == Some(&manifest) => return Err(store.error(error)),
                // A new unload has just swept the file away.
                Err(_) => stop.check()?,
            }
        }
    }

    fn image(&self, table: &TableName) -> Result<&(Image, File)> {
        self.tables.get(table).ok_or_else(|| changed(table, "it has no image yet"))
    }
}

impl Snapshot for Images {
    fn divide(&self, table: &TableName) -> Result<Division> {
        let Image { rows, starts, .. } = &self.image(table)?.0;
        let bounds: Vec<Option<u64>> =
            [None].into_iter().chain(starts.iter().copied().map(Some)).chain([None]).collect();
        let ranges = bounds.windows(2).map(|pair| Range { start: pair[0], end: pair[1] });
        Ok(Division { ranges: ranges.collect(), estimated_rows: Some(rows.count) })
    }

    fn read(
        &self,
        table: &TableName,
        layout: &Layout,
        range: Range,
        _: Format,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        let (image, file) = self.image(table)?;
        let (pick, mut rows) = (picker(&image.table, layout)?, FrameReader::new(file));
        let mut blocks = Blocks::new(|block| take(block).and_then(|()| self.stop.check()));
        rows.next = range.start.unwrap_or(0);
        while rows.next < range.end.unwrap_or(image.rows.bytes) {
            let row = rows.read().map_err(|error| self.store.error(error))?;
            blocks.push_with(|out| pick(row, out))?;
        }
        blocks.flush()
    }
}

/// The newest files, whether they have been taken or not.
pub struct Files {
    site: Arc<Site>,
    stop: Stop,
    /// By file set. One that is missing matters only to its own tables.
    files: Vec<Result<(arrival::Arrival, File)>>,
}

impl Files {
    pub fn open(site: &Arc<Site>, stop: &Stop) -> Self {
        let files = site.sets.iter().map(|set| {
            let newest = arrival::present(&set.specs[0])?.pop().ok_or_else(|| set.missing())?;
            file::open(&newest.path).map(|file| (newest, file))
        });
        Self { site: site.clone(), stop: stop.clone(), files: files.collect() }
    }
}

impl Snapshot for Files {
    fn divide(&self, _: &TableName) -> Result<Division> {
        Ok(Division { ranges: vec![Range::ALL], estimated_rows: None })
    }

    fn read(
        &self,
        table: &TableName,
        layout: &Layout,
        _: Range,
        _: Format,
        take: &mut dyn FnMut(&RowBlock) -> Result<()>,
    ) -> Result<()> {
        let at = self.site.set_of(&table.name).ok_or_else(|| changed(table, "it is not registered"))?;
        let (specs, (arrival, file)) =
            (&self.site.sets[at].specs, self.files[at].as_ref().map_err(Error::clone)?);
        // The file may have been replaced since, but then it was whole.
        let is_in_place = arrival::present(&specs[0])?.iter().any(|it| it.stamp.inode == arrival.stamp.inode);
        if is_in_place && let Some(doubt) = self.site.settling.doubt(arrival, &specs[0], Some(&self.stop))? {
            return Err(changed(table, &doubt));
        }
        let unload = Unload::define(specs);
        let (pick, mut blocks) = (picker(&unload.table(&table.name)?.table, layout)?, Blocks::new(take));
        let wanted = unload.position(&table.name);
        let scanned = unload.check_outline(file, &arrival.path).and_then(|()| {
            unload.scan(
                (file, &arrival.path),
                |at| Some(at) == wanted,
                &self.stop,
                |it| blocks.push_with(|out| pick(it.row, out)).map(|()| true),
            )
        });
        if !arrival.stamp.holds_for(file) {
            return Err(changed(table, "its file changed while it was read"));
        }
        scanned.and_then(|_| blocks.flush())
    }
}
