use futures_util::FutureExt;
use serde_json::json;

use super::*;

fn reply(text: &str) -> Reply {
    Reply { text: text.into(), limit_reached: false }
}

fn failed(cause: Cause) -> Result<Reply, Error> {
    Err(Error::failed(cause, None, "its words"))
}

fn shown(outcome: Result<Reply, Error>) -> String {
    outcome.map_or_else(|error| format!("{}: {error}", error.code()), |reply| reply.text)
}

#[test]
fn the_companions_ending_outranks_what_a_transport_made_of_it() {
    let cases = [
        (Ok(reply("Done.")), Some(Ok("Done. Checked.")), false, "Done. Checked."),
        (failed(Cause::Provider), Some(Ok("HTTP 429: a topic")), false, "HTTP 429: a topic"),
        (failed(Cause::NoReply), Some(Err("HTTP 401: No")), true, "PROVIDER_ERROR: HTTP 401: No"),
        (failed(Cause::NoReply), None, true, ""),
        (failed(Cause::NoReply), None, false, "NO_REPLY: its words"),
        (failed(Cause::Provider), None, true, "PROVIDER_ERROR: its words"),
        (Err(Error::Aborted), Some(Ok("Late.")), true, "ABORTED: invocation aborted"),
    ];
    for (outcome, ending, has_handed_in, expected) in cases {
        let ending = ending.map(|ending| ending.map(Into::into).map_err(Into::into));
        assert_eq!(shown(with_ending(outcome, ending, has_handed_in)), expected);
    }
}

#[test]
fn a_turn_that_shows_itself_before_its_proof_is_stopped_and_passes_nothing_on() {
    let call = ToolCall { name: "terminal".into(), args: json!({}) };
    for event in [Event::Text("Hi".into()), Event::ToolStart(call)] {
        let (host, options) = (|event| panic!("{event:?}"), Options::default());
        let record = TurnRecord::new(&host, &options, true);
        assert!(record.refused().now_or_never().is_none());
        record.add_transport_event(event);
        let cause = record.refused().now_or_never().unwrap().cause();
        assert_eq!((cause, record.has_acted()), (Some(Cause::NoCompanion), true));
    }
}

#[test]
fn a_reply_counts_only_with_the_proof_of_its_own_turn() {
    let options = Options::default();
    for is_proved in [true, false] {
        let record = TurnRecord::new(&|_| {}, &options, true);
        if is_proved {
            record.prove(&serde_json::from_value(json!({ "has_tools": true })).unwrap());
        }
        assert_eq!(record.conclude(Ok(reply("Hi")), None).is_ok(), is_proved);
    }
}

#[test]
fn a_model_is_named_as_fusion_prices_it() {
    let names = ["anthropic/claude-sonnet-4.5", "openai/gpt-5.1", "local"].map(priced_name);
    assert_eq!(names, ["claude-sonnet-4-5", "gpt-5.1", "local"]);
}
