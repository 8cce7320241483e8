//! A message's content, which both formats write as a string or as a list of parts.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::coder::model::{Image, Part};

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

pub type Content = Option<TextOrList<CheckedPart>>;

pub fn parts(content: Content) -> Vec<Part> {
    content.into_iter().flat_map(|list| list.0).map(|part| part.0).collect()
}

#[derive(Deserialize)]
#[serde(try_from = "RawPart")]
pub struct CheckedPart(Part);

#[derive(Deserialize)]
#[serde(expecting = "a content part")]
struct RawPart {
    r#type: String,
    #[serde(alias = "refusal")]
    text: Option<String>,
    /// A string, or an object with a `url`.
    #[serde(default)]
    image_url: Value,
}

impl From<String> for CheckedPart {
    fn from(text: String) -> Self {
        Self(Part::Text(text))
    }
}

impl TryFrom<RawPart> for CheckedPart {
    type Error = String;

    fn try_from(part: RawPart) -> Result<Self, String> {
        match part.r#type.as_str() {
            "text" | "input_text" | "output_text" | "reasoning_text" | "refusal" => {
                Ok(part.text.ok_or("missing field `text`")?.into())
            }
            "image_url" | "input_image" => {
                let url = part.image_url.get("url").unwrap_or(&part.image_url).as_str();
                Ok(Self(Part::Image(image(url.ok_or("missing field `image_url`")?)?)))
            }
            other => {
                Err(format!("a part of type `{other}` is not supported; send text or an image"))
            }
        }
    }
}

/// Never a path: a request must not make the CLI read a file.
fn image(url: &str) -> Result<Image, &'static str> {
    if url.starts_with("https://") || url.starts_with("http://") {
        return Ok(Image::Remote(url.into()));
    }
    let inline = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let (media_type, base64) =
        inline.ok_or("an image must be a base64 `data:` URL or an http(s) URL")?;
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
