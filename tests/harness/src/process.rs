//! Child processes that end with the test.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{LazyLock, mpsc},
    thread,
};

use nix::{
    sys::{
        signal::Signal,
        wait::{Id, WaitPidFlag, waitid},
    },
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::{nats, wait_for};

/// A command with no input and none of the developer's own Tenko settings or proxies.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let spelled = name.to_string_lossy().to_uppercase();
        if (spelled.starts_with("TENKO_") && spelled != "TENKO_NATS_SERVER") || spelled.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null());
    command
}

/// The built `tenko` with `args`. Give it `--data` and `--url` where it takes them.
pub fn tenko(args: &[&str]) -> Command {
    let beside_the_test = || env::current_exe().unwrap().ancestors().nth(2).unwrap().join("tenko");
    let mut command = command(env::var_os("CARGO_BIN_EXE_tenko").map_or_else(beside_the_test, PathBuf::from));
    command.args(args).env("TENKO_NATS_SERVER", nats::default_program());
    command
}

/// Runs a command to its end.
pub async fn run(command: Command) -> Output {
    Process::spawn(command).wait().await
}

pub async fn run_with_input(mut command: Command, input: impl AsRef<[u8]>) -> Output {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).unwrap();
    file.rewind().unwrap();
    command.stdin(file);
    run(command).await
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.success();
        serde_json::from_str(&stdout).unwrap_or_else(|cause| panic!("{cause} in {stdout:?}"))
    }

    /// The message of a command that must have failed with one line.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(self.status.code() == Some(1) && self.stderr.lines().count() == 1, "{self:#?}");
        self.stderr
    }
}

/// A running program. Dropping it kills it, and shows its output if the test is failing.
pub struct Process {
    /// For its standard input, if the command piped that.
    pub child: Child,
    name: String,
    captured: TempDir,
}

impl Process {
    pub fn spawn(command: Command) -> Self {
        Self::start(command, None)
    }

    /// As `spawn`, but standard output goes to `stdout` and is not captured.
    pub fn spawn_into(command: Command, stdout: impl Into<Stdio>) -> Self {
        Self::start(command, Some(stdout.into()))
    }

    fn start(mut command: Command, stdout: Option<Stdio>) -> Self {
        let captured = tempfile::tempdir().unwrap();
        let capture = |name| Stdio::from(File::create(captured.path().join(name)).unwrap());
        command.stdout(stdout.unwrap_or(capture("stdout"))).stderr(capture("stderr"));
        let program = Path::new(command.get_program()).file_name().unwrap_or_default().display();
        let name = format!("{program} {:?}", command.get_args().collect::<Vec<_>>());
        let child = spawn_tied(command).unwrap_or_else(|cause| panic!("cannot start {name}: {cause}"));
        Self { child, name, captured }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, which: Signal) {
        signal(self.id(), which);
    }

    /// Freezes it, with its connections open.
    pub fn pause(&self) {
        self.signal(Signal::SIGSTOP);
        // Until all its threads have stopped, it can still answer. With WNOWAIT, a second pause returns too.
        let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(Pid::from_raw(self.id().cast_signed())), flags).unwrap();
    }

    pub fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// As `kill -9`. Returns once it is gone.
    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Asks it to stop, and waits until it has.
    pub async fn stop(&mut self) -> Output {
        if self.is_running() {
            self.signal(Signal::SIGTERM);
        }
        self.wait().await
    }

    pub async fn wait(&mut self) -> Output {
        let status = wait_for(&format!("the end of {}", self.name), async || self.child.try_wait().unwrap()).await;
        Output { status, stdout: self.stdout(), stderr: self.stderr() }
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// All that it has printed so far.
    pub fn logs(&self) -> String {
        self.stdout() + &self.stderr()
    }

    pub async fn wait_for_log(&self, text: &str) {
        wait_for(&format!("{text:?} from {}", self.name), async || self.logs().contains(text)).await;
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.captured.path().join(name)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if thread::panicking() {
            let logs = self.logs();
            eprintln!("---- {} ----\n{}", self.name, &logs[logs.ceil_char_boundary(logs.len().saturating_sub(8000))..]);
        }
    }
}

/// Starts a child that Linux kills when this process dies, however it dies.
fn spawn_tied(mut command: Command) -> io::Result<Child> {
    // The kernel ties the child to the thread that started it, so one thread that never ends starts them all.
    type Order = (Command, mpsc::Sender<io::Result<Child>>);
    static STARTER: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
        let (orders, received) = mpsc::channel::<Order>();
        thread::spawn(move || received.into_iter().try_for_each(|(mut command, reply)| reply.send(command.spawn())));
        orders
    });
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor locks.
    unsafe {
        use std::os::unix::process::CommandExt;
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
    }
    let (reply, started) = mpsc::channel();
    STARTER.send((command, reply)).unwrap();
    started.recv().unwrap()
}

/// Signals a process that this test started, or a child of one.
pub fn signal(id: u32, which: Signal) {
    nix::sys::signal::kill(Pid::from_raw(id.cast_signed()), which).unwrap();
}

/// False for a process that has ended, even if nobody has collected it yet.
pub fn is_alive(id: u32) -> bool {
    state_and_parent(id).is_some_and(|(state, _)| state != "Z")
}

/// The living children of a process, their children, and so on.
pub fn children_of(parent: u32) -> Vec<u32> {
    let all = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let children = all.filter(|id| state_and_parent(*id).is_some_and(|(state, of)| state != "Z" && of == parent));
    children.flat_map(|id| [vec![id], children_of(id)].concat()).collect()
}

fn state_and_parent(id: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?))
}

/// `field` begins a line of the process's status, as `VmHWM:` does for its peak.
pub fn memory_mib(id: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    size.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}
