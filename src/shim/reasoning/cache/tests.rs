use super::*;
use crate::coder::model::Call;

const HOUR: Duration = Duration::from_secs(3600);

fn thought(text: &str) -> Block {
    Block::Signed(Signed::new("m", text.into()))
}

fn text(text: &str) -> Block {
    Block::Text(text.into())
}

fn call() -> Block {
    Block::Call(Call { id: "toolu_1".into(), name: "run".into(), arguments: "{}".into() })
}

/// A conversation whose last question is the same whatever its first was.
fn opening(first: &str) -> Prompt {
    let messages = vec![Message::user(first), Message::assistant("Well?"), Message::user("Sure?")];
    Prompt { messages, ..Prompt::default() }
}

async fn remember(cache: &Cache, first: &str, blocks: &[Block]) {
    let (slot, _) = cache.recall(&mut opening(first)).await;
    cache.remember(slot, &Assistant { blocks: blocks.into() }).await;
    // Entries are ordered by a clock, which may be coarse.
    tokio::time::sleep(Duration::from_millis(2)).await;
}

/// What becomes of an answer that the client returns as these blocks.
async fn recall(cache: &Cache, first: &str, returned: &[Block]) -> Vec<Block> {
    let mut prompt = opening(first);
    prompt.messages.push(Message::Assistant(Assistant { blocks: returned.into() }));
    cache.recall(&mut prompt).await;
    let Some(Message::Assistant(answer)) = prompt.messages.pop() else { unreachable!() };
    answer.blocks
}

#[tokio::test]
async fn an_answer_comes_back_in_its_own_order() {
    let cache = Cache::open(None, HOUR, 9).unwrap();
    let written = [thought("1"), text("One."), thought("2"), call(), text(" Two.\n")];
    remember(&cache, "a", &written).await;
    assert_eq!(recall(&cache, "a", &[text("One. Two."), call()]).await, written);
}

#[tokio::test]
async fn each_conversation_gets_its_own_reasoning_or_none() {
    let cache = Cache::open(None, HOUR, 9).unwrap();
    for (first, secret) in [("a", "7"), ("b", "8"), ("twin", "1"), ("twin", "2"), ("twin", "2")] {
        remember(&cache, first, &[thought(secret), text("Yes.")]).await;
    }
    for (first, expected) in
        [("a", thought("7")), ("b", thought("8")), ("c", text("Yes.")), ("twin", text("Yes."))]
    {
        assert_eq!(recall(&cache, first, &[text("Yes.")]).await[0], expected);
    }
}

#[tokio::test]
async fn the_entry_that_was_used_longest_ago_makes_room() {
    let cache = Cache::open(None, HOUR, 2).unwrap();
    let has = async |first| recall(&cache, first, &[call()]).await.len() == 2;
    remember(&cache, "a", &[thought("1"), call()]).await;
    remember(&cache, "b", &[thought("2"), call()]).await;
    assert!(has("a").await);
    remember(&cache, "c", &[thought("3"), call()]).await;
    assert_eq!([has("a").await, has("b").await, has("c").await], [true, false, true]);
}

#[tokio::test]
async fn an_expired_entry_is_gone() {
    let cache = Cache::open(None, Duration::from_millis(1), 2).unwrap();
    remember(&cache, "a", &[thought("1"), call()]).await;
    assert_eq!((recall(&cache, "a", &[call()]).await, cache.len().await), (vec![call()], 0));
}

#[tokio::test]
async fn a_file_of_version_1_opens_whole_and_each_entry_goes_to_one_conversation() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cache.sqlite");
    let old = Connection::open(&path).unwrap();
    let create = "CREATE TABLE signed_reasoning_v1
        (key BLOB PRIMARY KEY, signed TEXT NOT NULL, used REAL NOT NULL)";
    old.execute(create, []).unwrap();
    for (key, block) in [("toolu_1", "1"), ("3\0Sure?\0Yes.", "2")] {
        let signed = format!(r#"[{{"model":"m","block":"{block}"}}]"#);
        let insert = "INSERT INTO signed_reasoning_v1 VALUES (?1, ?2, unixepoch())";
        old.execute(insert, params![Sha256::digest(key).to_vec(), signed]).unwrap();
    }

    let cache = Cache::open(Some(&path), HOUR, 9).unwrap();
    for _ in 0..2 {
        assert_eq!(cache.len().await, 2);
        assert_eq!(recall(&cache, "a", &[call()]).await, [thought("1"), call()]);
        assert_eq!(recall(&cache, "b", &[text("Yes.")]).await, [thought("2"), text("Yes.")]);
        assert_eq!(recall(&cache, "c", &[text("Yes.")]).await, [text("Yes.")]);
    }
}

#[tokio::test]
async fn a_locked_file_is_waited_for_once_and_then_left_alone_for_a_while() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cache");
    let cache = Cache::open(Some(&path), HOUR, 8).unwrap();
    remember(&cache, "A", &[thought("a"), text("Yes.")]).await;

    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN EXCLUSIVE").unwrap();
    assert_eq!(recall(&cache, "A", &[text("Yes.")]).await, [text("Yes.")]);
    drop(other);
    assert_eq!(cache.len().await, 0);

    cache.database.lock().found_locked = Instant::now().checked_sub(PAUSE);
    assert_eq!(recall(&cache, "A", &[text("Yes.")]).await, [thought("a"), text("Yes.")]);
}
