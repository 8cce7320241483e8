//! The models that a running `opencode serve` offers, and which generation it is of.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::serve::Endpoint;
use crate::coder::count::Count;
use crate::coder::model::{Error, Kind, Limits};

#[derive(Clone, Copy)]
pub enum Generation {
    First,
    Second,
}

pub struct Catalog {
    pub generation: Generation,
    pub models: Vec<Entry>,
    /// As `provider/model`.
    default: String,
}

#[derive(Deserialize)]
pub struct Entry {
    #[serde(rename = "providerID")]
    pub provider: String,
    pub id: String,
    #[serde(default)]
    limit: Sizes,
    variants: Option<Variants>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sizes {
    context: Count,
    output: Count,
}

/// A model's levels of effort.
#[derive(Deserialize)]
#[serde(untagged)]
enum Variants {
    ByName(Map<String, Value>),
    Listed(Vec<Variant>),
}

#[derive(Deserialize)]
struct Variant {
    id: String,
}

/// The wrapping of every answer of the second generation.
#[derive(Deserialize)]
pub struct InData<T> {
    pub data: T,
}

/// The first generation's list.
#[derive(Deserialize)]
struct Providers {
    providers: Vec<Provider>,
    /// The default model of each provider.
    #[serde(default)]
    default: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Provider {
    id: String,
    /// Entries by their ids. A `Map` keeps their order.
    models: Map<String, Value>,
}

#[derive(Deserialize)]
struct Configured {
    model: Option<String>,
}

impl Catalog {
    /// The second generation answers the routes of the first with its web page.
    pub async fn load(endpoint: &Endpoint) -> Result<Self, Error> {
        let first = get(endpoint, "/config/providers").await;
        if let Ok(Some(Providers { providers, default })) = first {
            let configured = get(endpoint, "/config").await?.and_then(|Configured { model }| model);
            let usual = providers
                .first()
                .and_then(|it| Some(format!("{}/{}", it.id, default.get(&it.id)?)));
            let models = providers.into_iter().flat_map(|provider| provider.models.into_values());
            return Ok(Self {
                generation: Generation::First,
                models: models.filter_map(|model| serde_json::from_value(model).ok()).collect(),
                default: configured.or(usual).unwrap_or_default(),
            });
        }
        let models = get(endpoint, "/api/model").await.or_else(|error| first.and(Err(error)))?;
        let default: Option<InData<Entry>> = get(endpoint, "/api/model/default").await?;
        Ok(Self {
            generation: Generation::Second,
            models: models.map(|InData { data }| data).unwrap_or_default(),
            default: default.map(|it| it.data.name()).unwrap_or_default(),
        })
    }

    /// Takes `provider/model`, or a model's id alone.
    pub fn find(&self, model: Option<&str>) -> Result<&Entry, Error> {
        let name = model.unwrap_or(&self.default);
        let by_name = self.models.iter().find(|entry| entry.name() == name);
        by_name.or_else(|| self.models.iter().find(|entry| entry.id == name)).ok_or_else(|| {
            let remedy =
                "choose one from /v1/models, or log in to its provider and restart the shim";
            Error::new(Kind::UnknownModel, format!("`opencode` has no model `{name}`; {remedy}"))
        })
    }
}

async fn get<T: DeserializeOwned>(endpoint: &Endpoint, path: &str) -> Result<Option<T>, Error> {
    endpoint.call(Method::GET, path, None).await
}

impl Entry {
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    pub fn limits(&self) -> Limits {
        Limits::new(Some(self.limit.context.get()), Some(self.limit.output.get()))
    }

    pub fn has_variant(&self, name: &str) -> bool {
        self.variants.as_ref().is_some_and(|variants| match variants {
            Variants::ByName(variants) => variants.contains_key(name),
            Variants::Listed(variants) => variants.iter().any(|variant| variant.id == name),
        })
    }
}
