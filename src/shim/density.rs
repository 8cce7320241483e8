//! Refuses JSON that is nearly all structure. Parsed, the `0,` of a list takes some 200 bytes, so
//! the size of a request alone does not bound its memory.

use axum::http::StatusCode;

use super::error::ApiError;

/// What any request may hold. A history at the limit of messages comes near it.
const FREE_VALUES: usize = 200_000;
/// Beyond that, the bytes that each further value must bring. Real requests have over 100.
const BYTES_FOR_A_VALUE: usize = 32;
/// A list or an object has an allocation of its own.
const VALUES_FOR_A_CONTAINER: usize = 3;

/// Judges `documents` as one. They need not be valid.
pub fn check(documents: &[&str]) -> Result<(), ApiError> {
    let bytes: usize = documents.iter().map(|json| json.len()).sum();
    let limit = FREE_VALUES + bytes / BYTES_FOR_A_VALUE;
    if bytes * VALUES_FOR_A_CONTAINER <= limit
        || documents.iter().copied().map(values).sum::<usize>() <= limit
    {
        return Ok(());
    }
    let problem = format!(
        "the request holds more than {limit} JSON values, the most for its size; shorten the long \
         lists in its schemas and its calls' arguments"
    );
    Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", problem))
}

fn values(json: &str) -> usize {
    let (mut bytes, mut count, mut is_in_string) = (json.bytes(), 0, false);
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => drop(bytes.next()),
            (b',', false) => count += 1,
            (b'[' | b'{', false) => count += VALUES_FOR_A_CONTAINER,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_may_be_as_long_as_its_size_allows_and_no_longer() {
        let zeros = |count| check(&[&json!(vec![0; count]).to_string()]).is_ok();
        assert_eq!([zeros(213_331), zeros(213_332)], [true, false]);
    }

    #[test]
    fn the_longest_history_of_the_shortest_calls_passes() {
        let function = json!({ "name": "ls", "arguments": "{}" });
        let call = json!({ "id": "call_1", "type": "function", "function": function });
        let pair = [
            json!({ "role": "assistant", "content": null, "tool_calls": [call] }),
            json!({ "role": "tool", "tool_call_id": "call_1", "content": "ok" }),
        ];
        let messages: Vec<_> = pair.iter().cycle().take(20_000).collect();
        assert!(check(&[&json!({ "messages": messages }).to_string()]).is_ok());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn nothing_in_a_string_counts(texts in prop::collection::vec(r#"[\[{,"\\a]{0,8}"#, 1..6)) {
            prop_assert_eq!(values(&json!(texts).to_string()), texts.len() + 2);
        }
    }
}
