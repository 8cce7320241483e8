//! Signed reasoning as the opaque string that a client hands back: OpenAI's `encrypted_content` or
//! Anthropic's `signature`. It is only encoded, and no more secret than the provider made it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::coder::model::Signed;

const PREFIX: &str = "hermes-shim.v1.";

pub fn encode(signed: &Signed) -> String {
    format!("{PREFIX}{}", STANDARD.encode(serde_json::json!(signed).to_string()))
}

/// `None` for another server's, or another version's.
pub fn decode(content: &str) -> Option<Signed> {
    let json = STANDARD.decode(content.strip_prefix(PREFIX)?).ok()?;
    let signed: Signed = serde_json::from_slice(&json).ok()?;
    // The block goes to the CLI as it is, so it must not be a message or a call in disguise.
    let kind = signed.block.get("type")?.as_str()?;
    matches!(kind, "thinking" | "redacted_thinking" | "reasoning").then_some(signed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn only_reasoning_comes_back(model in ".*", text in ".*", kind in "thinking|tool_use") {
            let signed = Signed::new(model, json!({ "type": kind, "thinking": text }));
            prop_assert_eq!(decode(&encode(&signed)), (kind == "thinking").then_some(signed));
            prop_assert_eq!(decode(&format!("{PREFIX}{text}")), None);
        }
    }
}
