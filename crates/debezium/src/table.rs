//! The rows of one version of a table.

use wakeline_core::contract::{Codec, show_key};
use wakeline_core::{Cell, Column, Error, ErrorKind, Layout, Result, Row, TableName, Value};

use crate::Form;
use crate::encoding::{Encoding, write_plainly};
use crate::json::Json;

pub struct TableEncoder {
    name: TableName,
    codec: &'static dyn Codec,
    fields: Vec<Field>,
    layout: Layout,
    /// The table's part of an event's `source`, from the value of its schema on.
    pub(crate) source: Vec<u8>,
    warnings: Vec<String>,
    /// Whether a schema block binds each column to one type.
    is_typed: bool,
    nulls_misfits: bool,
    /// The cells that were written as null because their types cannot hold them: each one's column,
    /// and whether it is of the row after the change.
    pub(crate) misfits: Vec<(usize, bool)>,
}

struct Field {
    encoding: Encoding,
    /// `"name":`, after a comma unless it is the first.
    label: Vec<u8>,
    /// Empty where its type has none.
    placeholder: Vec<u8>,
    told_of_loss: bool,
    told_of_misfit: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Image {
    Before,
    After,
}

impl TableEncoder {
    pub fn new(name: &TableName, layout: &Layout, codec: &'static dyn Codec) -> Self {
        Self::in_form(name, layout, codec, Form::default())
    }

    pub(crate) fn in_form(name: &TableName, layout: &Layout, codec: &'static dyn Codec, form: Form) -> Self {
        let is_typed = form.schemas || form.precise;
        let field = |(at, column): (usize, &Column)| {
            let encoding =
                if is_typed { Encoding::typed(column, form.precise) } else { Encoding::of(column) };
            let (mut label, mut placeholder) = (Vec::new(), Vec::new());
            label.raw(if at == 0 { "" } else { "," }).string(&column.name).raw(":");
            if !is_typed || encoding.holds_placeholder() {
                encoding.write_placeholder(&mut placeholder);
            }
            Field { encoding, label, placeholder, told_of_loss: false, told_of_misfit: false }
        };
        let mut source = Vec::new();
        source.string(&name.schema).raw(r#","table":"#).string(&name.name);
        let fields = layout.columns.iter().enumerate().map(field).collect();
        Self {
            name: name.clone(),
            codec,
            fields,
            layout: layout.clone(),
            source,
            warnings: Vec::new(),
            is_typed,
            nulls_misfits: form.nulls_misfits,
            misfits: Vec::new(),
        }
    }

    pub(crate) fn encoding(&self, column: usize) -> &Encoding {
        &self.fields[column].encoding
    }

    /// As `id=7`.
    pub fn show_key(&self, row: Row<'_>) -> String {
        show_key(self.codec, &self.layout, row)
    }

    /// For each column, the first value that lost something to its encoding, and the first that
    /// did not fit it and was written as it is. The caller must pass these on.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Fails for a cell that its own codec cannot read, or that its type cannot hold.
    #[inline]
    pub(crate) fn write(&mut self, row: Option<Row<'_>>, image: Image, out: &mut Vec<u8>) -> Result<()> {
        let Some(row) = row else {
            out.raw("null");
            return Ok(());
        };
        out.push(b'{');
        for (at, cell) in row.cells().enumerate() {
            out.raw(&self.fields[at].label);
            self.write_cell(at, cell, (row, image), out)?;
        }
        out.push(b'}');
        Ok(())
    }

    pub(crate) fn write_key(&mut self, row: Row<'_>, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'{');
        for place in 0..self.layout.key.len() {
            let at = self.layout.key[place];
            out.raw(&self.fields[at].label[usize::from(at > 0)..]);
            self.write_cell(at, row.cell(at), (row, Image::Before), out)?;
            out.push(b',');
        }
        out.close(b'}');
        Ok(())
    }

    #[inline]
    fn write_cell(
        &mut self,
        at: usize,
        cell: Cell<'_>,
        of: (Row<'_>, Image),
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match cell {
            Cell::Value(bytes) => match self.codec.decode(&self.layout.columns[at], bytes) {
                Ok(value) => self.write_value(at, &value, of, out)?,
                Err(misfit) => match self.layout.columns[at].zero_date(bytes) {
                    Some(text) => self.write_value(at, &Value::Text(text.into()), of, out)?,
                    None => return Err(self.locate(misfit.0, at, of.0)),
                },
            },
            Cell::Unchanged if of.1 == Image::After => match &self.fields[at].placeholder[..] {
                [] if self.nulls_misfits => _ = out.raw("null"),
                [] => return Err(self.refuse(at, None, of.0)),
                placeholder => _ = out.raw(placeholder),
            },
            Cell::Unchanged | Cell::Null => _ = out.raw("null"),
        }
        Ok(())
    }

    #[inline]
    fn write_value(
        &mut self,
        at: usize,
        value: &Value<'_>,
        (row, image): (Row<'_>, Image),
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (field, start) = (&mut self.fields[at], out.len());
        let (told, what) = match field.encoding.write(value, self.codec, out) {
            Some(None) => return Ok(()),
            Some(Some(loss)) => (&mut field.told_of_loss, loss),
            // In a key, null would give two rows one key.
            None if self.is_typed && (!self.nulls_misfits || self.layout.key.contains(&at)) => {
                return Err(self.refuse(at, Some(value), row));
            }
            None if self.is_typed => {
                out.truncate(start);
                out.raw("null");
                self.misfits.push((at, image == Image::After));
                (
                    &mut field.told_of_misfit,
                    "cannot hold it, so it is null, and only the message's header has it",
                )
            }
            None => {
                out.truncate(start);
                write_plainly(value, out);
                (&mut field.told_of_misfit, "cannot hold it, so it is written as it is")
            }
        };
        if !std::mem::replace(told, true) {
            let cause = format!(
                "for the value {}, and any like it, Debezium's encoding of {} {what}",
                value.excerpt(),
                self.layout.columns[at].native
            );
            self.warnings.push(self.locate(cause, at, row).problem());
        }
        Ok(())
    }

    /// No `value` stands for one that the source did not send.
    #[cold]
    fn refuse(&self, at: usize, value: Option<&Value<'_>>, row: Row<'_>) -> Error {
        let (what, remedy) = match value {
            Some(value) => (format!("cannot hold the value {}", value.excerpt()), "correct it on the source"),
            None => {
                ("cannot say that an update left a long value alone".into(), "have the table log whole rows")
            }
        };
        let lossy = match self.layout.key.contains(&at) {
            true => "",
            false => "; or set on_misfit = \"null\", which gives null to all readers but Wakeline",
        };
        let cause = format!("Kafka Connect's type for {} {what}", self.layout.columns[at].native);
        self.locate(cause, at, row).with_fix(format!(
            "{remedy}, and run `wakeline resync` for the table; or in `publish`, set decimals = \"string\", \
             and unless it is a decimal also schemas = false{lossy}"
        ))
    }

    #[cold]
    fn locate(&self, cause: String, at: usize, row: Row<'_>) -> Error {
        let error = Error::new(ErrorKind::Data, cause).in_table(&self.name);
        error.at_key(self.show_key(row)).in_column(&self.layout.columns[at].name)
    }
}
