//! Runs the binary in a scratch folder, and waits for conditions with a deadline.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// Generous, because the tests share a small machine. They never assert on speed.
const DEADLINE: Duration = Duration::from_secs(180);

/// Polls until `ready` gives a value.
pub fn wait_for<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// What a finished command left.
pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Runs a command to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().expect("the binary starts");
        let text = |bytes| String::from_utf8(bytes).expect("UTF-8 output");
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

/// A folder in which the binary runs, and which is its home.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().expect("a parent")).expect("a new folder");
        std::fs::write(path, text).expect("a new file");
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.command_of(Path::new(env!("CARGO_BIN_EXE_fabricscope")), args)
    }

    pub fn command_of(&self, program: &Path, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.0).env_clear().env("HOME", self.0.path()).stdin(Stdio::null());
        command
    }

    /// Runs a command to its end.
    pub fn run(&self, args: &[&str]) -> Finished {
        Finished::of(&mut self.command(args))
    }

    /// Starts a command that runs until it is dropped.
    pub fn start(&self, mut command: Command) -> Running {
        let logs = tempfile::tempdir_in(&self.0).expect("a temporary folder").keep();
        let log = |name| File::create(logs.join(name)).expect("a new file");
        let child = command.stdout(log("stdout")).stderr(log("stderr")).spawn().expect("the binary starts");
        Running { child, logs }
    }

    /// Serves a simulation, and writes its `inventory.csv`, `links.csv` and `truth.json`.
    pub fn simulator(&self, flags: &str) -> Running {
        let words = format!("sim --inventory inventory.csv --links links.csv --truth truth.json {flags}");
        let running = self.start(self.command(&words.split_whitespace().collect::<Vec<_>>()));
        wait_for("the simulator", || (running.stdout() + &running.stderr()).contains("://").then_some(()));
        running
    }

    /// Starts a collector on the files that [`Self::simulator`] wrote. It records in `data`.
    pub fn collector_of_simulation(&self, flags: &[&str]) -> Collector {
        let run = ["run", "--inventory", "inventory.csv", "--links", "links.csv", "--data-dir", "data"];
        self.collector(&[&run, flags].concat())
    }

    /// The device and port of the first fault in a simulation's file of labels.
    pub fn planted(&self, labels: &str) -> [String; 2] {
        let truth: Value = serde_json::from_str(&read(&self.path(labels))).expect("JSON");
        ["device", "port"]
            .map(|key| truth["incidents"][0]["root"][key].as_str().unwrap_or_default().to_owned())
    }

    /// Starts `run` or `demo` on a port that the system chooses.
    pub fn collector(&self, args: &[&str]) -> Collector {
        let mut command = self.command(args);
        command.args(["--listen", "127.0.0.1:0"]).env("FABRICSCOPE_COMMUNITY", "public");
        Collector::new(self.start(command))
    }
}

/// A process that is killed when dropped.
pub struct Running {
    child: Child,
    logs: PathBuf,
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).expect("the log exists")).into_owned()
}

impl Running {
    pub fn stdout(&self) -> String {
        read(&self.logs.join("stdout"))
    }

    pub fn stderr(&self) -> String {
        read(&self.logs.join("stderr"))
    }

    /// Waits for a whole line of the log that holds `text`, and gives the rest of that line.
    pub fn logged(&self, text: &str) -> String {
        wait_for(text, || Some(self.stderr().split_once(text)?.1.split_once('\n')?.0.trim().to_owned()))
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .expect("it is running");
    }

    /// Sends SIGTERM and gives the exit status.
    pub fn stop(&mut self) -> Option<i32> {
        self.signal(rustix::process::Signal::TERM);
        wait_for("the process to exit", || self.child.try_wait().expect("a child")).code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _already_gone = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("--- log of process {} ---\n{}", self.child.id(), self.stderr());
        }
    }
}

/// A running `run` or `demo`.
pub struct Collector {
    pub process: Running,
    pub url: String,
}

impl Collector {
    pub fn new(mut process: Running) -> Self {
        let url = wait_for("the collector to listen", || {
            assert_eq!(process.child.try_wait().expect("a child"), None, "the collector exited");
            let log = process.stderr();
            Some(log.split_once("listening on ")?.1.split_once('\n')?.0.trim().to_owned())
        });
        if process.stderr().contains("catching up") {
            process.logged("caught up");
        }
        Self { process, url }
    }

    pub fn request(&self, method: reqwest::Method, path: &str) -> reqwest::blocking::RequestBuilder {
        fabricscope_sources::crypto();
        let client =
            reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).timeout(DEADLINE).build();
        client.expect("an HTTP client").request(method, format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> String {
        let response =
            self.request(reqwest::Method::GET, path).send().and_then(|reply| reply.error_for_status());
        response.and_then(|reply| reply.text()).expect("a good answer")
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_str(&self.get(path)).expect("a JSON array")
    }

    /// Waits for an incident that `wanted` accepts.
    pub fn incident(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || self.list("/api/v1/incidents").into_iter().find(&wanted))
    }
}
