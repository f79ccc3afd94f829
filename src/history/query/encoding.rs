//! How a value is written while it waits for its reader: a tag, then eight bytes with the number or
//! the length, then any text or blob.

use std::io::{self, Read};

use crate::store::query::Value;

const NULL: u8 = b'n';
const INTEGER: u8 = b'i';
const REAL: u8 = b'r';
const TEXT: u8 = b't';
const BLOB: u8 = b'b';

pub fn encode(value: &Value, to: &mut Vec<u8>) {
    let mut put = |tag: u8, word: u64, bytes: &[u8]| {
        to.push(tag);
        to.extend(word.to_le_bytes());
        to.extend_from_slice(bytes);
    };
    match value {
        Value::Null => put(NULL, 0, &[]),
        Value::Integer(number) => put(INTEGER, number.cast_unsigned(), &[]),
        Value::Real(number) => put(REAL, number.to_bits(), &[]),
        Value::Text(bytes) => put(TEXT, bytes.len() as u64, bytes),
        Value::Blob(bytes) => put(BLOB, bytes.len() as u64, bytes),
    }
}

pub fn decode(from: &mut impl Read) -> io::Result<Value> {
    let mut head = [0; 9];
    from.read_exact(&mut head)?;
    let [tag, word @ ..] = head;
    let word = u64::from_le_bytes(word);
    Ok(match tag {
        INTEGER => Value::Integer(word.cast_signed()),
        REAL => Value::Real(f64::from_bits(word)),
        TEXT => Value::Text(read_bytes(from, word)?),
        BLOB => Value::Blob(read_bytes(from, word)?),
        _ => Value::Null,
    })
}

fn read_bytes(from: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}
