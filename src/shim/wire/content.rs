//! A message's content, which every format writes as a string or as a list of parts.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::coder::model::Image;

const MEDIA_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// A list that may be written as one string. An untagged enum would lose the path of an error.
pub struct TextOrList<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de> + From<String>> Deserialize<'de> for TextOrList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + From<String>> Visitor<'de> for Either<T> {
            type Value = Vec<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a string or an array")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                Ok(vec![text.to_owned().into()])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }
        }

        deserializer.deserialize_any(Either(PhantomData)).map(Self)
    }
}

/// Never a path: a request must not make the CLI read a file.
pub fn image_at(url: &str) -> Result<Image, &'static str> {
    if url.starts_with("https://") || url.starts_with("http://") {
        return Ok(Image::Remote(url.into()));
    }
    let inline = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let (media_type, base64) =
        inline.ok_or("an image must be a base64 `data:` URL or an http(s) URL")?;
    inline_image(media_type, base64)
}

pub fn inline_image(media_type: &str, base64: &str) -> Result<Image, &'static str> {
    let media_type = media_type.to_ascii_lowercase().replace("/jpg", "/jpeg");
    if !MEDIA_TYPES.contains(&media_type.as_str()) {
        return Err("an image must be a PNG, JPEG, GIF or WebP");
    }
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    if base64.is_empty() || !base64.bytes().all(is_base64) {
        return Err("an image's data must be base64, on one line");
    }
    Ok(Image::Inline { media_type, base64: base64.into() })
}
