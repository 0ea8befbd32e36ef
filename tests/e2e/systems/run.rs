use std::{
    fs::File,
    io::Write,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
};

use nix::pty::{Winsize, openpty};
use serde_json::json;
use tempfile::TempDir;
use tenko_harness::{Hub, Process, Signal, command, free_port, run, run_with_input, tenko, wait_for};

use super::{script, timeline, wait_for_activities, wait_for_state};

/// A shell with no hub, in which `$RUN` is `tenko run --`. With `session`, its input becomes its terminal.
fn shell(home: &TempDir, session: bool, line: &str) -> Command {
    let mut shell = command(if session { "setsid" } else { "env" });
    shell.args(session.then_some("--ctty")).args(["bash", "-c", &line.replace("$RUN", "\"$0\" run --")]);
    shell.arg(tenko(&[]).get_program()).current_dir(home).env("XDG_DATA_HOME", home.path());
    shell.env("TENKO_URL", format!("127.0.0.1:{}", free_port()));
    shell
}

async fn prints(line: &str) -> String {
    run(shell(&tempfile::tempdir().unwrap(), false, line)).await.success()
}

fn with_input(mut command: Command) -> Process {
    command.stdin(Stdio::piped());
    Process::spawn(command)
}

fn type_in(process: &mut Process, line: &str) {
    writeln!(process.child.stdin.as_mut().unwrap(), "{line}").unwrap();
}

#[tokio::test]
async fn with_no_hub_input_output_and_exit_status_pass_untouched() {
    let home = tempfile::tempdir().unwrap();
    let output = run_with_input(shell(&home, false, "$RUN sh -c 'cat; echo oops >&2; exit 3'"), "a\r\nb").await;
    assert_eq!((output.status.code(), &*output.stdout, &*output.stderr), (Some(3), "a\r\nb", "oops\n"));
    let bytes = "head -c 3000000 /dev/urandom >in; $RUN cat in | cmp - in && $RUN cat in >>out && cmp in out";
    assert_eq!(prints(bytes).await, "");
    let interleaved = "$RUN sh -c 'for i in $(seq 500); do echo $i; echo $i >&2; done' 2>&1 | sort -nc";
    assert_eq!(prints(interleaved).await, "");
}

#[tokio::test]
async fn it_fails_as_the_command_would_have() {
    assert_eq!(prints("$RUN no-such-program; echo $?; $RUN /; echo $?").await, "127\n126\n");
    assert_eq!(prints("$RUN yes | head -1; echo ${PIPESTATUS[0]}").await, "y\n141\n");
    assert_eq!(prints("$RUN echo lost 2>&1 >/dev/full | grep -c 'No space'; echo ${PIPESTATUS[0]}").await, "1\n1\n");
}

#[tokio::test]
async fn a_process_left_behind_neither_holds_it_up_nor_loses_its_output() {
    let line = "mkfifo go; { $RUN sh -c '(read x <go; echo late) &'; echo returned; echo >go; } | cat";
    assert_eq!(prints(line).await, "returned\nlate\n");
}

#[tokio::test]
async fn signals_are_passed_on_and_ignored_ones_stay_ignored() {
    let home = tempfile::tempdir().unwrap();
    let line = "exec $RUN sh -c 'trap \"echo heard\" USR1; echo ready; while :; do read x; done'";
    let mut process = with_input(shell(&home, false, line));
    process.wait_for_log("ready").await;
    process.signal(Signal::SIGUSR1);
    process.wait_for_log("heard").await;
    assert_eq!(process.stop().await.status.signal(), Some(Signal::SIGTERM as i32));
    assert_eq!(prints("trap '' HUP; $RUN sh -c 'kill -HUP $$; echo alive'").await, "alive\n");
}

#[tokio::test]
async fn a_terminal_stays_a_terminal_and_ctrl_c_arrives_once() {
    let (home, size) = (tempfile::tempdir().unwrap(), Winsize { ws_row: 31, ws_col: 97, ws_xpixel: 0, ws_ypixel: 0 });
    let terminal = openpty(&size, None).unwrap();
    let line = "exec 2>&1; $RUN sh -c 'test -t 2 && stty size <&1' </dev/null; \
        exec $RUN bash -c 'trap \"echo caught\" INT; test -t 1 && echo on $(tty); until read x; do :; done; echo got $x'";
    let mut session = shell(&home, true, line);
    session.stdin(terminal.slave.try_clone().unwrap());
    let mut process = Process::spawn_into(session, terminal.slave);
    let (mut keys, mut reader) = (File::from(terminal.master), command("cat"));
    reader.stdin(keys.try_clone().unwrap());
    let screen = Process::spawn(reader);

    screen.wait_for_log("on /dev/pts/").await;
    assert!(screen.stdout().starts_with("31 97\r\n"), "{}", screen.stdout());
    keys.write_all(b"\x03").unwrap();
    screen.wait_for_log("^C").await;
    keys.write_all(b"hello\n").unwrap();
    screen.wait_for_log("got hello\r\n").await;
    assert!(process.wait().await.status.success());
    assert_eq!(screen.stdout().matches("caught").count(), 1, "{}", screen.stdout());
}

#[tokio::test]
async fn output_is_progress_and_leaves_no_history_and_the_exit_status_is_the_end() {
    let hub = Hub::start().await;
    let mut process = with_input(script(&hub, &["--agent", "job", "--stall-after", "2"], "cat; exit 3"));
    hub.wait_for_health("run/job", "stalled").await;
    type_in(&mut process, "more");
    hub.wait_for_health("run/job", "ok").await;
    drop(process.child.stdin.take());
    assert_eq!(process.wait().await.status.code(), Some(3));
    assert_eq!(hub.wait_for_health("run/job", "failed").await["error"], "exit status 3");
    assert!(timeline(&hub, "run/job").await.iter().all(|entry| entry["kind"] != "activity"));

    let mut outer = script(&hub, &["--agent", "job"], "\"$0\" run --agent inner -- true");
    outer.arg(tenko(&[]).get_program());
    run(outer).await.success();
    wait_for_state(&hub, "run/job", "done").await;
    assert_eq!(wait_for_state(&hub, "run/inner", "done").await["parent"], "run/job");
}

#[tokio::test]
async fn it_beats_while_it_lives_and_is_hung_once_it_is_killed() {
    let hub = Hub::start().await;
    let mut process = with_input(script(&hub, &["--agent", "job", "--every", "0.5"], "read x"));
    let first = wait_for_state(&hub, "run/job", "working").await;
    let later = hub.wait_for("/v1/agents/run/job", |agent| agent["last_seen"] != first["last_seen"]).await;
    assert_eq!(later["last_progress"], first["last_progress"]);
    process.kill();
    hub.wait_for_health("run/job", "hung").await;
}

#[tokio::test]
async fn how_it_ended_while_the_hub_was_away_arrives_later() {
    let mut hub = Hub::start().await;
    hub.stop().await;
    assert_eq!(run(script(&hub, &["--agent", "job"], "echo ran; exit 4")).await.stdout, "ran\n");
    hub.restart().await;
    run(script(&hub, &["--agent", "next"], "true")).await.success();
    assert_eq!(wait_for_state(&hub, "run/job", "failed").await["error"], "exit status 4");
}

#[tokio::test]
async fn a_boxmaker_turn_waits_stalls_works_and_ends_with_its_usage() {
    let hub = Hub::start().await;
    let flags = ["--agent", "ada", "--format", "boxmaker", "--stall-after", "2"];
    let mut process = with_input(script(&hub, &flags, "cat >&2; echo the answer"));
    let mut said = String::new();
    let mut say = |line: serde_json::Value| {
        type_in(&mut process, &line.to_string());
        said += &format!("{line}\n");
    };
    let stalled = wait_for("the wait for a slot to stall", async || {
        say(json!({ "Waiting": { "slot_busy": true } }));
        Some(hub.try_get("/v1/agents/run/ada").await.1)
            .filter(|it| it["health"] == "stalled" && it["state"] == "waiting")
    });
    assert_eq!(stalled.await["waiting_on"], "resource");
    say(json!({ "type": "tool_call_started", "name": "grep" }));
    assert_eq!(wait_for_state(&hub, "run/ada", "working").await["step"], "grep");
    say(json!({ "type": "tool_result", "name": "grep", "class": "ok", "truncated": false }));
    say(json!({ "usage": { "prompt_tokens": 120, "completion_tokens": 30 } }));
    drop(process.child.stdin.take());

    let output = process.wait().await;
    assert_eq!((output.status.code(), &*output.stdout, output.stderr), (Some(0), "the answer\n", said));
    let done = wait_for_state(&hub, "run/ada", "done").await;
    assert_eq!((&done["tokens_in"], &done["tokens_out"]), (&json!(120), &json!(30)));
    wait_for_activities(&hub, "run/ada", &["tool call", "tool result"]).await;

    assert_eq!(
        run(script(&hub, &flags, "echo 'bxctl: turn limit' >&2; exit 1")).await.failure(),
        "bxctl: turn limit\n"
    );
    assert_eq!(wait_for_state(&hub, "run/ada", "failed").await["error"], "turn limit");
}
