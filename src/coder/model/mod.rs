//! A coding CLI as a bare model client.
