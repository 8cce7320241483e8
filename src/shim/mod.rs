//! OpenAI's wire formats and HTTP.
