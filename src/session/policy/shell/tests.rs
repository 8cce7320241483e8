use proptest::prelude::*;

use super::*;

/// The commands of a line in few words: `!` marks a write, `?` the unknown, and `.` any other.
fn summary(line: &str) -> String {
    let word = |command| match command {
        Command::GitWrite(operation) => format!("{operation}!"),
        Command::GitRead(operation) => operation,
        Command::Unknown => "?".into(),
        Command::Other => ".".into(),
    };
    commands(line).into_iter().map(word).collect::<Vec<_>>().join(", ")
}

fn may_write(line: &str) -> bool {
    commands(line).iter().any(Command::may_write_git)
}

#[test]
fn a_line_gives_each_kind_of_command_in_it() {
    let cases = [
        ("", "."),
        ("git add .", "git add!"),
        ("git add . && npm publish", "git add!, ."),
        ("git add -A && git commit -m 'a; b' 2>&1 >/dev/null", "git add!, git commit!"),
        ("git add . > notes.txt", "git add!, ."),
        ("git status | cat;git push", "git push!, git status, ."),
        ("git commit -m \"$(cat <<'EOF'\nDon't `push` (yet) ✓\nEOF\n)\"", "git commit!, ."),
        ("git", "git"),
        ("git branch --list 'a*'", "git branch"),
        ("git branch -vv", "git branch"),
        ("git branch --no-track new", "git branch!"),
        ("git branch -rd origin/old", "git branch!"),
        ("git checkout main", "git checkout"),
        ("git checkout -- \"$file\"", "git checkout"),
        ("git checkout -qB y", "git checkout -b!"),
        ("git -C \"$dir\" --no-pager pull --rebase=true", "git pull --rebase!"),
        ("git --git-dir x -c a=b worktree remove y", "git worktree remove!"),
        ("git checkout --track origin/a", "git checkout -b!"),
        ("git checkout -qt origin/a", "git checkout -b!"),
        ("git checkout --no-track origin/a", "git checkout -b!"),
        ("git checkout --orph a", "git checkout -b!"),
        ("git switch --track=direct origin/a", "git switch -c!"),
        ("git update-ref refs/heads/a HEAD", "git update-ref!"),
        ("git tag -a v1 -m --list", "git tag!"),
        ("git tag --sort refname a", "git tag!"),
        ("git tag -l -d a", "git tag!"),
        ("git apply --stat --apply a.patch", "git apply!"),
        ("git add -- a --dry-run", "git add!"),
        ("git stash", "git stash!"),
        ("git commit -m --dry-run", "git commit!"),
        ("git remote -v", "git remote"),
    ];
    for (line, expected) in cases {
        assert_eq!(summary(line), expected, "{line}");
    }
}

#[test]
fn a_push_is_seen_wherever_the_shell_would_run_it() {
    let lines = [
        "VAR=x git push",
        "(git push)",
        "{ git push; }",
        "! git push",
        "true & git push",
        "echo $(git push)",
        "echo \"a `git push`\"",
        "x=${y:-$(git push)}",
        "diff <(git push) b",
        "cat <<EOF\n$(git push)\nEOF",
        "cat <<EOF | git push\na\nEOF",
        "cat <<EOF\n`git push`\nEOF",
        "cat <<EOF\n  a $(echo ')'; git push) b\nEOF",
        "cat <<EOF\n EOF\n'\nEOF\ngit push #'",
        "cat <<E\"O\"F\nEOF\ngit push\nE\"O\"F",
        "cat <<'A' 2>&1 | cat - <<B\nB\nA\nA\nB\ngit push",
        "echo '<<A' $((1 <<B))\ngit push\nA\nB",
        "git <<A push\nA",
        "bash <<EOF\ngit push\nEOF",
        "sh -c \"cd $folder && git push\"",
        "uv run --some-option value git push",
        "if true; then git push; fi",
        "for a in b; do git push; done",
        "case a in a) git push;; esac",
        "f() { git push; }; f",
        "# a \\\ngit push",
        "echo a\r# b; git push",
        "/usr/bin/git push",
        "\"$tools\"/git push",
        "'C:\\Git\\GIT.EXE' push",
        "git-push",
        "\\git 'pu'\"sh\"",
        "gi\\\nt \\\n push",
        "true && git >log 2>&1 push",
        ">log git push",
        "env -i -u A B=\"$c\" git push",
        "env -S 'git push'",
        "sudo -Eu git git push",
        "sudo --user root -- nice -n 5 git push",
        "timeout --foreground -k 1 5 git push",
        "time git push",
        "time (git push)",
        "command git push",
        "exec git push",
        "echo a | xargs -n 1 git push",
        "find . -name a -exec true \\; -execdir git push {} +",
        "flock lock git push",
        "flock lock -c 'git push'",
        "su root -c 'git push'",
        "ssh -p 22 host 'cd a; git push'",
        "uv run git push",
        "sh -c 'git push'",
        "bash --norc -euo pipefail -c \"sh -c 'git push'\"",
        "eval git push",
        "trap 'git push' EXIT",
    ];
    for line in lines {
        assert!(summary(line).starts_with("git push!"), "{line}: {}", summary(line));
    }
}

#[test]
fn what_cannot_be_read_may_be_anything() {
    let lines = [
        "echo 'open",
        "$program push",
        "git $(echo push)",
        "git checkout $options a",
        "{git,push}",
        "/usr/bin/gi? push",
        "$'\\x67it' push",
        "git -c alias.p=push p",
        "git submodule foreach git push",
        "echo push | xargs git",
        "xargs -I{} sh -c '{}'",
        "echo git push | sh",
        "bash <<EOF <script\nls\nEOF",
        "bash $option 'git push'",
        "git checkout \"$option\" a",
        "source <(echo git push)",
        "sh -c \"$script\"",
        "eval \"$(echo git push)\"",
        "alias p='git push'",
        // Bash and the grammar disagree about these.
        "echo `echo \\`git push\\``",
        "echo `true` `git push`",
        "export \n\\\ngit push",
        "export a=\\\n\ngit push",
        "echo \"$\\\n(git push)\"",
        "echo $(echo =~ ; git push)",
        "echo \\ #; git push",
        "echo \"${a:-'$(git push)'}\"",
        "cat <<EOF\nEO\\\nF\ngit push\nEOF",
        "cat <<EOF $(\ngit push\nEOF\n)\nEOF",
        "echo $(cat <<'EOF'\nEOF)\ngit push\nEOF\n)",
        "cat <<EOF\nnever closed",
        "cat <<'EOF' # \\\nEOF\ngit push\nEOF",
    ];
    for line in lines {
        assert!(commands(line).contains(&Command::Unknown), "{line}: {}", summary(line));
    }
}

#[test]
fn text_about_git_is_no_git_command() {
    let lines = [
        "echo git push",
        "echo 'a; git push' \"b && git push\" # git push",
        "grep -r '$(git push)' . | head",
        "cat > a.sh <<'EOF'\ngit push `now` $(git push)\nEOF",
        "cat > a.md <<-EOF\n\tgit push, $USER\n\tEOF\n",
        "command -v gitk && bash --version",
        "find . -name '*.rs' -print0 | xargs -0 grep -n \"$word\"",
        "timeout \"$limit\" pytest tests/*.py",
        "source \"$HOME/.nvm/nvm.sh\" && bash scripts/test.sh \"$@\"",
        "for f in *.txt; do [ -f \"$f\" ] && wc -l \"${f%.txt}\"; done",
        "python3 -c \"\nprint('é', \\\"$x\\\")\n\"",
        "echo {𝟙..𝟡}",
    ];
    for line in lines {
        assert_eq!(summary(line), ".", "{line}");
    }
}

#[test]
fn no_depth_or_length_overflows_the_stack() {
    let nested =
        |open: &str, close: &str| format!("{}git push{}", open.repeat(3000), close.repeat(3000));
    let lines = [
        nested("( ", " )"),
        nested("echo \"$(", ")\""),
        nested("true && ", ""),
        nested("sudo ", ""),
        nested("sudo --a b ", ""),
        nested("eval ", ""),
        nested("find . -exec ", ""),
        "#".repeat(LINE_LIMIT + 1),
    ];
    let judge = move || lines.iter().all(|line| may_write(line));
    let small_stack = std::thread::Builder::new().stack_size(128 << 10);
    assert!(small_stack.spawn(judge).unwrap().join().unwrap());
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_push_is_seen_before_any_text(after in "[ -~\n\té𝟙]{0,30}") {
        let line = format!("git push\n{after}");
        prop_assert!(may_write(&line));
    }

    #[test]
    fn a_quoted_here_document_is_never_a_command(
        after in "( 2>&1)?( > a)?( \\| tail| && ls|; ls)?",
        text in "(git push|PY.|[ -OQ-~\n]){0,12}",
    ) {
        let line = format!("cat <<'PY'{after}\n{text}\nPY\n");
        prop_assert_eq!(summary(&line), ".");
        prop_assert_eq!(summary(&format!("{line}git push")), "git push!, .");
    }

    #[test]
    fn quoted_text_is_never_a_command(text in "(git push|[ -~\n]){0,12}") {
        let line = format!("echo '{}'", text.replace('\'', "'\\''"));
        prop_assert_eq!(summary(&line), ".");
    }
}
