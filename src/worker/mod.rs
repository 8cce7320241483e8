//! Delegated jobs, their state file and their MCP tools.
