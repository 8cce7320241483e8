//! The command line of `hermes chat`.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::hermes::Settings;

/// The arguments of one turn. A prompt of `None` is read from stdin.
pub fn arguments(
    prompt: Option<&str>,
    settings: &Settings,
    resume: Option<&str>,
    source: &str,
) -> Vec<String> {
    let mut args = vec!["chat".to_owned()];
    match prompt {
        Some(prompt) => args.extend(option("-q", "--query", prompt)),
        None => args.extend(["--query-file", "-"].map(Into::into)),
    }
    args.extend(["-Q", "--source", source].map(Into::into));
    let options = [
        ("--resume", "--resume", resume.filter(|id| !id.is_empty())),
        ("-m", "--model", settings.model.as_deref()),
        ("--provider", "--provider", settings.provider.as_deref()),
    ];
    for (short, long, value) in options {
        args.extend(value.into_iter().flat_map(|value| option(short, long, value)));
    }
    args.extend(["--max-turns".into(), settings.max_turns.to_string()]);
    args.extend(settings.yolo.then(|| "--yolo".into()));
    args
}

/// Only the joined form keeps a value that starts with a dash from being read as a flag.
fn option(short: &str, long: &str, value: &str) -> Vec<String> {
    if value.starts_with('-') {
        vec![format!("{long}={value}")]
    } else {
        vec![short.into(), value.into()]
    }
}

/// Hermes takes a prompt that opens with the path of an image as that image, attached. An invisible
/// word joiner in front keeps it text.
pub fn kept_as_text(prompt: &str) -> Cow<'_, str> {
    static IMAGE_PATH: LazyLock<Regex> = LazyLock::new(|| {
        let opening = r#"\A\s*["']?(?:/|~|\.\.?/|file://|[a-z]:[\\/])"#;
        Regex::new(&format!(r"(?i-u){opening}(?u:.)*\.(?:png|jpe?g|gif|webp|bmp|tiff?|svg|ico)\b"))
            .expect("it is valid")
    });
    let may_be_path =
        || prompt.trim_start().get(..7).is_none_or(|head| head.contains(['/', '\\', '~']));
    if may_be_path() && IMAGE_PATH.is_match(prompt) {
        format!("\u{2060}{prompt}").into()
    } else {
        prompt.into()
    }
}

/// The longest text that `program` can be given as one argument or variable.
pub fn argument_limit(program: &Path) -> usize {
    match (cfg!(windows), is_batch_file(program)) {
        // Linux takes 128 KiB, less the flag or the name in front.
        (false, _) => 131_000,
        // The whole line has 32,767 characters, and quoting can double a text.
        (true, false) => 15_000,
        (true, true) => 3_500,
    }
}

pub fn fits_an_argument(text: &str, program: &Path) -> bool {
    let forbidden: &[char] = if is_batch_file(program) { &['\0', '\r', '\n'] } else { &['\0'] };
    text.len() <= argument_limit(program) && !text.contains(forbidden)
}

fn is_batch_file(program: &Path) -> bool {
    cfg!(windows) && crate::hermes::install::windows::is_batch_file(&program.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::process::Environment;

    #[test]
    fn only_a_prompt_that_opens_with_an_image_path_is_guarded() {
        for prompt in ["/tmp/a b.PNG is wrong", " './a.jpg'", r"C:\a.gif", "file:///a.webp"] {
            assert_eq!(kept_as_text(prompt), format!("\u{2060}{prompt}"));
        }
        for prompt in ["/help", "see /tmp/a.png", "./main.rs is wrong", "日本語の /a.png"] {
            assert_eq!(kept_as_text(prompt), prompt);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_value_becomes_a_flag(value in "-{0,2}[pqz =]{1,4}") {
            let set = serde_json::json!({ "model": value, "provider": value });
            let settings = Settings::resolve(&set, &Environment::default());
            let ours = ["-q", "-Q", "-m", "--source", "--resume", "--provider", "--max-turns"];
            let joined = ["--query=", "--resume=", "--model=", "--provider="];
            for arg in arguments(Some(&value), &settings, Some(&value), "tool") {
                let known = ours.contains(&&*arg) || joined.iter().any(|flag| arg.starts_with(flag));
                prop_assert!(known || !arg.starts_with('-'), "{arg}");
            }
        }
    }
}
