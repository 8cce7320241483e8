use std::env;

fn main() {
    napi_build::setup();
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        leave_out_symbols();
    }
}

/// On Windows the symbols are in a file of their own already.
fn leave_out_symbols() {
    match env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => println!("cargo::rustc-cdylib-link-arg=-Wl,--strip-all"),
        Ok("macos") => println!("cargo::rustc-cdylib-link-arg=-Wl,-S,-x"),
        _ => {}
    }
}
