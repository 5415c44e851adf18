//! Weighs a message before it is decoded. Two bytes can stand for a record of hundreds, so a limit
//! on bytes alone would let a peer ask for tens of gigabytes.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use prost::Message;
use prost_types::field_descriptor_proto::Label;
use prost_types::{DescriptorProto, FileDescriptorSet};

use crate::grpc::proto::DESCRIPTORS;

/// Roughly what a field of a decoded record takes, and an item of a list.
const FIELD_BYTES: usize = 32;
/// A real row of the shortest names grows about 50 times.
const MOST_GROWTH: usize = 64;
const FREE_BYTES: usize = 256 << 10;
/// Room for the largest update that the importer takes.
const MOST_BYTES: usize = 768 << 20;
const MOST_ITEMS: usize = 400_000;
const MOST_DEPTH: usize = 64;

const MALFORMED: &str = "it is not valid protobuf";

/// A type of message: its fields by number.
type Shape = BTreeMap<u64, FieldShape>;

struct FieldShape {
    is_list: bool,
    /// The full name of its type, unless it is a scalar.
    type_name: Option<String>,
}

/// Read from the schema, so that a new field cannot be forgotten here.
static SHAPES: LazyLock<HashMap<String, Shape>> = LazyLock::new(|| {
    let schema = FileDescriptorSet::decode(DESCRIPTORS).expect("the build wrote it");
    let mut shapes = HashMap::new();
    schema.file.iter().for_each(|file| add(&mut shapes, file.package(), &file.message_type));
    shapes
});

fn add(shapes: &mut HashMap<String, Shape>, scope: &str, messages: &[DescriptorProto]) {
    for message in messages {
        let name = format!("{scope}.{}", message.name());
        let fields = message.field.iter().map(|field| {
            let type_name = field.type_name().strip_prefix('.').map(str::to_owned);
            let is_list = field.label() == Label::Repeated;
            (field.number() as u64, FieldShape { is_list, type_name })
        });
        add(shapes, &name, &message.nested_type);
        shapes.insert(name, fields.collect());
    }
}

/// Decodes `bytes` as the type of that full name, unless the result would be out of proportion.
pub fn decode<M: Message + Default>(type_name: &str, bytes: &[u8]) -> Result<M, String> {
    let shape = SHAPES.get(type_name).ok_or("its type is unknown")?;
    let mut allowance = bytes.len().saturating_mul(MOST_GROWTH).clamp(FREE_BYTES, MOST_BYTES);
    weigh(shape, bytes, &mut allowance, 0)?;
    M::decode(bytes).map_err(|error| error.to_string())
}

fn weigh(shape: &Shape, mut bytes: &[u8], left: &mut usize, depth: usize) -> Result<(), String> {
    if depth > MOST_DEPTH {
        return Err(format!("it is nested more than {MOST_DEPTH} deep"));
    }
    let mut items = 0;
    while !bytes.is_empty() {
        let (number, content) = next_field(&mut bytes).ok_or(MALFORMED)?;
        let Some(field) = shape.get(&number) else { continue };
        items += usize::from(field.is_list);
        if items > MOST_ITEMS {
            return Err(format!("it has a list of more than {MOST_ITEMS} items"));
        }
        let inner = field.type_name.as_ref().and_then(|name| SHAPES.get(name));
        let weight = FIELD_BYTES * (usize::from(field.is_list) + inner.map_or(0, Shape::len));
        *left = left.checked_sub(weight).ok_or("it has too many parts for its size")?;
        if let Some(inner) = inner {
            weigh(inner, content, left, depth + 1)?;
        }
    }
    Ok(())
}

/// A field's number, and its content unless that is a varint. Groups, which proto3 lacks, are refused.
fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let key = varint(bytes)?;
    let length = match key & 7 {
        0 => varint(bytes).map(|_| 0)?,
        1 => 8,
        2 => varint(bytes)?.try_into().ok()?,
        5 => 4,
        _ => return None,
    };
    Some((key >> 3, bytes.split_off(..length)?))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    let digits = bytes.split_off(..=last)?.iter().rev();
    Some(digits.fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)))
}
