//! A number of tokens or turns in a CLI's JSON.

use serde::Deserialize;
use serde_json::Value;

/// Whatever is no whole number reads as 0, so that an odd figure never costs the event around it.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Count(pub u32);

impl Count {
    /// Wide enough that counts can be added without overflow.
    pub fn get(self) -> u64 {
        self.0.into()
    }
}

impl From<Value> for Count {
    fn from(value: Value) -> Self {
        Self(value.as_u64().unwrap_or_default().try_into().unwrap_or(u32::MAX))
    }
}
