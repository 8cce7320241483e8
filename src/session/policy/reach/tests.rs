use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::hermes::tools::{Access, Tool};
use crate::session::policy::paths::PATH_LIMIT;
use crate::session::policy::worktree::Worktree;
use crate::session::policy::worktree::tests::link;

/// A home with the project `é app`, in whose worktree `a` the session runs.
struct Home {
    root: TempDir,
    surroundings: Surroundings,
    folder: Option<PathBuf>,
}

impl Home {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let at = |path| root.path().join(path);
        let (project, folder) = (at("é app"), at("é app/.worktrees/a"));
        for worktree in [&folder, &at("é app/.worktrees/b"), &at("fusion+kb-3"), &at("scratch")] {
            link(&project, worktree);
        }
        for made in ["é app/packages", ".fusion"] {
            fs::create_dir(at(made)).unwrap();
        }
        symlink("../../packages", folder.join("linked")).unwrap();
        symlink(at(".fusion"), folder.join("secrets")).unwrap();
        symlink(&folder, at("alias")).unwrap();
        symlink(&project, at("main")).unwrap();
        let session = |folder| json!({ "workDir": folder, "policy": "code" });
        let sessions = json!([["own", session(&folder)], ["other", session(&project)]]);
        fs::write(at("state.json"), json!({ "version": 1, "sessions": sessions }).to_string())
            .unwrap();
        let surroundings = Surroundings {
            home: Some(root.path().into()),
            readable: vec![at(".fusion/agent/skills/lint")],
            worktree: Some(Worktree { folder: folder.clone(), project }),
            worker_state: at("state.json"),
            servers: Vec::new(),
        };
        Self { root, surroundings, folder: Some(folder) }
    }

    fn check(&self, tool: &str, args: Value) -> Result<BTreeSet<Command>, String> {
        let tool = Tool::named(tool);
        let reach = Reach {
            subject: tool.subject,
            used: if let Access::Acts(_) = tool.access(&args) { Use::Write } else { Use::Read },
            args,
            folder: self.folder.clone(),
            hermes_home: self.root.path().join(".hermes"),
            surroundings: self.surroundings.clone(),
        };
        reach.check()
    }

    fn run(&self, line: &str) -> Result<BTreeSet<Command>, String> {
        let line = line.replace("HOME_PATH", self.root.path().to_str().unwrap());
        self.check("terminal", json!({ "command": line }))
    }

    /// `r` if the path may be read, and `w` if it may be written.
    fn rights(&self, path: &str) -> String {
        let tools = [('r', "read_file"), ('w', "write_file")].into_iter();
        let open = tools.filter(|(_, tool)| self.check(tool, json!({ "path": path })).is_ok());
        open.map(|(right, _)| right).collect()
    }
}

#[test]
fn a_path_is_open_for_what_fusion_opens_it() {
    let home = Home::new();
    let cases = [
        ("new/../b.txt", "rw"),
        ("~/é app/.worktrees/a/b.txt", "rw"),
        ("linked/b.txt", "rw"),
        ("~/alias/new/b.txt", "rw"),
        ("../../.fusion/memory/MEMORY.md", "rw"),
        ("~/main/.fusion/tasks/KB-2/attachments/a.png", "rw"),
        ("~/main/.fusion/tasks/KB-2/PROMPT.md", "r"),
        ("~/main/.fusion/tasks/KB-2/task.json", "r"),
        ("~/.fusion/agent/skills/lint/SKILL.md", "r"),
        ("~/.hermes/cache/spillover/call_1.txt", "r"),
        ("~/.hermes/cache/terminal-output/out-1.log", "r"),
        ("/tmp/hermes-results/call_1.txt", "r"),
        ("~/.hermes/cache/spillover/../../.env", ""),
        ("~/main/hermes-results/a.txt", ""),
        ("~/main/.fusion/tasks/KB-2/attachments", ""),
        ("~/main/.fusion/tasks/KB-2/agent.log", ""),
        ("~/main/.fusion/memory/../config.json", ""),
        ("secrets/settings.json", ""),
        ("../ab/b.txt", ""),
        ("new/../../../b.txt", ""),
        ("linked/../b.txt", ""),
        ("~bob/b.txt", ""),
        ("/b.txt", ""),
    ];
    for (path, expected) in cases {
        assert_eq!(home.rights(path), expected, "{path}");
    }
}

#[test]
fn the_floor_holds_for_paths_outside_a_worktree() {
    let mut home = Home::new();
    home.surroundings.worktree = None;
    let cases = [
        ("~/.fusion/settings.json", ""),
        ("../../../.FUSION/daemon.json", ""),
        ("secrets/new.json", ""),
        ("~/main/.fusion/settings.json", ""),
        ("~/.ssh/id_ed25519", ""),
        ("/home/bob/.config/gh/hosts.yml", ""),
        ("~/.fusion/agent/skills/lint/SKILL.md", "r"),
        ("~/main/.fusion/tasks/KB-2/PROMPT.md", "rw"),
        ("~/.fusion-notes/.ssh.md", "rw"),
        (".npmrc", "rw"),
        ("src/api/approvals/daemonToken.ts", "rw"),
    ];
    for (path, expected) in cases {
        assert_eq!(home.rights(path), expected, "{path}");
    }
    let calls = [
        ("patch", json!({ "patch": "*** Update File: ~/.fusion/settings.json" }), false),
        ("search_files", json!({ "path": "src, ~/.aws" }), false),
        ("search_files", json!({ "path": "~", "file_glob": "*" }), false),
        ("search_files", json!({ "path": "~", "file_glob": "*.md" }), true),
        ("search_files", json!({ "path": "~/.config" }), false),
        ("search_files", json!({ "path": "~/.config/nvim", "file_glob": "*" }), true),
        ("browser_navigate", json!({ "url": "file:///home/bob/.fusion/settings.json" }), false),
        ("browser_navigate", json!({ "url": "https://example.com/.fusion/settings.json" }), true),
        ("retaindb_upload_file", json!({ "local_path": "~/.netrc" }), false),
        ("write_file", json!({ "path": "a.md", "content": "See ~/.fusion." }), true),
    ];
    for (tool, args, expected) in calls {
        assert_eq!(home.check(tool, args.clone()).is_ok(), expected, "{args}");
    }
}

#[test]
fn every_path_of_a_call_counts() {
    let home = Home::new();
    let patch = |rest| json!({ "patch": format!("*** Begin Patch\r\n*** Add File: a\r\n{rest}") });
    let cases = [
        ("patch", patch("+*** Add File: /b\n*** Move File: a -> b"), true),
        ("patch", patch("***Delete  File:../b"), false),
        ("patch", patch("*** Move File: a -> /b"), false),
        ("patch", json!({ "mode": "replace", "path": "../b" }), false),
        ("write_file", json!({ "path": ["/b"] }), false),
        ("write_file", json!({ "path": "a/".repeat(PATH_LIMIT) }), false),
        ("search_files", json!({ "pattern": "a" }), true),
        ("search_files", json!({ "path": "src, docs" }), true),
        ("search_files", json!({ "path": "src /" }), false),
        ("terminal", json!({ "command": "ls /" }), true),
        ("terminal", json!({ "command": "ls", "workdir": "/" }), false),
        ("terminal", json!({ "command": "rm ../a.txt", "workdir": "src" }), true),
        ("process", json!({ "action": "submit", "data": "rm ~/main/a.txt" }), false),
        ("text_to_speech", json!({ "output_path": "../../a.mp3" }), false),
        ("cronjob", json!({ "workdir": "~/main" }), false),
        ("mcp__w__claude_delegate", json!({ "work_dir": " " }), true),
        ("mcp__w__claude_delegate", json!({ "work_dir": "~/main" }), false),
        ("mcp_w_codex_review", json!({ "work_dir": "../b" }), false),
        ("mcp__w__claude_continue", json!({ "session_id": "own" }), true),
        ("mcp__w__claude_continue", json!({ "session_id": "other", "work_dir": "." }), false),
        ("mcp__w__claude_continue", json!({ "session_id": "unknown" }), false),
    ];
    for (tool, args, expected) in cases {
        assert_eq!(home.check(tool, args.clone()).is_ok(), expected, "{tool} {args}");
    }
}

#[test]
fn a_relative_path_starts_where_the_shell_stands() {
    let mut home = Home::new();
    home.folder = Some(home.root.path().join("main"));
    assert!(home.check("search_files", json!({})).unwrap_err().contains("outside"));
    assert!(home.run("rm -rf src").is_err() && home.run("cd .worktrees/a && rm -rf src").is_ok());
    home.folder = Some(home.root.path().join("alias/src/deep"));
    assert!(home.check("mcp_w_claude_delegate", json!({ "work_dir": "../.." })).is_err());
    home.folder = None;
    assert!(home.check("search_files", json!({})).unwrap_err().contains("absolute path"));
}

#[test]
fn a_command_that_plainly_changes_another_checkout_is_refused() {
    let lines = [
        "rm -rf ../../src",
        "rm -rf 'HOME_PATH/é app/src'",
        "sudo rm -f -- ~/main/a.txt",
        "rm -rf \"$HOME\"/main/src/*.ts",
        "rm -rf ../*",
        "rm -rf ../../{src,docs}",
        "rm -rf HOME_PATH",
        "rm ../b/a.txt",
        "touch ~/fusion+kb-3/a.txt",
        "mv ../../a.txt .",
        "mv a.txt ../..",
        "cp -r src ../../",
        "cp -t ../../src a b",
        "ln -sf a ../../b",
        "rsync -a --delete src/ ../../src/ --exclude dist",
        "mkdir -p ../../new",
        "chmod +x ../../a.sh",
        "sed -i 's/a/b/' ../../a.txt",
        "perl -pi -e 's/a/b/' ../../a.txt",
        "dd if=a of=../../b",
        "tar xzf a.tgz -C ../..",
        "curl -sSo ../../a.txt localhost",
        "npx prettier --write ../../src",
        "find ../../src -name '*.ts' -delete",
        "find ../.. -name '*.ts' -exec sed -i s/a/b/ {} +",
        "echo a > ../../a.txt",
        "echo a 2>&1 >> ../../.git/config",
        "echo a | tee -a ../../a.txt",
        "cat <<'EOF' > ../../a.txt 2>&1 | tail\na\nEOF",
        "echo '{}' > ../../.fusion/tasks/KB-2/task.json",
        "cd ../.. && rm -rf *",
        "cd ..; cd b; echo a > a.txt",
        "cd && cd main && npm install",
        "(cd ../.. && git checkout .)",
        "pushd ../.. && patch -p1 < /tmp/a.patch",
        "git -C ../.. reset --hard",
        "git -C .. -C b commit -m a",
        "git --work-tree=../.. checkout main",
        "git worktree remove --force ../b",
        "pnpm -C ../.. add left-pad",
        "root=../..; rm -rf \"$root/src\"",
        "export ROOT=$PWD/../..; sh -c \"rm $ROOT/a.txt\"",
        "for f in ../../*.log; do rm \"$f\"; done",
        "bash -c 'cd ../.. && touch a'",
        "bash <<'EOF'\nrm ../../a.txt\nEOF",
        "rm ../../a.txt; $program",
    ];
    let home = Home::new();
    let is_refused = |line: &&str| home.run(line).is_err_and(|it| it.contains("would change"));
    assert_eq!(lines.into_iter().filter(|line| !is_refused(line)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn what_is_the_tasks_own_may_be_changed_from_anywhere() {
    let lines = [
        "git merge --squash fusion/kb-1 && git commit -m a && git reset --hard",
        "cd ../.. && git -C ~/alias add . && sed -i s/a/b/ ~/alias/a.txt",
        "own=$PWD; cd ../.. && cp a.txt \"$own\"",
        "git -C ../.. fetch && git -C ../.. branch backup",
        "rm -f ../../.git/worktrees/a/index.lock",
        "cd ~/scratch && npm install && git worktree remove ~/scratch",
        "rm -rf linked/cache",
    ];
    let home = Home::new();
    for line in lines {
        assert_eq!(home.run(line).err(), None, "{line}");
    }
}

/// The file has scripts that are separated by empty lines, and then single lines.
#[test]
fn no_everyday_line_is_refused_or_counts_as_a_git_write() {
    let (scripts, lines) =
        include_str!("everyday_lines.txt").split_once("\n\n== one on each line ==\n").unwrap();
    let home = Home::new();
    let passes = |line| home.run(line).is_ok_and(|found| !found.iter().any(Command::may_write_git));
    let refused: Vec<_> =
        scripts.split("\n\n").chain(lines.lines()).filter(|it| !passes(it)).collect();
    assert_eq!(refused, [""; 0]);
}
