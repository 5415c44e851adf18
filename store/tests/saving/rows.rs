//! A row loads as itself, or stops the save.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use watchpost_store::{SaveError, SaveErrorKind, Store, Table};

use crate::support::*;

fn through_a_file<T>(value: T) -> Result<T, SaveError>
where
    T: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    let table: &Table<(u8, T), u8> =
        Box::leak(Box::new(Table::new("values", |row: &(u8, T)| row.0)));
    let [saved, store] = [(); 2].map(|()| built(Store::builder().saved_table(table)));
    put(&saved, table, (0, value));
    let mut bytes = Vec::new();
    let outcome = saved.read().write_to(&mut bytes);
    assert_eq!(store.load_from(&bytes[..]).is_ok(), outcome.is_ok());
    outcome.map(|()| stamped(&store, table).remove(0).0.1)
}

#[track_caller]
fn assert_refused(outcome: Result<impl Debug, SaveError>) {
    let error = outcome.expect_err("JSON cannot hold it");
    assert!(matches!(error.kind(), SaveErrorKind::UnsaveableRow { table: "values", row: 1, .. }));
    assert!(error.to_string().contains("`values`"), "{error}");
}

#[test]
fn awkward_values_round_trip() {
    let numbers = (u128::MAX, i128::MIN, u64::MAX, BTreeMap::from([(-1, Some(Some(2)))]));
    assert_eq!(through_a_file(numbers.clone()).unwrap(), numbers);
    for float in [-0.0, 0.1 + 0.2, f64::MIN_POSITIVE, 5e-324, f64::MAX, 1.0715660391465826e-75] {
        assert_eq!(through_a_file(float).unwrap().to_bits(), float.to_bits());
    }
    let text = "\n#store\r\n\0\u{feff}é".repeat(20_000);
    assert!(through_a_file(text.clone()).unwrap() == text);
}

#[test]
fn what_json_would_change_stops_the_save() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Skipping(u8, #[serde(skip)] u8);

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Ambiguous {
        First(u8),
        Second(u16),
    }

    assert_refused(through_a_file(f64::NAN));
    assert_refused(through_a_file(Some(f64::INFINITY)));
    assert_refused(through_a_file(Some(None::<u8>)));
    assert_refused(through_a_file(Some(())));
    assert_refused(through_a_file(BTreeMap::from([((1, 2), 3)])));
    assert_refused(through_a_file(Skipping(1, 2)));
    assert_refused(through_a_file(Ambiguous::Second(1)));
    let nested =
        (0..200).fold(serde_json::json!(0), |inner, _| serde_json::Value::Array(vec![inner]));
    assert_refused(through_a_file(nested));
}
