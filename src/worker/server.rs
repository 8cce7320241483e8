//! The tools over MCP.

use rmcp::handler::server::common::schema_for_type;
use rmcp::model::{
    self, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;
use tokio::sync::watch;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::parameters::{Cancel, Continue, Delegate, Review, Status, Wait};
use super::reply::Reply;
use super::supervisor::Workers;
use super::tools::{Caller, Operation, Tool};

/// Room for the longest prompt, however it is escaped.
const MESSAGE_LIMIT: usize = 8 << 20;

/// Serves on stdin and stdout until the client leaves or `interrupt` comes, then ends every job.
pub async fn serve(
    workers: Workers,
    interrupt: CancellationToken,
) -> Result<(), Box<ServerInitializeError>> {
    // rmcp would wait for the calls under way, and then end them as if they had been cancelled.
    let closing = workers.closing();
    let input = InspectReader::new(tokio::io::stdin(), move |bytes| {
        if bytes.is_empty() {
            closing.cancel();
        }
    });
    let transport = AsyncRwTransport::new_server(input, tokio::io::stdout())
        .with_max_line_length(MESSAGE_LIMIT);
    let session = async {
        match McpHandler(workers.clone()).serve(transport).await {
            Ok(service) => drop(service.waiting().await),
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            Err(error) => return Err(Box::new(error)),
        }
        Ok(())
    };
    let recover = async {
        if let Err(error) = workers.jobs().await {
            tracing::warn!("{error}");
        }
    };
    // The session lives on while the jobs end, so that their calls are answered.
    let mut session = Box::pin(async { tokio::join!(session, recover).0 });
    let end = interrupt.run_until_cancelled(&mut session).await;
    workers.close().await;
    end.unwrap_or(Ok(()))
}

struct McpHandler(Workers);

impl ServerHandler for McpHandler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("fusion-hermes", crate::package::version()))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.tools().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // MCP makes an unknown tool an error of the protocol, and not a call that failed.
        if let Err(unknown) = request.name.parse::<Tool>() {
            return Err(ErrorData::invalid_params(unknown.to_string(), None));
        }
        let (progress, reports) = watch::channel(String::new());
        let caller = Caller { cancel: context.ct.clone(), progress };
        let call = self.0.call(&request.name, request.arguments.unwrap_or_default(), caller);
        let (reply, ()) = tokio::join!(call, forward(reports, &context));
        let text = |body: serde_json::Value| vec![ContentBlock::text(body.to_string())];
        let result = match reply {
            Reply::Success(body) => CallToolResult::success(text(json!(body))),
            Reply::Failure(body) => CallToolResult::error(text(json!(body))),
        };
        Ok(result.into())
    }
}

/// Passes each report on until the call ends, if the client asked for them.
async fn forward(mut reports: watch::Receiver<String>, context: &RequestContext<RoleServer>) {
    let Some(token) = context.meta.get_progress_token() else { return };
    let mut count = 0.0;
    while reports.changed().await.is_ok() {
        count += 1.0;
        let message = reports.borrow_and_update().clone();
        let progress = ProgressNotificationParam::new(token.clone(), count).with_message(message);
        // Fails when the client is gone, which ends the job too.
        let _ = context.peer.notify_progress(progress).await;
    }
}

fn describe(tool: Tool) -> model::Tool {
    let Tool { coder, operation } = tool;
    let name = coder.command();
    let (schema, description) = match operation {
        Operation::Delegate => (
            schema_for_type::<Delegate>(),
            format!(
                "Hand one focused coding task to {coder}. Returns its answer, the files that \
                 changed and a session_id for {name}_continue. Put long work in the background, \
                 and get its result with {name}_wait."
            ),
        ),
        Operation::Continue => (
            schema_for_type::<Continue>(),
            format!(
                "Give {coder} a follow-up in an earlier session, or more turns after it ran out. \
                 The session keeps its memory, its folder and its policy."
            ),
        ),
        Operation::Status => (
            schema_for_type::<Status>(),
            format!(
                "List the running and the latest jobs of {coder}, or show one job's state, latest \
                 activity and result."
            ),
        ),
        Operation::Cancel => (
            schema_for_type::<Cancel>(),
            format!("Stop a job of {coder}, with all that it started. Its edits stay."),
        ),
        Operation::Review => (
            schema_for_type::<Review>(),
            format!(
                "Have {coder} review a project without changing it. It is shown the uncommitted \
                 changes, or else the latest commit."
            ),
        ),
        Operation::Wait => (
            schema_for_type::<Wait>(),
            format!(
                "Wait until a background job of {coder} ends, and show its state and result. Use \
                 this instead of asking {name}_status again and again."
            ),
        ),
    };
    let is_read_only = matches!(operation, Operation::Status | Operation::Review | Operation::Wait);
    model::Tool::new(tool.to_string(), description, schema)
        .with_annotations(ToolAnnotations::new().read_only(is_read_only))
}
