//! What a prompt takes from stdin and from files.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use base64::Engine;
use serde_json::Value;
use tokio::io::AsyncReadExt;

use crate::hermes::{Image, REPLY_LIMIT};

/// What OpenAI's API takes. Other providers take less, and Hermes shrinks an image for them.
const IMAGE_LIMIT: usize = 20 << 20;
/// A schema may have 256 KiB without its white space.
const SCHEMA_FILE_LIMIT: u64 = 4 << 20;

/// All of stdin, without a byte order mark and the last line end.
pub async fn piped() -> io::Result<String> {
    let mut bytes = Vec::new();
    if tokio::io::stdin().take(REPLY_LIMIT as u64 + 1).read_to_end(&mut bytes).await? > REPLY_LIMIT
    {
        let problem = format!("the prompt is longer than {} MiB", REPLY_LIMIT >> 20);
        return Err(io::Error::other(problem));
    }
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}

/// Whether a pipe or a file on stdin holds something. It reads none of it.
pub fn is_waiting() -> bool {
    #[cfg(unix)]
    let has_bytes = rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|count| count > 0);
    #[cfg(not(unix))]
    let has_bytes = false;
    has_bytes && !io::stdin().is_terminal()
}

/// Reads a JSON Schema as editors save it: with comments, a byte order mark, or in UTF-16.
pub fn schema(path: &Path) -> Result<Value, String> {
    let refusal = |cause: &str| format!("`--schema` names \"{}\", which {cause}", path.display());
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(SCHEMA_FILE_LIMIT + 1).read_to_end(&mut bytes))
        .map_err(|error| refusal(&format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > SCHEMA_FILE_LIMIT {
        return Err(refusal(&format!("is over {} MiB; shorten it", SCHEMA_FILE_LIMIT >> 20)));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    json5::from_str(&text).map_err(|error| refusal(&format!("is not JSON: {error}")))
}

pub fn image(path: &Path) -> Result<Image, String> {
    let refusal = |cause: &str| format!("`--image` names \"{}\", which {cause}", path.display());
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(IMAGE_LIMIT as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| refusal(&format!("cannot be read: {error}")))?;
    if bytes.len() > IMAGE_LIMIT {
        return Err(refusal(&format!("is over {} MiB; scale it down", IMAGE_LIMIT >> 20)));
    }
    let kind = match bytes[..] {
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xff, 0xd8, 0xff, ..] => "jpeg",
        [b'G', b'I', b'F', b'8', ..] => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
        _ => return Err(refusal("is no PNG, JPEG, GIF or WebP; convert it to one")),
    };
    let data = base64::prelude::BASE64_STANDARD.encode(bytes);
    Ok(Image { data, mime_type: format!("image/{kind}") })
}
