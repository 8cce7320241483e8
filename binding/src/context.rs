//! The exports of `fusion_hermes::context`.

use std::collections::BTreeMap;
use std::sync::Arc;

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde::Deserialize;
use serde_json::Value;

use crate::promise::{Failure, Variables, promise};
use fusion_hermes::context::{self, Context, Dialect, Host, Options, Reporter, Request};

type Headers = BTreeMap<String, String>;

#[napi(object)]
pub struct ContextRequest {
    pub session_id: String,
    pub directory: String,
    pub agent: String,
    pub model: String,
}

impl From<ContextRequest> for Request {
    fn from(ContextRequest { session_id, directory, agent, model }: ContextRequest) -> Self {
        Self { session: session_id, directory, agent, model }
    }
}

#[napi]
pub struct ContextReporter(Arc<Reporter>);

#[napi]
impl ContextReporter {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, options: String, platform: String, os_version: String) -> Result<Self> {
        let options = Options::parse(serde_json::from_str(&options)?)
            .map_err(|error| Failure::new("INVALID_ARGUMENT", error).into_js(env))?;
        Ok(Self(Arc::new(Reporter::new(options, Host { platform, os_version }))))
    }

    #[napi(catch_unwind, ts_return_type = "Record<string, string> | null")]
    pub fn recall(
        &self,
        request: ContextRequest,
        #[napi(ts_arg_type = "Record<string, string>")] variables: Variables,
    ) -> Option<Headers> {
        self.0.recall(&request.into(), &variables.into()).map(by_name)
    }

    #[napi(catch_unwind, ts_return_type = "Promise<Record<string, string>>")]
    pub fn report<'env>(
        &self,
        env: &'env Env,
        request: ContextRequest,
        #[napi(ts_arg_type = "Record<string, string>")] variables: Variables,
    ) -> Result<PromiseRaw<'env, Headers>> {
        let reporter = Arc::clone(&self.0);
        promise(env, async move {
            Ok(by_name(reporter.report(&request.into(), &variables.into()).await))
        })
    }
}

fn by_name(headers: context::Headers) -> Headers {
    headers.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

#[napi(object)]
pub struct Injection {
    /// The names of the headers that must not go upstream.
    pub stripped: Vec<String>,
    pub body: String,
    pub warnings: Vec<String>,
}

/// The body crosses as JSON text, which is several times quicker than value by value.
#[napi(catch_unwind)]
pub fn inject_context(
    env: &Env,
    #[napi(ts_arg_type = "Record<string, string>")] headers: Headers,
    body: String,
    dialect: String,
) -> Result<Injection> {
    let invalid = |name, error| {
        Failure::new("INVALID_ARGUMENT", format!("correct the {name}: {error}")).into_js(env)
    };
    let dialect = Dialect::deserialize(Value::from(dialect)).map_err(|e| invalid("dialect", e))?;
    let mut body = context::parse_json(&body).map_err(|error| invalid("body", error))?;
    let (context, warnings) = Context::decode(|wanted| {
        let (_, value) = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some(value.as_bytes())
    });
    context.add_to(&mut body, dialect);
    Ok(Injection {
        stripped: headers
            .into_keys()
            .filter(|name| context::is_ours(&name.to_lowercase()))
            .collect(),
        body: body.to_string(),
        warnings: warnings.iter().map(ToString::to_string).collect(),
    })
}
