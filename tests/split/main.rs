//! `doorbell explain` and `doorbell trace`.

#[path = "../support/mod.rs"]
mod support;

mod decoders;
mod facts;
mod recurring;

// These start the shim in further processes, which an emulator does not follow.
#[cfg(target_arch = "x86_64")]
mod explain;
#[cfg(target_arch = "x86_64")]
mod mock;
#[cfg(target_arch = "x86_64")]
mod trace;

/// The output of a command that must succeed.
fn stdout_of(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn json_of(command: &mut std::process::Command) -> serde_json::Value {
    serde_json::from_str(&stdout_of(command)).unwrap()
}
