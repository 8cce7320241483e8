//! Turns a fuzzer's bytes into input that is nearly right, and so gets past a parser's first check.

pub use libfuzzer_sys::arbitrary::{Result, Unstructured as Input};
use serde_json::{Map, Value, json};

/// Where a reader of text is most likely to slip.
const AWKWARD: &[&str] =
    &["\n", "\r\n", " ", "\t", "é", "\u{feff}", "\u{2028}", "\x1b[1m", "\x1b]"];

/// Text made of a parser's own `words`, of awkward ones, and of anything else.
pub fn text(input: &mut Input, words: &[&str]) -> Result<String> {
    let mut text = String::new();
    for _ in 0..input.int_in_range(0..=40)? {
        text.push_str(match input.int_in_range(0..=7)? {
            0..=4 => input.choose(words)?,
            5 | 6 => input.choose(AWKWARD)?,
            _ => input.arbitrary()?,
        });
    }
    Ok(text)
}

/// One of the items of `samples`, with some of its parts replaced, repeated or left out.
pub fn json(input: &mut Input, samples: &Value) -> Result<Value> {
    let sample = input.choose(samples.as_array().expect("samples come as a list"))?;
    damage(input, sample)
}

/// Several of [`json`].
pub fn events(input: &mut Input, samples: &Value) -> Result<Vec<Value>> {
    (0..input.int_in_range(1..=12)?).map(|_| json(input, samples)).collect()
}

/// [`json`] as text, which may have something put into it that leaves it no JSON at all.
pub fn json_text(input: &mut Input, samples: &Value) -> Result<String> {
    let mut text: Vec<char> = json(input, samples)?.to_string().chars().collect();
    if rarely(input)? {
        let at = input.choose_index(text.len())?;
        text.splice(
            at..at,
            self::text(input, &[r"\ud83d", r"\ude00", r"\\", "\"", "[", "}"])?.chars(),
        );
    }
    Ok(text.into_iter().collect())
}

fn damage(input: &mut Input, sample: &Value) -> Result<Value> {
    if rarely(input)? {
        return stranger(input, sample);
    }
    Ok(match sample {
        Value::Array(items) => {
            let mut kept = Vec::new();
            for item in items {
                let copies = if rarely(input)? { input.int_in_range(0..=3)? } else { 1 };
                for _ in 0..copies {
                    kept.push(damage(input, item)?);
                }
            }
            kept.into()
        }
        Value::Object(fields) => {
            let mut kept = Map::new();
            for (name, value) in fields {
                if !rarely(input)? {
                    kept.insert(name.clone(), damage(input, value)?);
                }
            }
            kept.into()
        }
        plain => plain.clone(),
    })
}

fn stranger(input: &mut Input, sample: &Value) -> Result<Value> {
    let extremes = [json!(null), json!(true), json!(-1), json!(u64::MAX), json!(1e308), json!({})];
    Ok(match input.int_in_range(0..=4)? {
        0 => input.choose(&extremes)?.clone(),
        1 => input.arbitrary::<u32>()?.into(),
        2 => json!([sample]),
        3 => input.arbitrary::<&str>()?.into(),
        _ => text(input, &[sample.as_str().unwrap_or("-")])?.into(),
    })
}

/// False once the bytes have run out, so that a short input gives a sound sample.
fn rarely(input: &mut Input) -> Result<bool> {
    Ok(input.arbitrary::<u8>()? >= 240)
}

/// Declares the fuzz target that runs `check`, a function that draws its input from an [`Input`].
#[macro_export]
macro_rules! target {
    ($check:ident) => {
        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
            // An error only says that these bytes make no input.
            let _ = $check(&mut $crate::Input::new(bytes));
        });
    };
}
