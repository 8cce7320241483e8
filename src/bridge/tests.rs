use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

async fn post(bridge: &Bridge, secret: &str, message: &Value) -> (u16, Value) {
    let body = message.to_string();
    let head = format!(
        "POST /companion HTTP/1.0\r\nAuthorization: Bearer {secret}\r\nContent-Length: {}",
        body.len()
    );
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, bridge.port)).await.unwrap();
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (
        head.split(' ').nth(1).unwrap().parse().unwrap(),
        serde_json::from_str(body).unwrap_or_default(),
    )
}

async fn open() -> Bridge {
    let options = Options { unasked: &["memory"], ..Options::default() };
    Bridge::open(options).await.unwrap()
}

#[tokio::test]
async fn between_turns_only_the_named_tools_may_run() {
    let bridge = open().await;
    for (tool, refusal) in [("memory", Value::Null), ("terminal", NO_TURN.into())] {
        let check = json!({ "type": "check", "tool_name": tool });
        assert_eq!(post(&bridge, &bridge.shared.token, &check).await, (200, refusal));
    }
}

#[tokio::test]
async fn a_call_of_the_background_review_is_no_part_of_the_running_turn() {
    let bridge = open().await;
    let requests = bridge.serve();
    let check = json!({ "type": "check", "tool_name": "memory", "is_background": true });
    assert_eq!(post(&bridge, &bridge.shared.token, &check).await, (200, Value::Null));
    assert!(requests.is_empty());
}

#[tokio::test]
async fn a_ticket_is_good_for_one_greeting_and_nothing_else() {
    let bridge = open().await;
    let ticket = || bridge.invite(Role::Follow).split_once(':').unwrap().1.to_owned();
    assert_eq!(post(&bridge, &ticket(), &json!({ "type": "loaded" })).await.0, 401);
    let (ticket, hello) = (ticket(), json!({ "type": "hello", "version": 3 }));
    assert_eq!(post(&bridge, &ticket, &hello).await.1["token"], bridge.shared.token);
    assert_eq!(post(&bridge, &ticket, &hello).await.0, 401);
}
