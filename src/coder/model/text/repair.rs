//! Mends the slips in a model's JSON that have only one reading.

/// Follows JSON text, a character at a time, in and out of its strings.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Strings {
    #[default]
    Outside,
    Inside,
    Escaped,
}

impl Strings {
    pub fn inside(self) -> bool {
        self != Self::Outside
    }

    pub fn step(&mut self, character: char) {
        *self = match (*self, character) {
            (Self::Outside, '"') | (Self::Escaped, _) => Self::Inside,
            (Self::Inside, '"') => Self::Outside,
            (Self::Inside, '\\') => Self::Escaped,
            (unchanged, _) => unchanged,
        };
    }
}

/// Removes a code fence and trailing commas, escapes line breaks and tabs in strings, and closes
/// open brackets. Valid JSON keeps its meaning.
pub fn repair(json: &str) -> String {
    let json = json.trim().trim_start_matches("```json").trim_matches('`').trim();
    let (mut mended, mut open, mut strings) = (String::new(), Vec::new(), Strings::default());
    for character in json.chars() {
        match (strings.inside(), character) {
            (true, '\n') => mended.push_str("\\n"),
            (true, '\r') => mended.push_str("\\r"),
            (true, '\t') => mended.push_str("\\t"),
            (false, '{' | '[') => {
                open.push(if character == '{' { '}' } else { ']' });
                mended.push(character);
            }
            (false, '}' | ']') => {
                open.pop();
                close(&mut mended, character);
            }
            _ => mended.push(character),
        }
        strings.step(character);
    }
    open.into_iter().rev().for_each(|bracket| close(&mut mended, bracket));
    mended
}

fn close(json: &mut String, bracket: char) {
    json.truncate(json.trim_end().trim_end_matches(',').len());
    json.push(bracket);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_usual_slips_are_mended() {
        assert_eq!(repair("```json\n{\"a\":[\"x\ny\",],\n```"), r#"{"a":["x\ny"]}"#);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn valid_json_is_left_alone(key in ".*", value in r#"[\[\]{},"\\`\n ]*"#) {
            let json = json!({ key: [value, {}] }).to_string();
            prop_assert_eq!(repair(&json), json);
        }
    }
}
