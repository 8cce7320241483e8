//! Parses a line with tree-sitter's grammar of Bash, whose parser and tree need no recursion.
//!
//! The grammar is made for editors, and reads a few rare forms otherwise than Bash does. Each of
//! them is recognised here, and makes the line count as one that cannot be read in full.

use std::collections::{BTreeMap, HashMap};
use std::ops::{ControlFlow, Range};
use std::time::Instant;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::here_documents::{self, HereDocument};
use super::lists;
use super::words::{computed, find_unescaped, printable};

/// The nodes in which a `cd` does not move the shell around them.
const SUBSHELLS: &str = "subshell command_substitution process_substitution function_definition";

/// One thing that a line does. Words have lost their quotes, and their computed parts are marked.
pub enum Step {
    /// A simple command, with the here-document that it reads.
    Command {
        words: Vec<String>,
        input: Option<String>,
    },
    /// A redirection into this file.
    Write(String),
    Assign {
        name: String,
        value: String,
    },
    EnterSubshell,
    LeaveSubshell,
    /// Bash may do more here than the other steps tell.
    Unreadable,
}

/// The steps of a line at any depth, from left to right.
pub fn steps(line: &str, deadline: Instant) -> Vec<Step> {
    let mut source = printable(line);
    let documents = std::iter::from_fn(|| here_documents::take_first(&mut source, deadline));
    let documents = documents.map(|document| (document.operator, document)).collect();
    let Some(tree) = parse(&source, deadline) else { return vec![Step::Unreadable] };
    let mut reader =
        Reader { source: &source, root: Some(tree.root_node()), documents, ..Reader::default() };
    let mut subshell_ends = Vec::new();
    // Bash joins lines first, so a `$` at the end of one may begin a substitution.
    let mut is_sure = !tree.root_node().has_error() && !source.contains("$\\\n");
    for node in nodes(&tree).take_while(|_| Instant::now() < deadline) {
        while subshell_ends.pop_if(|end| *end <= node.start_byte()).is_some() {
            reader.steps.push(Step::LeaveSubshell);
        }
        if lists(SUBSHELLS, node.kind()) {
            subshell_ends.push(node.end_byte());
            reader.steps.push(Step::EnterSubshell);
        }
        is_sure &= reader.visit(node).is_some();
    }
    reader.steps.extend(subshell_ends.iter().map(|_| Step::LeaveSubshell));
    if !is_sure || !reader.documents.is_empty() || Instant::now() >= deadline {
        reader.steps.push(Step::Unreadable);
    }
    reader.steps
}

/// Every node of the tree, each before its children.
pub fn nodes(tree: &Tree) -> impl Iterator<Item = Node<'_>> {
    let mut cursor = tree.walk();
    std::iter::successors(Some(cursor.node()), move |_| {
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                sure(cursor.goto_parent())?;
            }
        }
        Some(cursor.node())
    })
}

pub fn parse(source: &str, deadline: Instant) -> Option<Tree> {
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
#[derive(Default)]
struct Reader<'a> {
    source: &'a str,
    root: Option<Node<'a>>,
    steps: Vec<Step>,
    /// By the offset of its operator, each here-document whose redirection is yet to be visited.
    documents: BTreeMap<usize, HereDocument>,
    /// By a command's node, the text of its here-document.
    inputs: HashMap<usize, String>,
    /// By a command's node, the arguments that the grammar took for part of a redirection.
    late_words: HashMap<usize, Vec<Node<'a>>>,
    /// Where the `${…}` or `$((…))` ends that is being visited. In it, single quotes may not quote.
    expansion_end: usize,
}

impl<'a> Reader<'a> {
    fn visit(&mut self, node: Node<'a>) -> Option<()> {
        let text = self.text(node);
        match node.kind() {
            "heredoc_start" => return None,
            "command" => self.command(node)?,
            "redirected_statement" => self.keep_for_command(node)?,
            "test_command" => self.built_in(),
            "declaration_command" | "unset_command" => {
                self.stays_on_its_line(node)?;
                self.built_in();
            }
            "variable_assignment" => {
                self.assign(node, "name");
                self.stays_on_its_line(node)?;
            }
            "for_statement" => self.assign(node, "variable"),
            "file_redirect" => self.redirect(node)?,
            "expansion" | "arithmetic_expansion" | "subscript" => {
                self.expansion_end = self.expansion_end.max(node.end_byte());
            }
            "command_substitution" => {
                // Between backticks, Bash removes a level of escapes before it parses.
                let inside = text.trim_start_matches([' ', '\t', '$']).strip_prefix('`');
                sure(
                    inside.is_none_or(|rest| rest.find(['`', '\\', '\n']) == Some(rest.len() - 1)),
                )?;
            }
            "comment" => {
                let before = &self.source[..node.start_byte()];
                let starts_word = before.is_empty() || before.ends_with([' ', '\t', '\n', ';']);
                let is_escaped = before.len() > 1 && before[..before.len() - 1].ends_with('\\');
                sure(starts_word && !is_escaped && node.start_byte() >= self.expansion_end)?;
            }
            "word" | "regex" | "extglob_pattern" | "``" => {
                sure(find_unescaped(text, &["`", "$(", "<(", ">(", "\n"]).is_none())?;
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

    /// Counts something that the shell does by itself, such as `export`.
    fn built_in(&mut self) {
        self.steps.push(Step::Command { words: vec![":".into()], input: None });
    }

    fn assign(&mut self, node: Node, name_field: &str) {
        if let Some(name) = node.child_by_field_name(name_field) {
            let value = node.child_by_field_name("value").and_then(|value| self.word(value));
            let value = value.unwrap_or_else(|| computed("", false));
            self.steps.push(Step::Assign { name: self.text(name).into(), value });
        }
    }

    fn redirect(&mut self, node: Node) -> Option<()> {
        let operator = children(node).find(|part| !part.is_named())?;
        if let Some(document) = self.documents.remove(&operator.start_byte()) {
            // Bash reads the text after the whole line, which a quoted line break does not end.
            let mut around =
                self.root?.descendant_for_byte_range(document.line_end, document.line_end + 1);
            while let Some(node) = around.filter(|node| node.start_byte() > document.operator) {
                sure(
                    !["string", "substitution", "expansion"]
                        .iter()
                        .any(|it| node.kind().contains(it)),
                )?;
                around = node.parent();
            }
        }
        let target = node.child_by_field_name("destination").filter(|it| it.kind() != "number");
        if let Some(target) = target.filter(|_| operator.kind().contains('>')) {
            let file = self.word(target)?;
            self.steps.extend((file != "/dev/null").then_some(Step::Write(file)));
        }
        Some(())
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
                self.spell(part, false, &mut spelled);
            } else {
                spelled.push(' ');
            }
            end = part.end_byte();
        }
        for word in self.late_words.remove(&node.id()).unwrap_or_default() {
            spelled.push(' ');
            self.spell(word, false, &mut spelled);
        }
        let input = self.inputs.remove(&node.id());
        self.steps.push(Step::Command { words: shlex::split(&spelled)?, input });
        Some(())
    }

    fn stays_on_its_line(&self, node: Node) -> Option<()> {
        let mut neighbours = children(node).zip(children(node).skip(1));
        sure(
            neighbours
                .all(|(part, next)| self.blanks(part.end_byte()..next.start_byte()).is_some()),
        )
    }

    /// The blanks between two words. `None` if the grammar has skipped more than blanks there, such
    /// as an escaped space or the end of a line.
    fn blanks(&self, gap: Range<usize>) -> Option<String> {
        let blanks = self.source[gap].replace("\\\n", "");
        blanks.bytes().all(|byte| byte == b' ' || byte == b'\t').then_some(blanks)
    }

    fn word(&self, node: Node) -> Option<String> {
        let mut spelled = String::new();
        self.spell(node, false, &mut spelled);
        shlex::split(&spelled)?.pop()
    }

    /// Appends a word with its quotes, and with a mark for each part that is computed.
    fn spell(&self, node: Node, is_quoted: bool, spelled: &mut String) {
        let text = self.text(node);
        match node.kind() {
            _ if text == "{}" => spelled.push_str(text),
            kind @ ("command_name" | "concatenation" | "string") => {
                let mut end = node.start_byte();
                for part in children(node) {
                    spelled.push_str(&self.source[end..part.start_byte()]);
                    self.spell(part, kind == "string", spelled);
                    end = part.end_byte();
                }
            }
            "word" => match find_unescaped(text, &["*", "?", "[", "{", "$"]) {
                // A pattern matches files in the folder that is written before it.
                Some(at) if !text[at..].starts_with(['{', '$']) => {
                    spelled.extend([&text[..=at], &computed("", false)]);
                }
                Some(at) => spelled.extend([&text[..at], &computed("", false)]),
                None => spelled.push_str(text),
            },
            "number" | "raw_string" | "string_content" | "\"" => spelled.push_str(text),
            "process_substitution" => spelled.extend(["/dev/fd/", &computed("", false)]),
            _ => {
                let name = text.trim_matches(['$', '{', '}']);
                let is_name = name.chars().all(|sign| sign.is_ascii_alphanumeric() || sign == '_');
                let is_one_word = is_quoted && !text.contains('@');
                spelled.push_str(&computed(if is_name { name } else { "" }, is_one_word));
            }
        }
    }

    /// Hands a command its here-document, and the arguments that follow a redirection: in
    /// `git >log push`, the grammar takes `push` for a second file.
    fn keep_for_command(&mut self, statement: Node<'a>) -> Option<()> {
        let (mut words, mut input) = (Vec::new(), None);
        for redirect in children(statement).filter(|part| part.kind() == "file_redirect") {
            let closes = children(redirect).any(|part| part.kind().ends_with("&-"));
            words.extend(field(redirect, "destination").into_iter().skip((!closes).into()));
            if self.text(redirect).starts_with('<') {
                input = self.documents.get(&redirect.start_byte()).and_then(|it| it.text.clone());
            }
        }
        let Some(mut command) = statement.child_by_field_name("body") else {
            return sure(words.is_empty());
        };
        while matches!(command.kind(), "list" | "pipeline" | "negated_command") {
            command = children(command).last()?;
        }
        self.inputs.extend(input.map(|text| (command.id(), text)));
        if let Some(last) = words.last() {
            let between = &self.source[command.end_byte()..last.start_byte()];
            sure(command.kind() == "command" && find_unescaped(between, &["\n"]).is_none())?;
            self.late_words.insert(command.id(), words);
        }
        Some(())
    }
}

/// Gives `None` unless the condition holds, for use with `?`.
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
    find_unescaped(text, &["`", "$("]).is_some()
}
