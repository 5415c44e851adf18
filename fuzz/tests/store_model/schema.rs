//! Two tables with every kind of index, and each index's keys restated as plain values.

use watchpost_store::{Folded, Index, Store, Table, UniqueIndex};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub group: String,
    pub id: String,
    pub rank: i16,
    pub label: String,
    pub alias: Option<String>,
    pub note: Option<String>,
    pub tags: Vec<String>,
    pub codes: Vec<i16>,
    /// In no index.
    pub payload: u8,
}

pub static ITEMS: Table<Row, String> = Table::new("items", |row| &row.id);
pub static RANK: Index<Row, i16> = Index::new(&ITEMS, "rank", |row| row.rank);
pub static LABEL: Index<Row, Folded> = Index::new(&ITEMS, "label", |row| &row.label);
pub static ALIAS: UniqueIndex<Row, Folded> =
    UniqueIndex::optional(&ITEMS, "alias", |row| row.alias.as_deref());
pub static NOTE: Index<Row, String> = Index::optional(&ITEMS, "note", |row| row.note.as_deref());
pub static TAG: Index<Row, String> =
    Index::multi(&ITEMS, "tag", |row, keys| row.tags.iter().for_each(|tag| keys.add(tag)));
pub static CODE: UniqueIndex<Row, i16> = UniqueIndex::multi(&ITEMS, "code", |row, keys| {
    row.codes.iter().for_each(|&code| keys.add(code));
});

pub static PAIRS: Table<Row, (String, String)> = Table::new("pairs", |row| (&row.group, &row.id));
pub static RANK_LABEL: Index<Row, (i16, Folded)> =
    Index::new(&PAIRS, "rank_label", |row| (row.rank, &row.label));
pub static ID_LABEL: UniqueIndex<Row, (String, String)> =
    UniqueIndex::new(&PAIRS, "id_label", |row| (row.id.as_str(), row.label.as_str()));

pub fn new_store() -> Store {
    let builder = Store::builder().index(&RANK_LABEL).table(&ITEMS).table(&PAIRS).index(&RANK);
    let builder = builder.index(&LABEL).index(&ALIAS).index(&NOTE).index(&ID_LABEL);
    builder.index(&TAG).index(&CODE).build().expect("the schema is valid")
}

/// A key as Rust orders it. The model never sees an encoded one.
pub type Key = Vec<Part>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Number(i16),
    Text(String),
}

impl Part {
    pub fn number(&self) -> i16 {
        let Self::Number(number) = self else { unreachable!("{self:?} is no number") };
        *number
    }

    pub fn text(&self) -> &str {
        let Self::Text(text) = self else { unreachable!("{self:?} is no text") };
        text
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Items,
    Rank,
    Label,
    Alias,
    Note,
    Tag,
    Code,
    Pairs,
    RankLabel,
    IdLabel,
}

use Source::*;

impl Source {
    pub const ALL: [Self; 10] =
        [Items, Rank, Label, Alias, Note, Tag, Code, Pairs, RankLabel, IdLabel];
    pub const TABLES: [Self; 2] = [Items, Pairs];

    pub fn table(self) -> Self {
        if self < Pairs { Items } else { Pairs }
    }

    pub fn names(self) -> (&'static str, Option<&'static str>) {
        match self {
            Items => ("items", None),
            Rank => ("items", Some("rank")),
            Label => ("items", Some("label")),
            Alias => ("items", Some("alias")),
            Note => ("items", Some("note")),
            Tag => ("items", Some("tag")),
            Code => ("items", Some("code")),
            Pairs => ("pairs", None),
            RankLabel => ("pairs", Some("rank_label")),
            IdLabel => ("pairs", Some("id_label")),
        }
    }

    pub fn is_unique(self) -> bool {
        matches!(self, Items | Alias | Code | Pairs | IdLabel)
    }

    pub fn is_compound(self) -> bool {
        self.table() == Pairs
    }

    pub fn ends_in_text(self) -> bool {
        !matches!(self, Rank | Code)
    }

    /// The row's keys, spelled as in the row.
    pub fn keys(self, row: &Row) -> Vec<Key> {
        let text = |text: &String| Part::Text(text.clone());
        let each = |texts: &[String]| texts.iter().map(|one| vec![text(one)]).collect();
        match self {
            Items => vec![vec![text(&row.id)]],
            Rank => vec![vec![Part::Number(row.rank)]],
            Label => vec![vec![text(&row.label)]],
            Alias => each(row.alias.as_slice()),
            Note => each(row.note.as_slice()),
            Tag => each(&row.tags),
            Code => row.codes.iter().map(|&code| vec![Part::Number(code)]).collect(),
            Pairs => vec![vec![text(&row.group), text(&row.id)]],
            RankLabel => vec![vec![Part::Number(row.rank), text(&row.label)]],
            IdLabel => vec![vec![text(&row.id), text(&row.label)]],
        }
    }

    pub fn primary_key(self, row: &Row) -> Key {
        self.table().keys(row).remove(0)
    }

    /// The key as this source compares it.
    pub fn fold(self, mut key: Key) -> Key {
        if let (Label | Alias | RankLabel, Some(Part::Text(text))) = (self, key.last_mut()) {
            *text = text.to_lowercase();
        }
        key
    }
}
