//! Which strings may name a model.

const LENGTH_LIMIT: usize = 256;

/// The name is handed to a CLI, so it must not be able to pass for a flag or for several words.
pub fn is_model_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:@[]+~".contains(&byte);
    (1..=LENGTH_LIMIT).contains(&name.len())
        && !name.starts_with('-')
        && name.bytes().all(is_allowed)
}
