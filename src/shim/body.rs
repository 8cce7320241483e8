//! Reads a request's body, within a size and a time.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use futures_util::{Stream, StreamExt};

use super::admission::Permit;
use super::error::ApiError;

/// What Anthropic's API takes.
const SIZE_LIMIT: usize = 32 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// How long the rest of a refused body is read and thrown away.
const DISCARD_LIMIT: Duration = Duration::from_secs(5);

/// Only a request that is admitted has its body held, so the queue's length bounds the memory.
pub async fn read_if(
    admission: Result<Permit, ApiError>,
    body: Body,
) -> Result<(Permit, Vec<u8>), ApiError> {
    match admission {
        Ok(permit) => Ok((permit, read(body).await?)),
        Err(refusal) => {
            discard(body.into_data_stream());
            Err(refusal)
        }
    }
}

async fn read(body: Body) -> Result<Vec<u8>, ApiError> {
    tokio::time::timeout(TIME_LIMIT, collect(body)).await.unwrap_or_else(|_| {
        let problem = format!("the body did not arrive within {TIME_LIMIT:?}; send it again");
        Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", problem))
    })
}

/// A client that is still sending would see a broken connection in place of the refusal.
pub fn discard(rest: impl Stream<Item: Send> + Send + 'static) {
    tokio::spawn(tokio::time::timeout(DISCARD_LIMIT, rest.count()));
}

async fn collect(body: Body) -> Result<Vec<u8>, ApiError> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while announced.max(bytes.len()) <= SIZE_LIMIT {
        let Some(chunk) = chunks.next().await else { return Ok(bytes) };
        bytes.extend_from_slice(
            &chunk.map_err(|_| ApiError::invalid("body", "broke off; send it again"))?,
        );
    }
    discard(chunks);
    let problem =
        format!("the body is over {} MiB; send fewer messages or images", SIZE_LIMIT >> 20);
    Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", problem))
}

/// The text of a JSON body, without the byte order mark that Windows tools write.
pub fn text(body: &[u8]) -> Option<&str> {
    str::from_utf8(body).ok().map(|text| text.trim_start_matches('\u{feff}'))
}
