//! The host's tools as an MCP server.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::Response;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::{BODY_LIMIT, Content, Shared, ToolOutput, bears};

const STILL_RUNNING: &str = "This call is still running. Call the tool again with exactly the same \
    arguments: that waits for the result, and does not start it a second time.";

pub(super) fn routes(shared: &Arc<Shared>) -> Router {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(BODY_LIMIT);
    let server = HostTools(Arc::clone(shared));
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
    let guard = middleware::from_fn_with_state(Arc::clone(shared), authorise);
    Router::new().route_service("/mcp", service).route_layer(guard)
}

async fn authorise(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    if bears(request.headers(), &shared.token) {
        Ok(next.run(request).await)
    } else {
        Err(StatusCode::UNAUTHORIZED)
    }
}

#[derive(Clone)]
struct HostTools(Arc<Shared>);

impl ServerHandler for HostTools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.0.is_listed.store(true, Ordering::Release);
        let tools = self.0.options.tools.iter().cloned();
        let tools = tools.map(|tool| Tool::new(tool.name, tool.description, tool.parameters));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let running = self.0.run(request.name.into(), request.arguments.unwrap_or_default().into());
        let content = match tokio::time::timeout(self.0.options.patience, running).await {
            Ok(output) => blocks(output),
            Err(_) => vec![ContentBlock::text(STILL_RUNNING)],
        };
        Ok(CallToolResult::success(content).into())
    }
}

/// After three results marked as errors Hermes shuts the whole server out for a minute. So a failure
/// is told in words.
fn blocks(output: ToolOutput) -> Vec<ContentBlock> {
    if output.is_error {
        return vec![ContentBlock::text(format!("Error: {}", output.text()))];
    }
    let convert = |content| match content {
        Content::Text { text } => Some(ContentBlock::text(text)),
        Content::Image { data, mime_type } => Some(ContentBlock::image(data, mime_type)),
        Content::Other => None,
    };
    output.content.into_iter().filter_map(convert).collect()
}
