//! The shim's options, which are both the command's flags and the argument of `startShim`.

use std::sync::Arc;
use std::time::Duration;

use clap::{Args, FromArgMatches};
use serde::Deserialize;
use ts_rs::TS;

use super::compaction::Compaction;
use super::model_name::is_model_name;
use crate::coder::Profile;
use crate::coder::model::{Model, Setup, SetupError, Tuning};
use crate::log::{LogFormat, LogLevel};
use crate::process::Environment;

pub const API_KEY_VARIABLE: &str = "HERMES_SHIM_API_KEY";

/// Each request holds a process, and each that waits holds its body.
const MOST_REQUESTS: usize = 10_000;
/// Longer times are as good as none, and would overflow the clock.
const MOST_SECONDS: f64 = 1e9;
/// On Responses, Hermes gives up after 12 s without an event.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Args, Deserialize, TS)]
#[ts(rename = "ShimFlags", optional_fields)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Options {
    /// The address to listen on. Any but loopback needs --api-key
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,
    /// The port to listen on; 0 takes a free one
    #[arg(long, default_value_t = 8765)]
    pub port: u16,
    /// The key that clients must send
    #[arg(long, value_name = "KEY", help = format!("The key that clients must send [env: {API_KEY_VARIABLE}]"))]
    pub api_key: Option<String>,

    /// Forward to this OpenAI or Anthropic endpoint, and run no CLI
    #[arg(long, value_name = "URL")]
    pub upstream: Option<String>,
    /// The CLI that answers [default: claude]
    #[arg(long)]
    pub command: Option<String>,
    /// How to drive it; auto goes by its name
    #[arg(long, value_enum, default_value = "auto")]
    #[ts(inline)]
    pub profile: Profile,
    /// The folder that it runs in [default: a private one]
    #[arg(long, value_name = "FOLDER")]
    pub cwd: Option<String>,
    /// How long it may be silent
    #[arg(long, value_name = "SECONDS", default_value_t = 180.0)]
    pub timeout: f64,
    /// A model to list, the first being the default; may be repeated [default: the CLI's]
    #[arg(long = "model", value_name = "MODEL")]
    pub models: Vec<String>,
    /// The model to ask when another is rate-limited, overloaded or unknown
    #[arg(long, value_name = "MODEL")]
    pub fallback_model: Option<String>,
    /// Another CLI, whose default model is asked when the first is out of quota or overloaded
    #[arg(long, value_name = "COMMAND")]
    pub fallback_command: Option<String>,

    /// How many requests are answered at once
    #[arg(long, value_name = "COUNT", default_value_t = 16)]
    pub max_concurrent: usize,
    /// How many more may wait
    #[arg(long, value_name = "COUNT", default_value_t = 64)]
    pub max_queue: usize,
    /// How many claude processes may be started ahead
    #[arg(long, value_name = "COUNT", default_value_t = 4)]
    pub live_child_pool_size: usize,
    /// How long each of them waits for a request
    #[arg(long, value_name = "SECONDS", default_value_t = 300.0)]
    pub live_child_pool_idle_ttl: f64,
    /// The time between pings on an idle stream, at most 10
    #[arg(long, value_name = "SECONDS", default_value_t = 5.0)]
    pub http_heartbeat_interval: f64,

    /// An SQLite file that keeps signed reasoning across restarts
    #[arg(long, value_name = "FILE")]
    pub cache_path: Option<String>,
    /// How long an unused entry is kept
    #[arg(long, value_name = "SECONDS", default_value_t = 3600.0)]
    pub cache_ttl_seconds: f64,
    /// How many answers' reasoning is kept
    #[arg(long, value_name = "COUNT", default_value_t = 2048)]
    pub cache_max_entries: u32,
    /// What becomes of old messages when a conversation grows too long
    #[arg(long, value_enum, default_value = "off")]
    #[ts(inline)]
    pub compaction: Compaction,
    /// The share of the context length at which that happens
    #[arg(long, value_name = "SHARE", default_value_t = 0.9)]
    pub compaction_threshold: f64,

    /// What is logged to stderr [default: info]
    #[arg(long, value_enum)]
    #[ts(inline)]
    pub log_level: Option<LogLevel>,
    /// The form of a line of the log
    #[arg(long, value_enum, default_value = "text")]
    #[ts(inline)]
    pub log_format: LogFormat,

    /// More arguments for the CLI
    #[arg(trailing_var_arg = true)]
    pub args: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        let no_flags = Self::augment_args(clap::Command::new("shim")).get_matches_from(["shim"]);
        Self::from_arg_matches(&no_flags).expect("every flag is optional")
    }
}

impl Options {
    /// Fills in what the environment sets, and checks every value.
    pub(super) fn resolve(mut self, env: &Environment) -> Result<Self, String> {
        self.api_key = self.api_key.or_else(|| env.setting(API_KEY_VARIABLE).map(String::from));
        if is_on(env, "HERMES_SHIM_HTTP_DEBUG_SESSION_CACHE") {
            self.log_level = Some(LogLevel::Debug);
        }
        self.log_level = self.log_level.or_else(|| LogLevel::from_env(env));
        let is_time = |seconds: f64| (0.0..=MOST_SECONDS).contains(&seconds);
        let is_key =
            |key: &String| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        let (time, model) = ("a number of seconds", "the name of a model, such as `sonnet`");
        let share = self.compaction_threshold;
        let rules = [
            ("timeout", is_time(self.timeout) && self.timeout > 0.0, "a number of seconds above 0"),
            ("live-child-pool-idle-ttl", is_time(self.live_child_pool_idle_ttl), time),
            ("http-heartbeat-interval", is_time(self.http_heartbeat_interval), time),
            ("cache-ttl-seconds", is_time(self.cache_ttl_seconds), time),
            ("compaction-threshold", share > 0.0 && share <= 1.0, "above 0 and at most 1"),
            (
                "max-concurrent",
                (1..=MOST_REQUESTS).contains(&self.max_concurrent),
                "from 1 to 10000",
            ),
            ("max-queue", self.max_queue <= MOST_REQUESTS, "from 0 to 10000"),
            ("api-key", self.api_key.iter().all(is_key), "printable ASCII without spaces"),
            (
                "upstream",
                self.upstream.is_none()
                    || self.command.is_none() && self.fallback_command.is_none(),
                "given without `--command` and `--fallback-command`",
            ),
            ("model", self.models.iter().all(|name| is_model_name(name)), model),
            ("fallback-model", self.fallback_model.as_deref().is_none_or(is_model_name), model),
        ];
        match rules.into_iter().find(|(_, holds, _)| !holds) {
            Some((flag, _, expected)) => Err(format!("`--{flag}` must be {expected}")),
            None => Ok(self),
        }
    }

    pub(super) fn open_model(&self, env: &Environment) -> Result<Arc<Model>, SetupError> {
        self.profile.open(self.setup(self.command.as_deref(), &self.args, env))
    }

    /// `--profile` and the arguments after `--` are meant for the first CLI alone.
    pub(super) fn open_fallback(
        &self,
        env: &Environment,
    ) -> Result<Option<Arc<Model>>, SetupError> {
        let open = |command| Profile::Auto.open(self.setup(Some(command), &[], env));
        self.fallback_command.as_deref().map(open).transpose()
    }

    fn setup<'a>(
        &'a self,
        command: Option<&'a str>,
        arguments: &'a [String],
        env: &Environment,
    ) -> Setup<'a> {
        let tuning = Tuning {
            idle_timeout: Duration::from_secs_f64(self.timeout),
            spare_limit: self.live_child_pool_size,
            spare_lifetime: Duration::from_secs_f64(self.live_child_pool_idle_ttl),
            repair_json: is_on(env, "HERMES_SHIM_JSON_REPAIR_ENABLED"),
            raw_log_folder: env
                .setting("HERMES_SHIM_CLAUDE_RAW_LOG_DIR")
                .map(|path| env.expand_home(path)),
        };
        Setup { command, arguments, cwd: self.cwd.as_deref(), env: env.clone(), tuning }
    }

    /// The time between pings. They cannot be switched off, since Hermes depends on them.
    pub(super) fn ping_interval(&self) -> Duration {
        match Duration::from_secs_f64(self.http_heartbeat_interval) {
            Duration::ZERO => LONGEST_PAUSE,
            interval => interval.clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
        }
    }

    /// How long a stream's status waits for the first output, so that it can still be an error's.
    pub(super) fn status_delay(&self) -> Duration {
        (2 * self.ping_interval()).min(LONGEST_PAUSE)
    }
}

fn is_on(env: &Environment, name: &str) -> bool {
    let value = env.setting(name).unwrap_or_default().to_lowercase();
    matches!(value.as_str(), "1" | "true" | "yes" | "on")
}
