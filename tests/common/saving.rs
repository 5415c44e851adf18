//! A whole catalog as bytes, to compare or to read back.

use watchpost::Catalog;

pub fn bytes_of(catalog: &Catalog) -> Vec<u8> {
    let mut bytes = Vec::new();
    catalog.read().write_to(&mut bytes).expect("a vector takes any bytes");
    bytes
}
