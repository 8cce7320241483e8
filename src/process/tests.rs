use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use proptest::prelude::*;
use tokio_util::sync::CancellationToken;

use super::*;

const PATIENCE: Duration = Duration::from_secs(30);

fn shell(script: &str) -> Launch {
    Launch::new("/bin/sh", Environment::from_iter([("PATH", "/usr/bin:/bin")])).args(["-c", script])
}

fn is_running(pid: &str) -> bool {
    let pid = pid.trim().parse().unwrap();
    let mut system = sysinfo::System::new();
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).is_some_and(|process| process.status() != sysinfo::ProcessStatus::Zombie)
}

/// Starts a script that prints the id of a descendant.
async fn with_descendant(script: &str) -> (Child, String) {
    let Running { child, stdout, .. } = shell(script).spawn().unwrap();
    let pid = Lines::new(stdout, 100).next().await.unwrap().unwrap();
    assert!(is_running(&pid));
    (child, pid)
}

#[tokio::test]
async fn stopping_ends_descendants_however_they_hide() {
    let own_session = "perl -MPOSIX -e 'setsid; $| = 1; print qq($$\\n); sleep 60'";
    let scripts = [
        "sleep 60 & echo $!; wait".to_owned(),
        "trap '' TERM; sleep 60 & echo $!; wait".to_owned(),
        format!("({own_session} &); sleep 60"),
        format!("env -i PATH=$PATH {own_session} & wait"),
        "(env -i sleep 60 & echo $!); sleep 60".to_owned(),
    ];
    for script in scripts {
        let (mut child, pid) = with_descendant(&script).await;
        child.stop().await;
        assert!(!is_running(&pid), "{script}");
    }
}

#[tokio::test]
async fn dropping_the_owner_ends_what_its_program_left_behind() {
    let (mut child, pid) = with_descendant("sleep 60 & echo $!").await;
    assert_eq!(child.wait().await, Exit::Code(0));
    drop(child);
    let gone = async {
        while is_running(&pid) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    assert_eq!(Deadline::after(PATIENCE).run(gone).await, Ok(()));
}

#[tokio::test]
async fn an_orphan_without_the_mark_is_found_by_its_session() {
    // The first line is printed once the environment is gone.
    let orphan = "env -i /bin/sh -c 'echo $$; exec /bin/sleep 60' &";
    let (mut child, pid) = with_descendant(orphan).await;
    assert_eq!(child.wait().await, Exit::Code(0));
    child.stop().await;
    assert!(!is_running(&pid));
}

#[tokio::test]
async fn stopping_one_tree_spares_another() {
    let (mut first, _) = with_descendant("sleep 60 & echo $!; wait").await;
    let (mut second, pid) = with_descendant("sleep 60 & echo $!; wait").await;
    first.stop().await;
    assert!(is_running(&pid));
    second.stop().await;
}

#[tokio::test]
async fn output_keeps_the_end_of_a_flood() {
    let running = shell("yes | head -c 1000000; cat; exit 3").piped_stdin().spawn().unwrap();
    let output = running.output("end", 7, &Deadline::after(PATIENCE)).await;
    assert_eq!(
        (output.end, output.stdout.as_str(), output.stdout_is_cut),
        (Ok(Exit::Code(3)), "y\ny\nend", true)
    );
}

#[tokio::test]
async fn output_does_not_wait_for_a_descendant_that_holds_the_pipe() {
    let running = shell("sleep 600 & echo done").spawn().unwrap();
    let mut output = running.output("", 100, &Deadline::after(PATIENCE)).await;
    assert_eq!((output.end, output.stdout.as_str()), (Ok(Exit::Code(0)), "done\n"));
    output.child.stop().await;
}

#[tokio::test]
async fn a_deadline_says_which_way_it_ended() {
    let limit = Duration::from_millis(1);
    assert_eq!(Deadline::after(limit).reached().await, Interruption::TimedOut(limit));
    let cancel = CancellationToken::new();
    cancel.cancel();
    assert_eq!(
        Deadline::new(Duration::MAX, cancel).run(async {}).await,
        Err(Interruption::Cancelled)
    );
}

#[tokio::test]
async fn a_failure_to_start_names_its_real_cause() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("script");
    let failure = |launch: Launch| launch.spawn().err().unwrap();
    let launch = || Launch::new(&script, Environment::default());

    assert!(matches!(failure(launch()), SpawnError::NotFound { .. }));
    assert!(matches!(failure(shell("").cwd(&script)), SpawnError::NoFolder { .. }));
    assert!(matches!(failure(shell(&" ".repeat(4 << 20))), SpawnError::TooLong { .. }));
    crate::testing::write_from_another_process(&script, "#!/gone/python\n");
    assert!(matches!(failure(launch()), SpawnError::NotExecutable { .. }));
    std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755)).unwrap();
    assert!(failure(launch()).to_string().contains("interpreter \"/gone/python\""));
}

#[tokio::test]
async fn a_line_over_the_limit_is_an_error() {
    let mut lines = Lines::new(&b"abc\n\xff\r\nabcd\n"[..], 3);
    assert_eq!(lines.next().await.unwrap().as_deref(), Some("abc"));
    assert_eq!(lines.next().await.unwrap().as_deref(), Some("\u{fffd}"));
    assert_eq!(lines.next().await.unwrap_err().kind(), std::io::ErrorKind::InvalidData);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn lines_agree_with_the_standard_library(text in "([^\r]|\r?\n){0,40}") {
        let read = futures_util::FutureExt::now_or_never(async {
            let (mut lines, mut read) = (Lines::new(text.as_bytes(), 1000), Vec::new());
            while let Some(line) = lines.next().await.unwrap() {
                read.push(line);
            }
            read
        });
        prop_assert_eq!(read.unwrap(), text.lines().collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn output_is_not_lost_to_a_host_that_is_too_busy_to_read_it() {
    let Running { mut child, stdout, .. } = shell("echo kept").spawn().unwrap();
    child.wait().await;
    let mut tail = Tail::new(stdout, 100);
    let stall = async { std::thread::sleep(Duration::from_millis(400)) };
    assert_eq!(tokio::join!(tail.finish(), stall).0, "kept\n");
}
