//! Windows's quoting, read back by the rules of `cmd.exe` and of the C runtime.

#![no_main]

use fusion_hermes::hermes::install::windows::{escape_argument, pick_executable};
use fuzz::{Input, Result, text};

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let argument = text(input, &["\\", "\"", "^", "%", "&", "|", "a"])?;
    assert_eq!(unquote(&without_carets(&escape_argument(&argument))), argument);

    let listing = text(input, &[r"C:\a\", "hermes", ".exe", ".CMD", "İ", "\r\n"])?;
    let extensions = text(input, &[".EXE", ".cmd", ";"])?;
    match pick_executable(&listing, Some(&extensions)) {
        Some(path) => assert!(listing.lines().any(|line| line.trim() == path)),
        None => assert_eq!(listing.trim(), ""),
    }
    Ok(())
}

fn without_carets(line: &str) -> String {
    let mut characters = line.chars();
    let next = || match characters.next()? {
        '^' => characters.next(),
        bare @ ('&' | '|' | '<' | '>' | '%') => panic!("cmd.exe would act on {bare}"),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}

fn unquote(word: &str) -> String {
    let (mut text, mut rest) = (String::new(), word.strip_prefix('"').unwrap());
    loop {
        let (before, after) = rest.split_once('"').expect("the quote is closed");
        let backslashes = before.len() - before.trim_end_matches('\\').len();
        text.push_str(&before[..before.len() - backslashes.div_ceil(2)]);
        if backslashes % 2 == 0 {
            assert_eq!(after, "", "the quote closes early");
            return text;
        }
        text.push('"');
        rest = after;
    }
}
