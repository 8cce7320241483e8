//! Parses a line with tree-sitter's grammar of Bash, whose parser and tree need no recursion.
//!
//! The grammar is made for editors, and reads a few rare forms otherwise than Bash does. Each of
//! them is recognised here, and makes the line count as one that cannot be parsed.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;
use std::ops::{ControlFlow, Range};
use std::time::Instant;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::UNKNOWN;

/// The words of each simple command at any depth, without their quotes.
pub fn commands(line: &str, deadline: Instant) -> Option<Vec<Vec<String>>> {
    let source = &printable(line);
    // Bash joins lines first, so this may begin a substitution.
    sure(!source.contains("$\\\n"))?;
    let tree = parse(source, deadline).filter(|tree| !tree.root_node().has_error())?;
    let mut reader =
        Reader { source, commands: Vec::new(), late_words: HashMap::new(), expansion_end: 0 };
    let mut cursor = tree.walk();
    loop {
        reader.visit(cursor.node())?;
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return Some(reader.commands);
                }
            }
        }
    }
}

/// Spells out what is not printable ASCII. To Bash such a character is part of a word, while the
/// grammar's scanner takes some for blanks, and hands others to `isdigit`, which may crash.
fn printable(line: &str) -> Cow<'_, str> {
    let is_printable = |character| matches!(character, ' '..='~' | '\t' | '\n');
    if line.chars().all(is_printable) {
        return line.into();
    }
    let mut spelled = String::with_capacity(line.len());
    for character in line.chars() {
        if is_printable(character) {
            spelled.push(character);
        } else {
            let _ = write!(spelled, "%{:x}%", u32::from(character));
        }
    }
    spelled.into()
}

fn parse(source: &str, deadline: Instant) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut in_time = |_: &ParseState| {
        if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    parser.parse_with_options(
        &mut |offset, _| source.as_bytes().get(offset..).unwrap_or_default(),
        None,
        Some(ParseOptions::new().progress_callback(&mut in_time)),
    )
}

/// Each method gives `None` where Bash would read the text in another way than the grammar has.
struct Reader<'a> {
    source: &'a str,
    commands: Vec<Vec<String>>,
    /// By a command's node, its arguments that follow a redirection and were filed under that.
    late_words: HashMap<usize, Vec<Node<'a>>>,
    /// Where the `${…}` or `$((…))` ends that is being visited. In it, single quotes may not quote.
    expansion_end: usize,
}

impl<'a> Reader<'a> {
    fn visit(&mut self, node: Node<'a>) -> Option<()> {
        let text = self.text(node);
        match node.kind() {
            "command" => self.command(node)?,
            "redirected_statement" => self.keep_late_words(node)?,
            "test_command" => self.built_in(),
            "declaration_command" | "unset_command" => {
                self.stays_on_its_line(node)?;
                self.built_in();
            }
            "variable_assignment" => self.stays_on_its_line(node)?,
            "file_redirect" if self.writes_file(node) => self.built_in(),
            "heredoc_redirect" => self.here_document(node)?,
            "expansion" | "arithmetic_expansion" | "subscript" => {
                self.expansion_end = self.expansion_end.max(node.end_byte());
            }
            "command_substitution" => {
                // Between backticks, Bash removes a level of escapes before it parses.
                let inside = text.trim_start_matches([' ', '\t', '$']).strip_prefix('`');
                sure(inside.is_none_or(|rest| rest.find(['`', '\\']) == Some(rest.len() - 1)))?;
            }
            "comment" => {
                let before = &self.source[..node.start_byte()];
                let starts_word = before.is_empty() || before.ends_with([' ', '\t', '\n', ';']);
                let is_escaped = before.len() > 1 && before[..before.len() - 1].ends_with('\\');
                sure(starts_word && !is_escaped && node.start_byte() >= self.expansion_end)?;
            }
            "word" | "regex" | "extglob_pattern" | "``" => {
                sure(!has_unescaped(text, &["`", "$(", "<(", ">(", "\n"]))?;
            }
            "string_content" => sure(!has_substitution(text))?,
            "raw_string" | "ansi_c_string" if node.start_byte() < self.expansion_end => {
                sure(!has_substitution(text))?;
            }
            _ => {}
        }
        Some(())
    }

    fn text(&self, node: Node) -> &'a str {
        &self.source[node.byte_range()]
    }

    /// Counts something that the shell does by itself, such as `export` or writing a file.
    fn built_in(&mut self) {
        self.commands.push(vec![":".into()]);
    }

    fn writes_file(&self, redirect: Node) -> bool {
        let target = redirect.child_by_field_name("destination");
        let is_file = |target: Node| target.kind() != "number" && self.text(target) != "/dev/null";
        children(redirect).any(|part| !part.is_named() && part.kind().contains('>'))
            && target.is_some_and(is_file)
    }

    fn command(&mut self, node: Node<'a>) -> Option<()> {
        let mut spelled = String::new();
        let mut end = node.start_byte();
        for part in children(node) {
            let gap = self.blanks(end..part.start_byte())?;
            // After `=~` the grammar reads a pattern, up to wherever that ends.
            sure(part.kind() != "regex")?;
            let is_word = !matches!(
                part.kind(),
                "variable_assignment" | "file_redirect" | "herestring_redirect" | "subshell"
            );
            if is_word {
                spelled.push_str(&gap);
                self.spell(part, &mut spelled);
            } else {
                spelled.push(' ');
            }
            end = part.end_byte();
        }
        for word in self.late_words.remove(&node.id()).unwrap_or_default() {
            spelled.push(' ');
            self.spell(word, &mut spelled);
        }
        self.commands.push(shlex::split(&spelled)?);
        Some(())
    }

    fn stays_on_its_line(&self, node: Node) -> Option<()> {
        let mut neighbours = children(node).zip(children(node).skip(1));
        sure(
            neighbours
                .all(|(part, next)| self.blanks(part.end_byte()..next.start_byte()).is_some()),
        )
    }

    /// What separates two words. The grammar also skips an escaped blank, and at times a line's end.
    fn blanks(&self, gap: Range<usize>) -> Option<String> {
        let blanks = self.source[gap].replace("\\\n", "");
        blanks.bytes().all(|byte| byte == b' ' || byte == b'\t').then_some(blanks)
    }

    /// Appends a word with its quotes, and with `UNKNOWN` for each part that is computed.
    fn spell(&self, node: Node, spelled: &mut String) {
        let text = self.text(node);
        match node.kind() {
            "command_name" | "concatenation" | "string" => {
                let mut end = node.start_byte();
                for part in children(node) {
                    spelled.push_str(&self.source[end..part.start_byte()]);
                    self.spell(part, spelled);
                    end = part.end_byte();
                }
            }
            "word" if has_unescaped(text, &["*", "?", "[", "{", "$"]) => spelled.push(UNKNOWN),
            "word" | "number" | "raw_string" | "string_content" | "\"" => spelled.push_str(text),
            _ => spelled.push(UNKNOWN),
        }
    }

    /// In `git >log push`, the grammar takes `push` for a second file.
    fn keep_late_words(&mut self, statement: Node<'a>) -> Option<()> {
        let redirects = children(statement).flat_map(|part| {
            let inner = (part.kind() == "heredoc_redirect").then(|| field(part, "redirect"));
            [part].into_iter().chain(inner.into_iter().flatten())
        });
        let mut words = Vec::new();
        for redirect in redirects {
            match redirect.kind() {
                "file_redirect" => {
                    let closes = children(redirect).any(|part| part.kind().ends_with("&-"));
                    words.extend(field(redirect, "destination").into_iter().skip((!closes).into()));
                }
                "heredoc_redirect" => words.extend(field(redirect, "argument")),
                _ => {}
            }
        }
        if let Some(last) = words.last() {
            let mut command = statement.child_by_field_name("body")?;
            while matches!(command.kind(), "list" | "pipeline" | "negated_command") {
                command = children(command).last()?;
            }
            let between = &self.source[command.end_byte()..last.start_byte()];
            sure(command.kind() == "command" && !has_unescaped(between, &["\n"]))?;
            self.late_words.insert(command.id(), words);
        }
        Some(())
    }

    fn here_document(&self, redirect: Node) -> Option<()> {
        let part = |kind| children(redirect).find(|part| part.kind() == kind);
        let (start, body, end) =
            (part("heredoc_start")?, part("heredoc_body")?, part("heredoc_end")?);
        let written = self.text(start);
        let delimiter = written.trim_matches(['\'', '"', '\\']);
        sure(
            !delimiter.contains(|sign: char| sign.is_ascii_punctuation() && !"_-.%".contains(sign)),
        )?;

        // Bash ends it at the first line that is the delimiter, and at no other.
        let indent: &[char] = if part("<<-").is_some() { &['\t'] } else { &[] };
        let is_delimiter = |line: &str| line.trim_start_matches(indent) == delimiter;
        let last_line = self.source[..end.start_byte()].rfind('\n')? + 1;
        sure(self.source[last_line..].split('\n').next().is_some_and(is_delimiter))?;
        sure(!self.source[start.end_byte()..last_line].lines().skip(1).any(is_delimiter))?;

        // Unless the delimiter is quoted, the text may hold commands. The grammar misses some.
        if delimiter == written {
            let mut from = body.start_byte();
            for parsed in children(body).filter(|part| part.kind() != "heredoc_content") {
                sure(!has_substitution(&self.source[from..parsed.start_byte()]))?;
                from = parsed.end_byte();
            }
            sure(!has_substitution(&self.source[from..end.start_byte()]))?;
        }
        Some(())
    }
}

fn sure(holds: bool) -> Option<()> {
    holds.then_some(())
}

fn children(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut cursor = node.walk();
    let first = cursor.goto_first_child().then(|| cursor.node());
    std::iter::successors(first, move |_| cursor.goto_next_sibling().then(|| cursor.node()))
}

fn field<'a>(node: Node<'a>, name: &str) -> Vec<Node<'a>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

fn has_substitution(text: &str) -> bool {
    has_unescaped(text, &["`", "$("])
}

fn has_unescaped(text: &str, marks: &[&str]) -> bool {
    let mut rest = text.as_bytes();
    while let Some(&byte) = rest.first() {
        if marks.iter().any(|mark| rest.starts_with(mark.as_bytes())) {
            return true;
        }
        rest = rest.get(if byte == b'\\' { 2 } else { 1 }..).unwrap_or_default();
    }
    false
}
