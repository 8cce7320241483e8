//! Windows's rules for finding and quoting a command.

use napi_derive::napi;

use fusion_hermes::hermes::install::windows;

#[napi(catch_unwind)]
pub fn pick_executable(listing: String, extensions: Option<String>) -> Option<String> {
    windows::pick_executable(&listing, extensions.as_deref())
}

/// The arguments for `cmd.exe`, if `program` needs it.
#[napi(catch_unwind)]
pub fn batch_arguments(program: String, args: Vec<String>) -> Option<Vec<String>> {
    windows::is_batch_file(&program).then(|| windows::batch_arguments(&program, &args))
}

#[napi(catch_unwind)]
pub fn escape_command(command: String) -> String {
    windows::escape_command(&command)
}

#[napi(catch_unwind)]
pub fn escape_argument(argument: String) -> String {
    windows::escape_argument(&argument)
}
