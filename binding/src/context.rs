//! The exports of `fusion_hermes::context`.

use std::collections::BTreeMap;
use std::sync::Arc;

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json::Json;
use crate::promise::{Failure, Variables, promise};
use fusion_hermes::context::{
    self, Context, Dialect as ContextDialect, Host, Options, Reporter, Request as ContextRequest,
};

type Headers = BTreeMap<String, String>;

#[napi]
pub struct ContextReporter(Arc<Reporter>);

#[napi]
impl ContextReporter {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        #[napi(ts_arg_type = "Json<Partial<ContextSettings>>")] options: Json<Options>,
        platform: String,
        os_version: String,
    ) -> Result<Self> {
        let options = Options::parse(serde_json::from_str(&options)?)
            .map_err(|error| Failure::new("INVALID_ARGUMENT", error).into_js(env))?;
        Ok(Self(Arc::new(Reporter::new(options, Host { platform, os_version }))))
    }

    #[napi(catch_unwind, ts_return_type = "Record<string, string> | null")]
    pub fn recall(
        &self,
        env: &Env,
        request: Json<ContextRequest>,
        variables: Variables,
    ) -> Result<Option<Headers>> {
        Ok(self.0.recall(&parse(*env, "request", &request)?, &variables.into()).map(by_name))
    }

    #[napi(catch_unwind, ts_return_type = "Promise<Record<string, string>>")]
    pub fn report<'env>(
        &self,
        env: &'env Env,
        request: Json<ContextRequest>,
        variables: Variables,
    ) -> Result<PromiseRaw<'env, Headers>> {
        let (reporter, request) = (Arc::clone(&self.0), parse(*env, "request", &request)?);
        promise(env, async move { Ok(by_name(reporter.report(&request, &variables.into()).await)) })
    }
}

fn parse<T: DeserializeOwned>(env: Env, name: &str, json: &Json<T>) -> Result<T> {
    context::parse_json(json).map_err(|error| {
        Failure::new("INVALID_ARGUMENT", format!("correct the {name}: {error}")).into_js(&env)
    })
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
    body: Json<Value>,
    dialect: Json<ContextDialect>,
) -> Result<Injection> {
    let (dialect, mut body) = (parse(*env, "dialect", &dialect)?, parse(*env, "body", &body)?);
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
