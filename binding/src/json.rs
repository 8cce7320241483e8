//! JSON that crosses to and from JavaScript, and the TypeScript types that describe it.
//!
//! A value with a shape of its own crosses as one string, which is cheaper than property by
//! property. Its shape is written once, as a Rust type that derives [`TS`]. The build asks the addon
//! for [`type_declarations`], and `tsc` then checks `js/` against them.

use std::any::TypeId;
use std::collections::HashSet;
use std::marker::PhantomData;
use std::ops::Deref;

use fusion_hermes::{context, doctor, hermes, session, shim, worker};
use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde::Serialize;
use serde::de::DeserializeOwned;
use ts_rs::{Config, TS, TypeVisitor};

/// The text of `native/shapes.d.ts`: each type that is listed here, and each that those mention.
#[napi(catch_unwind)]
pub fn type_declarations() -> String {
    let mut types = Declarations::default();
    types.visit::<context::Dialect>();
    types.visit::<context::Options>();
    types.visit::<context::Request>();
    types.visit::<doctor::Report>();
    types.visit::<doctor::SetupStatus>();
    types.visit::<hermes::Settings>();
    types.visit::<hermes::Prompt>();
    types.visit::<session::Answer>();
    types.visit::<session::LogEntry>();
    types.visit::<session::Options>();
    types.visit::<session::Progress>();
    types.visit::<crate::session::HostMessage>();
    types.visit::<hermes::profile::list::Profile>();
    types.visit::<hermes::setup::skill::InstallResult>();
    types.visit::<shim::Options>();
    types.visit::<worker::Cancel>();
    types.visit::<worker::Continue>();
    types.visit::<worker::Delegate>();
    types.visit::<worker::Reply>();
    types.visit::<worker::Review>();
    types.visit::<worker::Settings>();
    types.visit::<worker::Wait>();
    types.text
}

/// The JSON text of a `T`. In an export's signature, name `T` as TypeScript knows it.
pub struct Json<T>(String, PhantomData<fn() -> T>);

impl<T: Serialize> Json<T> {
    pub fn of(value: &T) -> Self {
        Self(serde_json::to_string(value).expect("no shape has keys but strings"), PhantomData)
    }
}

impl<T: DeserializeOwned> Json<T> {
    /// Reads the value. An error names `what` and the field, and never quotes a value.
    pub fn decode(&self, what: &str) -> std::result::Result<T, hermes::Error> {
        crate::hermes::decode(what, self)
    }
}

impl<T> Deref for Json<T> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[expect(unsafe_code, reason = "napi declares the conversion unsafe")]
impl<T> FromNapiValue for Json<T> {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> Result<Self> {
        // SAFETY: the caller's promises about `env` and `value` are those that `String` asks for.
        unsafe { String::from_napi_value(env, value) }.map(|text| Self(text, PhantomData))
    }
}

#[expect(unsafe_code, reason = "napi declares the conversion unsafe")]
impl<T> ToNapiValue for Json<T> {
    unsafe fn to_napi_value(env: sys::napi_env, json: Self) -> Result<sys::napi_value> {
        // SAFETY: the caller's promise about `env` is the one that `String` asks for.
        unsafe { String::to_napi_value(env, json.0) }
    }
}

#[derive(Default)]
struct Declarations {
    visited: HashSet<TypeId>,
    text: String,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Only a type with a name of its own has an output path.
        if T::output_path().is_none() || !self.visited.insert(TypeId::of::<T>()) {
            return;
        }
        // `JSON.parse` makes a number of every integer.
        let declaration = T::decl(&Config::new().with_large_int("number"));
        let declaration = as_interface(&declaration).unwrap_or(declaration);
        self.text.extend([&T::docs().unwrap_or_default(), "export ", &declaration, "\n\n"]);
        T::visit_dependencies(self);
    }
}

/// A plain object type as an interface, which users can augment and editors show by name.
fn as_interface(alias: &str) -> Option<String> {
    let (name, fields) = alias.strip_prefix("type ")?.strip_suffix("};")?.split_once(" = {")?;
    (!fields.contains('}')).then(|| format!("interface {name} {{{fields}}}"))
}
