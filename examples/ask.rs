// Asks Hermes one question, and shows its work:  cargo run --example ask -- "What is in this folder?"

use fusion_hermes::{
    Budget, CancellationToken, Environment, Error, Event, Options, Policy, Prompt, Session,
    Settings,
};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let env: Environment = std::env::vars().collect();
    let settings = Settings::resolve(&serde_json::json!({ "maxTurns": 20 }), &env);
    let options = Options {
        env,
        policy: Policy::read_only(true),
        budget: Budget { tokens: Some(500_000.0), usd: None },
        ..Options::default()
    };
    let session = Session::open(settings, options).await?;

    let prompt = Prompt::of_text(std::env::args().nth(1).unwrap_or_default());
    let show = |event| {
        if let Event::ToolStart(call) = event {
            eprintln!("[{}]", call.name);
        }
    };
    let answer = session.prompt(prompt, &show, CancellationToken::new()).await;
    session.close().await;
    println!("{}", answer?.text);
    Ok(())
}
