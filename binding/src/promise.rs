//! Promises, errors and cancellation, as JavaScript knows them.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

/// `process.env`, as it was at the time of a call.
pub type Variables = BTreeMap<String, String>;

/// An error for JavaScript. napi would put one of its own statuses in `error.code`.
pub struct Failure {
    code: &'static str,
    message: String,
    details: Vec<(&'static str, Value)>,
}

impl Failure {
    pub fn new(code: &'static str, message: impl Display) -> Self {
        Self { code, message: message.to_string(), details: Vec::new() }
    }

    /// Adds a property to the error object.
    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.details.push((name, value.into()));
        self
    }

    pub fn into_js(self, env: &Env) -> Error {
        let object = env.create_error(Error::from_reason(self.message)).and_then(|mut object| {
            object.set("code", self.code)?;
            self.details.into_iter().try_for_each(|(name, value)| object.set(name, value))?;
            Ok(object)
        });
        object.map_or_else(|error| error, |object| object.to_unknown().into())
    }
}

/// Runs `work` off the event loop. A panic rejects, with the code `INTERNAL`.
pub fn promise<T, F>(env: &Env, work: F) -> Result<PromiseRaw<'_, T>>
where
    T: ToNapiValue + Send + 'static,
    F: Future<Output = std::result::Result<T, Failure>> + Send + 'static,
{
    let work = end_of_thread(*env)?.run_until_cancelled_owned(catching_panics(work));
    let settled = work.map(|outcome| outcome.ok_or_else(|| Error::from_status(Status::Closing)));
    env.spawn_future_with_callback(settled, |env, outcome| {
        outcome.map_err(|failure| failure.into_js(env))
    })
}

/// Cancelled when this thread's JavaScript ends, so that a terminated worker's work is dropped.
fn end_of_thread(env: Env) -> Result<CancellationToken> {
    thread_local!(static END: OnceCell<CancellationToken> = const { OnceCell::new() });
    END.with(|end| {
        if let Some(token) = end.get() {
            return Ok(token.clone());
        }
        let token = CancellationToken::new();
        env.add_env_cleanup_hook(token.clone(), |token| token.cancel())?;
        Ok(end.get_or_init(|| token).clone())
    })
}

async fn catching_panics<T>(
    work: impl Future<Output = std::result::Result<T, Failure>>,
) -> std::result::Result<T, Failure> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Failure::new("INTERNAL", format!("internal error, please report it: {cause}")))
    })
}

/// What JavaScript ties to an `AbortSignal`. napi's own type would overwrite `onabort`.
#[napi]
#[derive(Default)]
pub struct Cancellation(CancellationToken);

#[napi]
impl Cancellation {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl Cancellation {
    pub fn token(&self) -> CancellationToken {
        self.0.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_a_rejection_with_its_message() {
        let work = fusion_hermes::blocking::unblock(|| -> std::result::Result<(), _> {
            panic!("number {}", 7)
        });
        let Failure { code, message, .. } = catching_panics(work).await.unwrap_err();
        assert_eq!((code, &*message), ("INTERNAL", "internal error, please report it: number 7"));
    }
}
