use std::{
    fs,
    process::{Child, Command},
};

use tempfile::NamedTempFile;

use super::{Server, eventually};

/// A channel file with one pipeline, `<name>/main`.
pub struct Channel {
    pub name: String,
    pub source: Server,
    pub target: Server,
    /// The pipeline's keys beyond `source` and `target`, one to a line.
    pub settings: String,
}

impl Channel {
    pub fn new(name: &str, source: &Server, target: &Server, settings: &str) -> Self {
        Self {
            name: name.into(),
            source: source.clone(),
            target: target.clone(),
            settings: settings.into(),
        }
    }

    pub fn yaml(&self) -> String {
        let Self { name, source, target, settings } = self;
        let settings = settings.replace('\n', "\n        ");
        format!(
            "data_sources:\n  east: {{ url: '{}' }}\n  west: {{ url: '{}' }}\nchannels:\n  {name}:\n    pipelines:\n      \
             main:\n        source: east\n        target: west\n        {settings}\n",
            source.url, target.url
        )
    }

    pub fn start(&self, arguments: &[&str], environment: &[(&str, &str)]) -> Process {
        Process::start(&self.yaml(), arguments, environment)
    }

    pub fn run(&self) -> Process {
        self.start(&["run"], &[])
    }

    /// Returns the log.
    pub fn catch_up(&self) -> String {
        self.start(&["run", "--until-caught-up"], &[]).expect_exit(0)
    }

    /// Waits until the running process has stored a position past all that the source has now.
    pub fn await_position(&self, process: &mut Process) {
        let end = self.source.binlog_end();
        let (file, offset) = end.rsplit_once('.').unwrap().1.split_once(':').unwrap();
        let query = format!(
            "SELECT 1 FROM lontra.pipelines WHERE pipeline = '{}/main' AND \
             (position->'$.at.file' + 0, position->'$.at.offset' + 0) >= ({file}, {offset})",
            self.name
        );
        let mut target = self.target.connect();
        process.await_that(|| match target.try_run(&query) {
            Ok(rows) if !rows.is_empty() => Ok(()),
            _ => Err(format!("the target has not reached {end}")),
        });
    }
}

/// A running `lontra`, killed when dropped.
pub struct Process {
    child: Child,
    log: NamedTempFile,
    _file: NamedTempFile,
}

impl Process {
    pub fn start(yaml: &str, arguments: &[&str], environment: &[(&str, &str)]) -> Self {
        let (file, log) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        fs::write(&file, yaml).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_lontra"));
        command.args(arguments).arg(file.path()).envs(environment.iter().copied());
        let output = || log.as_file().try_clone().unwrap();
        Self { child: command.stdout(output()).stderr(output()).spawn().unwrap(), log, _file: file }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("kill")
                .args(["-s", name, &self.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Polls a condition, and fails early if the process ends.
    pub fn await_that<T>(&mut self, mut attempt: impl FnMut() -> Result<T, String>) -> T {
        eventually(|| {
            let status = self.child.try_wait().unwrap();
            assert!(status.is_none(), "lontra ended with {status:?}:\n{}", self.log());
            attempt().map_err(|why| format!("{why}\n{}", self.log()))
        })
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Returns the log.
    pub fn expect_exit(mut self, code: i32) -> String {
        eventually(|| {
            if self.has_ended() {
                Ok(())
            } else {
                Err(format!("lontra is still running:\n{}", self.log()))
            }
        });
        let log = self.log();
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{log}");
        log
    }

    /// Returns the log.
    pub fn stop(self) -> String {
        self.signal("TERM");
        self.expect_exit(0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
