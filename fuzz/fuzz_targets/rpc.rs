//! JSON-RPC on a program's output.

#![no_main]

use fusion_hermes::process::rpc::{Connection, Message};
use fuzz::{Input, Result, json_text};
use serde_json::{Value, json};

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let samples = json!([
        { "id": 1, "result": {} },
        { "id": 2, "error": { "code": -1, "message": "no", "data": [] } },
        { "id": "a", "method": "ask", "params": {} },
    ]);
    let mut output = json_text(input, &samples)?.into_bytes();
    output.extend(input.arbitrary::<&[u8]>()?);
    output.extend(b"\n{\"method\":\"last\"}\n");

    let last = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let (mut connection, mut last) = (Connection::new(tokio::io::sink(), &*output), None);
        while let Some(message) = connection.receive().await.unwrap() {
            last = Some(message);
        }
        last
    });
    let expected = Message::Notification { method: "last".into(), params: Value::Null };
    assert_eq!(last, Some(expected), "no line spoils the next");
    Ok(())
}
