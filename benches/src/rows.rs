//! A table of service instances, and its three indexes.

use watchpost_store::{Index, Store, Table, View};

/// One service instance.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Shared by 10 rows.
    pub node: String,
    /// Different in every row.
    pub id: String,
    /// Shared by 100 rows.
    pub service: String,
    /// An IPv4 address.
    pub address: String,
    /// What readers sum and writers change.
    pub port: u16,
    /// Rises with every change.
    pub modify_index: u64,
}

/// The rows, by node and id.
pub static SERVICES: Table<Row, (String, String)> =
    Table::new("services", |row| (&row.node, &row.id));
/// The rows, by service.
pub static BY_SERVICE: Index<Row, String> = Index::new(&SERVICES, "service", |row| &row.service);
/// The rows, by node.
pub static BY_NODE: Index<Row, String> = Index::new(&SERVICES, "node", |row| &row.node);

impl Row {
    /// The primary key.
    #[inline]
    pub fn key(&self) -> (&str, &str) {
        (&self.node, &self.id)
    }
}

/// The name of service number `i`.
pub fn service_name(i: usize) -> String {
    format!("service-{i:04}")
}

/// `count` rows in primary key order. It must be a multiple of 100.
pub fn make_rows(count: usize) -> Vec<Row> {
    let row = |i: usize| Row {
        node: format!("node-{:06}", i / 10),
        id: format!("svc-{i:07}"),
        service: service_name(i * 7919 % (count / 100)),
        address: format!("10.{}.{}.{}", (i >> 16) & 255, (i >> 8) & 255, i & 255),
        port: i as u16,
        modify_index: i as u64,
    };
    (0..count).map(row).collect()
}

/// An empty store with the table and its indexes.
pub fn new_store() -> Store {
    let builder = Store::builder().table(&SERVICES).index(&BY_SERVICE).index(&BY_NODE);
    builder.build().expect("the names are distinct")
}

/// Inserts or replaces rows in one transaction.
pub fn put(store: &Store, rows: impl IntoIterator<Item = Row>) {
    let mut txn = store.write();
    for row in rows {
        txn.put(&SERVICES, row).expect("the table is registered and has no unique index");
    }
    txn.commit();
}

/// Counts the rows of a service and sums their ports.
#[inline]
pub fn count_and_ports(view: View<'_, '_>, service: &str) -> (usize, u64) {
    view.list(&BY_SERVICE, service)
        .fold((0, 0), |(count, ports), row| (count + 1, ports + u64::from(row.port)))
}
