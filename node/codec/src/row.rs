//! Rows stay bytes: a [`Row`] is a slice in the binlog's format, split into cells on demand.
//!
//! The copy writes the same format with [`RowsWriter`], so later stages cannot tell the two apart.

use crate::{
    Cursor, Malformed, Result, put_packed,
    schema::TableDefinition,
    value::{Storage, text},
};

/// How each of a table's columns is stored in a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout(pub Vec<Storage>);

impl Layout {
    /// The layout of copied rows.
    pub fn of(definition: &TableDefinition) -> Self {
        Self(definition.columns.iter().map(Storage::of).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    /// Left out of a MINIMAL or NOBLOB image.
    Absent,
    Null,
    /// Without its length. Equal values of one column have equal bytes, JSON aside.
    Stored(&'a [u8]),
    /// Edits to the JSON document that the column held.
    JsonEdits(&'a [u8]),
}

impl Cell<'_> {
    pub fn is_known(self) -> bool {
        matches!(self, Self::Null | Self::Stored(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowsKind {
    Insert,
    Update,
    /// An update whose after images may hold [`Cell::JsonEdits`].
    PartialJsonUpdate,
    Delete,
}

/// Invariant: `bytes` has been walked once, so it holds exactly one row.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    layout: &'a Layout,
    present: &'a [u8],
    bytes: &'a [u8],
    has_options: bool,
}

#[inline]
fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap[index / 8] >> (index % 8) & 1 == 1
}

impl<'a> Row<'a> {
    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Replaces `cells` with one cell for each of the table's columns.
    pub fn read(&self, cells: &mut Vec<Cell<'a>>) {
        cells.clear();
        cells.resize(self.layout.0.len(), Cell::Absent);
        self.overlay(cells);
    }

    /// Overwrites the cells of the columns that this image has.
    pub fn overlay(&self, cells: &mut [Cell<'a>]) {
        self.walk(|column, cell| cells[column] = cell).expect("the row was walked when it was cut");
    }

    /// Visits the cells at the front of `bytes`, and returns what follows them.
    #[inline]
    fn walk(&self, mut visit: impl FnMut(usize, Cell<'a>)) -> Result<&'a [u8]> {
        let columns = &self.layout.0;
        let mut cursor = Cursor(self.bytes);
        let is_json = |storage: &Storage| matches!(storage, Storage::Json { .. });
        let edited = match if self.has_options { cursor.packed()? } else { 0 } {
            0 => None,
            1 => Some(cursor.take(columns.iter().filter(|s| is_json(s)).count().div_ceil(8))?),
            _ => return Err(Malformed::new("a row has unknown value options")),
        };
        let present_count = (0..columns.len()).filter(|&column| bit(self.present, column)).count();
        let nulls = cursor.take(present_count.div_ceil(8))?;
        let (mut present_index, mut json_index) = (0, 0);
        for (column, storage) in columns.iter().enumerate() {
            let is_edited = is_json(storage) && edited.is_some_and(|bits| bit(bits, json_index));
            json_index += usize::from(is_json(storage));
            if !bit(self.present, column) {
                continue;
            }
            let cell = if bit(nulls, present_index) {
                Cell::Null
            } else if is_edited {
                Cell::JsonEdits(storage.take(&mut cursor)?)
            } else {
                Cell::Stored(storage.take(&mut cursor)?)
            };
            visit(column, cell);
            present_index += 1;
        }
        Ok(cursor.0)
    }
}

/// An insert has no `before`, and a delete no `after`.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub before: Option<Row<'a>>,
    pub after: Option<Row<'a>>,
}

/// The changes in the body of one rows event. Ends after its first error.
#[derive(Clone)]
pub struct Changes<'a> {
    layout: &'a Layout,
    kind: RowsKind,
    before: Option<&'a [u8]>,
    after: Option<&'a [u8]>,
    rest: &'a [u8],
}

impl<'a> Changes<'a> {
    pub fn new(kind: RowsKind, layout: &'a Layout, body: &'a [u8]) -> Result<Self> {
        let mut cursor = Cursor(body);
        if cursor.packed()? != layout.0.len() as u64 {
            return Err(Malformed::new("a rows event and its table map differ in columns"));
        }
        let mut bitmap = || cursor.take(layout.0.len().div_ceil(8));
        let before = (kind != RowsKind::Insert).then(&mut bitmap).transpose()?;
        let after = (kind != RowsKind::Delete).then(&mut bitmap).transpose()?;
        Ok(Self { layout, kind, before, after, rest: cursor.0 })
    }

    /// Whether this is one insert of nothing but defaults, whose MINIMAL image has no bytes.
    fn is_empty_insert(&self) -> bool {
        let is_empty = |present| !(0..self.layout.0.len()).any(|column| bit(present, column));
        self.before.is_none() && self.after.is_some_and(is_empty)
    }

    fn cut(&mut self, present: Option<&'a [u8]>, has_options: bool) -> Result<Option<Row<'a>>> {
        let Some(present) = present else { return Ok(None) };
        let row = Row { layout: self.layout, present, bytes: self.rest, has_options };
        self.rest = row.walk(|_, _| ())?;
        Ok(Some(Row { bytes: &row.bytes[..row.bytes.len() - self.rest.len()], ..row }))
    }

    fn cut_change(&mut self) -> Result<Change<'a>> {
        let length = self.rest.len();
        let before = self.cut(self.before, false)?;
        let after = self.cut(self.after, self.kind == RowsKind::PartialJsonUpdate)?;
        if length > 0 && self.rest.len() == length {
            return Err(Malformed::new("a rows event has bytes but no columns"));
        }
        Ok(Change { before, after })
    }
}

impl<'a> Iterator for Changes<'a> {
    type Item = Result<Change<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() && !self.is_empty_insert() {
            return None;
        }
        let change = self.cut_change();
        if change.is_err() || self.rest.is_empty() {
            (self.rest, self.after) = (&[], None);
        }
        Some(change)
    }
}

/// Builds the body of an insert event from rows that a server sent as text.
pub struct RowsWriter<'a> {
    layout: &'a Layout,
    columns: &'a [usize],
    body: Vec<u8>,
}

impl<'a> RowsWriter<'a> {
    /// Every row will have just `columns`, which ascend.
    pub fn new(layout: &'a Layout, columns: &'a [usize]) -> Self {
        let mut body = Vec::new();
        put_packed(&mut body, layout.0.len());
        let bitmap = body.len();
        body.resize(bitmap + layout.0.len().div_ceil(8), 0);
        columns.iter().for_each(|column| body[bitmap + column / 8] |= 1 << (column % 8));
        Self { layout, columns, body }
    }

    /// Takes the fields that [`text::select_list`] yields for each column in turn.
    pub fn push<'f>(&mut self, mut fields: impl Iterator<Item = Option<&'f [u8]>>) -> Result<()> {
        let nulls = self.body.len();
        self.body.resize(nulls + self.columns.len().div_ceil(8), 0);
        for (index, &column) in self.columns.iter().enumerate() {
            if !text::store(self.layout.0[column], &mut fields, &mut self.body)? {
                self.body[nulls + index / 8] |= 1 << (index % 8);
            }
        }
        Ok(())
    }

    /// Takes a row that has the same layout and columns.
    pub fn push_row(&mut self, row: Row) {
        self.body.extend_from_slice(row.bytes);
    }

    pub fn size(&self) -> usize {
        self.body.len()
    }

    pub fn finish(self) -> Vec<u8> {
        self.body
    }
}

/// Appends bytes that are equal exactly when the cells of `columns` are. Returns false, leaving
/// `out` unspecified, if one of those cells is unknown.
pub fn write_key(out: &mut Vec<u8>, cells: &[Cell], columns: &[usize]) -> bool {
    for &column in columns {
        match cells[column] {
            Cell::Null => out.push(0xfb),
            Cell::Stored(bytes) => {
                put_packed(out, bytes.len());
                out.extend_from_slice(bytes);
            }
            Cell::Absent | Cell::JsonEdits(_) => return false,
        }
    }
    true
}

/// The inverse of [`write_key`], for a key without NULLs.
pub fn read_key<'a>(key: &'a [u8], cells: &mut [Cell<'a>], columns: &[usize]) -> Result<()> {
    let mut cursor = Cursor(key);
    for &column in columns {
        cells[column] = Cell::Stored(cursor.packed_bytes()?);
    }
    Ok(())
}
