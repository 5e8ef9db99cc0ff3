//! Tells where one record of a log ends and the next starts, without line breaks to go by.

use std::ops::Range;

/// A klog header and an RFC 3339 time, where `#` is a digit.
const STAMPS: [&str; 2] = ["######:##:##.######", "####-##-##T##:##"];
/// The last three part the records of a paste that has lost its headers.
const OPENINGS: [&str; 6] = [
    "}{\"",
    "{\"level\":",
    "{\"ts\":",
    "errorprocessingservice",
    "Eventoccurred",
    "Event(v1.",
];

pub(super) fn split(dense: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = dense.as_bytes();
    let mut start = 0;
    let ends = (1..bytes.len())
        .filter(|&at| starts_record(&bytes[at..]))
        .chain([bytes.len()]);
    ends.map(move |end| std::mem::replace(&mut start, end)..end)
}

fn starts_record(rest: &[u8]) -> bool {
    let [klog, time] = STAMPS;
    match rest {
        [b'0'..=b'9', ..] => fits(rest, time),
        [b'I' | b'W' | b'E' | b'F', stamp @ ..] if fits(stamp, klog) => true,
        [b'{' | b'}' | b'e' | b'E', ..] => OPENINGS
            .iter()
            .any(|opening| rest.starts_with(opening.as_bytes())),
        _ => false,
    }
}

fn fits(text: &[u8], shape: &str) -> bool {
    let is_alike = |(&byte, wanted): (&u8, u8)| {
        if wanted == b'#' {
            byte.is_ascii_digit()
        } else {
            byte == wanted
        }
    };
    text.len() >= shape.len() && text.iter().zip(shape.bytes()).all(is_alike)
}
