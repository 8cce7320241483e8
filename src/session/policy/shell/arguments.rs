//! Splits a program's arguments into options and operands, as `getopt` does.

use super::lists;

#[derive(Default)]
pub struct Arguments<'a> {
    /// Each option by itself, with its value: `-qo a` gives `-q` and `-o`.
    options: Vec<(String, Option<&'a str>)>,
    pub operands: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    /// `valued` lists the options that take a value.
    pub fn parse(args: &'a [String], valued: &str) -> Self {
        let mut parsed = Self::default();
        let mut words = args.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if word == "--" {
                parsed.operands.extend(&mut words);
            } else if word.starts_with("--") {
                let (name, value) = word.split_once('=').unzip();
                let value = value.or_else(|| lists(valued, word).then(|| words.next())?);
                parsed.options.push((name.unwrap_or(word).into(), value));
            } else if word.starts_with('-') && word != "-" {
                for (at, letter) in word.char_indices().skip(1) {
                    let option = format!("-{letter}");
                    if lists(valued, &option) {
                        let attached = word.get(at + 1..).filter(|rest| !rest.is_empty());
                        parsed.options.push((option, attached.or_else(|| words.next())));
                        break;
                    }
                    parsed.options.push((option, None));
                }
            } else {
                parsed.operands.push(word);
            }
        }
        parsed
    }

    pub fn options(&self) -> impl Iterator<Item = &str> {
        self.options.iter().map(|(option, _)| option.as_str())
    }

    /// Whether one of these words is among the options, or is the first operand.
    pub fn has(&self, words: &str) -> bool {
        self.options().chain(self.operands.first().copied()).any(|given| lists(words, given))
    }

    /// The value of the last of these options that is given.
    pub fn value(&self, options: &str) -> Option<&'a str> {
        self.options.iter().rfind(|(option, _)| lists(options, option))?.1
    }
}
