//! The companion's side of the bridge: one JSON message for each POST.

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{self, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{BODY_LIMIT, NO_TURN, Options, Progress, Request, Shared, bears};

const WIRE_VERSION: u32 = 3;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Message {
    /// Exchanges the ticket for the token.
    Hello {
        version: u32,
    },
    /// The hooks and tools are registered.
    Loaded,
    /// Hermes's agent lives in the companion's process.
    Agent,
    /// The companion cannot work in this Hermes.
    Broken {
        reason: String,
    },
    Checked(Findings),
    Turn(TurnStart),
    End(TurnEnd),
    /// Is answered when the session is over, so that Hermes can tidy up and exit.
    Dismissal,
    /// Has the user commented on the running turn?
    Comments,
    Check(Call),
    /// May the next model call be made?
    Afford {
        /// Its model, if Hermes has no price for that.
        unpriced: Option<String>,
    },
    Confirm(Danger),
    /// Hermes would not compress the conversation now. Does the host want it to?
    Compress,
    /// How should each of these tools be offered?
    Listings {
        names: Vec<String>,
    },
    Learning(Learning),
    /// Runs a tool of the host.
    Call {
        name: String,
        args: Value,
    },
    #[serde(untagged)]
    Report(Report),
}

/// How a tool is offered to the model. Each one can be called by its name, and is then checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Listing {
    /// In the list of tools that each request carries.
    Listed,
    /// Listed or searchable, as Hermes and the profile would have it.
    Usual,
    /// As usual, but without the parameters that a session cannot use when it works by itself.
    Brief,
    /// Behind Hermes's `tool_search`, if it has one.
    Searchable,
    /// Neither listed nor searchable.
    Withheld,
}

/// What Hermes does to learn, during a turn or after it.
#[derive(Debug, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Learning {
    /// A call of a tool that saves memories or skills has ended.
    Result {
        tool_name: String,
        args: Value,
        result: String,
    },
    ReviewBegan,
    /// A model call of the background review has ended.
    ReviewCall {
        #[serde(default)]
        usage: Tokens,
    },
    ReviewEnded,
}

/// What the companion is in a process for.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "name", content = "flags", rename_all = "lowercase")]
pub enum Role {
    /// It follows the turns of an agent that Hermes builds.
    Follow,
    /// It builds the agent of `hermes acp`, and follows that.
    Acp(AgentFlags),
    /// It tries to build an agent for the doctor, and sends its [`Findings`].
    Check(AgentFlags),
}

/// The flags of `hermes chat`, for an agent that the companion builds.
#[derive(Clone, Debug, Serialize)]
pub struct AgentFlags {
    pub model: Option<String>,
    pub provider: Option<String>,
    pub max_turns: u64,
}

/// A turn is about to make its first model call, in the companion's process.
#[derive(Debug, Deserialize)]
pub struct TurnStart {
    /// Hermes's `api_mode`, which tells whose loop will run the tools.
    #[serde(default)]
    pub runtime: String,
    /// Whether the model can call every tool of the host.
    pub has_tools: bool,
    /// One of the user's plugins may replace the reply after it has been streamed.
    #[serde(default)]
    pub may_rewrite_reply: bool,
    /// See [`Findings::moved_optional`].
    #[serde(default)]
    pub moved_optional: Vec<String>,
}

/// Hermes's own result of a turn over ACP.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct TurnEnd {
    /// The model's reply, or else a notice of Hermes.
    pub text: String,
    /// Present if the turn has failed. It may be empty.
    pub error: Option<String>,
    /// The turn has used all its model calls, and `text` sums it up.
    pub is_at_limit: bool,
}

/// What the companion has found for the doctor.
#[derive(Debug, Deserialize)]
pub struct Findings {
    /// Why Hermes could not build its agent.
    pub problem: Option<String>,
    /// The names inside Hermes that the companion needs, and that are gone.
    pub moved: Vec<String>,
    /// Those that are gone, and without which sessions only work less well.
    pub moved_optional: Vec<String>,
}

/// The answer to a [`TurnStart`].
#[derive(Debug, Default, Serialize)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct TurnOrders {
    pub may_run: bool,
    /// Joins the profile's system prompt.
    pub instructions: String,
    /// How hard the model should think. Empty leaves it to the profile.
    pub effort: String,
    /// Whether Hermes may start its background review as the turn ends.
    pub may_review: bool,
    /// Whether Hermes may edit a file such as `AGENTS.md` without asking a person.
    pub may_edit_instructions: bool,
    /// Tools of the host to list after all the others, although their [`Listing`] says otherwise.
    pub also_listed: Vec<String>,
    /// Runs in each new shell, after its init files.
    pub shell_prelude: String,
    /// What the model is told when Hermes refuses a dangerous command. It holds `{reason}`.
    /// Empty where a person is asked, so that Hermes's own words are true.
    pub refusal: &'static str,
    /// The model is offered no tools in this turn.
    pub is_without_tools: bool,
    /// The host is asked about a dangerous command, before Hermes refuses it.
    pub confirms_commands: bool,
}

/// A command that Hermes runs only if a person agrees.
#[derive(Debug, Deserialize)]
pub struct Danger {
    pub command: String,
    pub reason: String,
}

/// A call of a tool, as Hermes's hooks see it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Call {
    pub tool_name: String,
    pub args: Value,
    /// The arguments that the model gave, if a plugin has rewritten them.
    pub asked: Option<Value>,
    /// Tells a sub-agent's calls from its parent's.
    pub task_id: String,
    /// Empty in older releases.
    pub tool_call_id: String,
    /// Hermes has the host's tool under this name, and not one of its own.
    pub is_hosts: bool,
    /// Hermes's background review makes the call, outside any turn.
    pub is_background: bool,
    /// Where the tool starts a relative path.
    pub folder: Option<PathBuf>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Report {
    /// A piece of the model's text, where the transport does not stream it.
    Text { text: String },
    /// A piece of the model's reasoning, likewise.
    Thinking { text: String },
    /// A tool has ended.
    Result {
        #[serde(flatten)]
        call: Call,
        result: String,
    },
    /// A model call has ended.
    ModelCall {
        #[serde(default)]
        task_id: String,
        #[serde(default)]
        usage: Tokens,
        /// Hermes's estimate in dollars, if it has one.
        cost: Option<f64>,
        /// Absent for a sub-agent's call.
        model: Option<String>,
    },
    /// A model call of the main agent has failed.
    Failure {
        status: Option<u16>,
        /// Hermes's name for the kind of failure.
        reason: Option<String>,
        #[serde(default)]
        message: String,
    },
    /// The main agent has given its reply, as the user's plugins left it.
    Reply { text: String },
}

/// What one model call used.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Tokens {
    #[serde(rename = "input_tokens")]
    pub input: u64,
    #[serde(rename = "output_tokens")]
    pub output: u64,
    #[serde(rename = "cache_read_tokens")]
    pub cache_read: u64,
    #[serde(rename = "cache_write_tokens")]
    pub cache_write: u64,
}

pub(super) fn routes(shared: &Arc<Shared>) -> Router {
    Router::new().route("/companion", post(receive)).with_state(Arc::clone(shared))
}

async fn receive(
    State(shared): State<Arc<Shared>>,
    request: extract::Request,
) -> Result<Json<Value>, (StatusCode, String)> {
    let unauthorised = || (StatusCode::UNAUTHORIZED, String::new());
    let bad = |error: &dyn std::fmt::Display| (StatusCode::BAD_REQUEST, error.to_string());
    let has_token = bears(request.headers(), &shared.token);
    let invitation = if has_token {
        None
    } else {
        let mut invitation = shared.invitation.lock();
        let spent = invitation.take_if(|invitation| bears(request.headers(), &invitation.ticket));
        Some(spent.ok_or_else(unauthorised)?)
    };
    let body =
        axum::body::to_bytes(request.into_body(), BODY_LIMIT).await.map_err(|error| bad(&error))?;
    match (serde_json::from_slice(&body).map_err(|error| bad(&error))?, invitation) {
        (Message::Hello { version: WIRE_VERSION }, Some(invitation)) => {
            let (token, role) = (&shared.token, invitation.role);
            let Options { tools, has_budget, .. } = &shared.options;
            Ok(Json(
                json!({ "token": token, "tools": tools, "has_budget": has_budget, "role": role }),
            ))
        }
        (Message::Hello { .. }, _) | (_, Some(_)) => Err(unauthorised()),
        (message, None) => Ok(Json(answer(&shared, message).await)),
    }
}

async fn answer(shared: &Shared, message: Message) -> Value {
    match message {
        Message::Hello { .. } => {}
        Message::Loaded => shared.advance(Progress::Loaded),
        Message::Agent => shared.advance(Progress::HoldsAgent),
        Message::Broken { reason } => shared.told.lock().breakage = Some(reason),
        Message::Checked(findings) => shared.told.lock().findings = Some(findings),
        Message::End(end) => shared.told.lock().turn_end = Some(end),
        Message::Dismissal => shared.dismissal.cancelled().await,
        Message::Comments => {
            let (comments, answer) = oneshot::channel();
            shared.send(Request::Comments(comments));
            return answer.await.unwrap_or_default().into();
        }
        Message::Listings { names } => {
            let listing = |name: &String| {
                shared.options.listing.as_ref().map_or(Listing::Usual, |listing| listing(name))
            };
            return json!(names.iter().map(listing).collect::<Vec<_>>());
        }
        Message::Learning(learning) => shared.note_learning(learning).await,
        Message::Report(report) => shared.send(Request::Report(report)),
        Message::Turn(start) => {
            let (orders, answer) = oneshot::channel();
            shared.send(Request::Begin { start, orders });
            // Outside a turn of the host, Hermes keeps its memory. Each call is still checked.
            return json!(answer.await.unwrap_or(TurnOrders { may_run: true, ..<_>::default() }));
        }
        Message::Check(call) => {
            let (verdict, answer) = oneshot::channel();
            let may_run_unasked = shared.options.unasked.contains(&call.tool_name.as_str());
            if call.is_background {
                drop(verdict);
            } else {
                shared.send(Request::Check { call, verdict });
            }
            let unasked = if may_run_unasked { Ok(()) } else { Err(NO_TURN.into()) };
            return answer.await.unwrap_or(unasked).err().into();
        }
        Message::Afford { unpriced } => {
            let (verdict, answer) = oneshot::channel();
            shared.send(Request::Afford { unpriced, verdict });
            return answer.await.unwrap_or_default().into();
        }
        Message::Confirm(danger) => return shared.confirm(danger).await.into(),
        Message::Compress => {
            let (is_requested, answer) = oneshot::channel();
            shared.send(Request::ShouldCompress(is_requested));
            return answer.await.unwrap_or_default().into();
        }
        Message::Call { name, args } => {
            let output = shared.run(name, args).await;
            let text = output.text();
            let text = if output.is_error { json!({ "error": text }).to_string() } else { text };
            return json!({ "text": text, "images": output.image_urls() });
        }
    }
    Value::Null
}
