//! How Windows finds and starts a command, for callers that spawn Hermes themselves.

const DEFAULT_EXTENSIONS: &str = ".COM;.EXE;.BAT;.CMD";

/// Picks from the output of `where`: the first folder listed, and within it the order of `PATHEXT`.
pub fn pick_executable(listing: &str, extensions: Option<&str>) -> Option<String> {
    let extensions =
        extensions.filter(|list| !list.trim().is_empty()).unwrap_or(DEFAULT_EXTENSIONS);
    let extensions: Vec<_> = extensions
        .split(';')
        .map(|end| end.trim().to_lowercase())
        .filter(|end| !end.is_empty())
        .collect();
    let rank = |path: &str| extensions.iter().position(|end| path.to_lowercase().ends_with(end));
    let folder =
        |path: &str| path.rsplit_once(['\\', '/']).map(|(folder, _)| folder.to_lowercase());
    let paths: Vec<_> = listing.lines().map(str::trim).filter(|path| !path.is_empty()).collect();
    let first = paths.iter().find(|path| rank(path).is_some()).or(paths.first())?;
    let beside = paths.iter().filter(|path| folder(path) == folder(first));
    beside.min_by_key(|path| rank(path).unwrap_or(usize::MAX)).map(|path| (*path).into())
}

pub fn is_batch_file(path: &str) -> bool {
    let extension = path.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    matches!(extension.as_deref(), Some("cmd" | "bat"))
}

/// The arguments with which `cmd.exe` runs a batch file. They must be passed verbatim.
pub fn batch_arguments(program: &str, args: &[String]) -> Vec<String> {
    let words = args.iter().map(|arg| escape_argument(arg));
    let line: Vec<_> = std::iter::once(escape_command(program)).chain(words).collect();
    vec!["/d".into(), "/s".into(), "/c".into(), format!("\"{}\"", line.join(" "))]
}

pub fn escape_command(command: &str) -> String {
    with_carets(command, |character| is_special(character) || character.is_whitespace())
}

/// Quotes by the C runtime's rules, under which only backslashes before a quote are doubled.
pub fn escape_argument(argument: &str) -> String {
    let mut quoted = String::from('"');
    let mut backslashes = 0;
    for character in argument.chars() {
        if character == '"' {
            quoted.push_str(&"\\".repeat(backslashes + 1));
        }
        backslashes = if character == '\\' { backslashes + 1 } else { 0 };
        quoted.push(character);
    }
    quoted.push_str(&"\\".repeat(backslashes));
    quoted.push('"');
    with_carets(&quoted, is_special)
}

fn is_special(character: char) -> bool {
    "()%!^<>&|;,".contains(character)
}

fn with_carets(text: &str, needs_one: impl Fn(char) -> bool) -> String {
    let escaped = |character| needs_one(character).then_some('^').into_iter().chain([character]);
    text.chars().flat_map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_folder_wins_and_then_the_order_of_extensions() {
        let listing =
            "C:\\a\\hermes\r\nC:\\a\\hermes.cmd\r\nC:\\A\\hermes.exe\r\nC:\\b\\hermes.com\r\n";
        assert_eq!(pick_executable(listing, None).unwrap(), r"C:\A\hermes.exe");
        assert_eq!(pick_executable(listing, Some(".CMD;.EXE")).unwrap(), r"C:\a\hermes.cmd");
        assert_eq!(pick_executable("\r\n", None), None);
    }

    #[test]
    fn a_batch_file_gets_its_arguments_as_text() {
        let args = [r#"a\"b & c\"#.to_owned(), String::new()];
        let line = r#""C:\my^ dir\h.cmd "a\\\"b ^& c\\" """"#;
        assert_eq!(batch_arguments(r"C:\my dir\h.cmd", &args), ["/d", "/s", "/c", line]);
    }
}
