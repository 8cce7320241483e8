//! Fingerprints.

use std::hash::{DefaultHasher, Hash, Hasher};

use sha2::{Digest, Sha256};

/// Tells values apart within this process.
pub fn of(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The first 16 hex digits of the SHA-256, for a fingerprint that is stored.
pub fn stable(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))[..16].to_owned()
}
