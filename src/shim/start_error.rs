//! Why a shim did not start.

use std::io;

use super::options::API_KEY_VARIABLE;
use super::reasoning;
use crate::coder::model::SetupError;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Option(String),
    #[error(transparent)]
    Program(#[from] SetupError),
    #[error(transparent)]
    Cache(#[from] reasoning::OpenError),
    #[error(
        "{host} can be reached from other machines; set `--api-key` or {API_KEY_VARIABLE}, or listen on 127.0.0.1"
    )]
    Exposed { host: String },
    #[error("cannot listen on {host}, port {port} ({source}); choose another `--host` or `--port`")]
    Listen { host: String, port: u16, source: io::Error },
}

impl StartError {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Program(SetupError::NotInstalled { .. }) => "NOT_INSTALLED",
            Self::Listen { .. } => "CANNOT_LISTEN",
            _ => "INVALID_OPTIONS",
        }
    }
}
