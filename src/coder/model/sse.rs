//! Picks the JSON out of a stream of server-sent events.

use serde::de::DeserializeOwned;

/// Room for an event that echoes a whole prompt. A longer one is passed over.
const LINE_LIMIT: usize = 64 << 20;

/// Every server met here puts an event's data on one line.
#[derive(Default)]
pub struct Decoder {
    line: Vec<u8>,
    overlong: bool,
}

impl Decoder {
    /// The events that `chunk` completes. Those that are no `T` are passed over.
    pub fn feed<T: DeserializeOwned>(&mut self, chunk: &[u8]) -> Vec<T> {
        let mut events = Vec::new();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.overlong |= self.line.len() + piece.len() > LINE_LIMIT;
            if !self.overlong {
                self.line.extend(piece);
            }
            if piece.ends_with(b"\n") {
                let Self { line, overlong } = std::mem::take(self);
                let data = line.strip_prefix(b"data:").filter(|_| !overlong);
                events.extend(data.and_then(|data| serde_json::from_slice(data).ok()));
            }
        }
        events
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn events_survive_any_chunking(texts in prop::collection::vec(".*", 0..5), size in 1..40_usize) {
            let events: Vec<_> = texts.iter().map(|text| json!({ "text": text })).collect();
            let frames = events.iter().map(|event| format!(": hi\nevent: x\r\ndata: {event}\r\n\r\n"));
            let stream = frames.collect::<Vec<_>>().concat();
            let mut decoder = Decoder::default();
            let chunks = stream.as_bytes().chunks(size);
            prop_assert_eq!(chunks.flat_map(|chunk| decoder.feed::<Value>(chunk)).collect::<Vec<_>>(), events);
        }
    }
}
