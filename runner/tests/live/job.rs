//! One change as an operator makes it: a folder of files, and the examples run in it.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use kuberefit::{Event, Plan, Snapshot};
use kuberefit_runner::{Cluster, Options};
use tempfile::TempDir;

use crate::lab::{Ran, run};

const VICTIM: &str = "KUBEREFIT_TEST_VICTIM";

pub(crate) struct Job(TempDir);

/// Where a run is killed: once a step's start is journalled, or once it has acted and its end is
/// half written.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Point {
    Before,
    After,
}

pub(crate) fn block_on<T>(work: impl Future<Output = T> + Send) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(work)
}

/// `cargo test` builds the examples beside the folder of this test.
pub(crate) fn example(name: &str) -> PathBuf {
    env::current_exe()
        .unwrap()
        .with_file_name("../examples")
        .join(name)
}

impl Job {
    pub(crate) fn new(targets: &str, intent: &str) -> Self {
        let job = Self(TempDir::new().unwrap());
        job.write("targets.yaml", targets);
        job.write("intent.yaml", intent);
        job
    }

    /// A job that reaches every host as the README's targets do.
    pub(crate) fn on_all_hosts(intent: &str) -> Self {
        Self::new(
            r#"nodes: {"*": {ssh: "ubuntu@{address}", sudo: true}}"#,
            intent,
        )
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(self.0.path())
            .args(shlex::split(arguments).unwrap());
        command
    }

    pub(crate) fn example(&self, name: &str, arguments: &str) -> Ran {
        run(&mut self.command(example(name), arguments), "")
    }

    #[track_caller]
    pub(crate) fn capture(&self) -> Snapshot {
        let ran = self.example("capture", "targets.yaml intent.yaml snapshot");
        assert_eq!(ran.code, Some(0));
        assert_eq!(ran.errors.as_str(), "");
        block_on(kuberefit_runner::load(self.path("snapshot"))).unwrap()
    }

    /// Captures, and stores the plan.
    #[track_caller]
    pub(crate) fn plan(&self) -> (Snapshot, Plan) {
        let snapshot = self.capture();
        self.write(
            "plan.json",
            &self.example("plan", "snapshot intent.yaml --json").out,
        );
        (snapshot, Plan::from_json(self.read("plan.json")).unwrap())
    }

    pub(crate) fn apply(&self, flags: &str) -> Ran {
        self.example("apply", &format!("targets.yaml plan.json journal {flags}"))
    }

    /// Applies or rolls back in another process, which gets SIGKILL at this point of this step.
    ///
    /// That process is the calling test again, which must begin with [`serve_as_victim`].
    #[track_caller]
    pub(crate) fn kill(&self, rollback: bool, point: Point, step: &str) {
        let test = std::thread::current().name().unwrap().to_owned();
        let mut victim = self.command(
            env::current_exe().unwrap(),
            &format!("--ignored --exact {test}"),
        );
        let died = victim
            .env(VICTIM, format!("{rollback} {point:?} {step}"))
            .output()
            .unwrap();
        assert_eq!(
            died.status.signal(),
            Some(9),
            "{point:?} {step}: {}",
            String::from_utf8_lossy(&died.stdout)
        );
        let journal = self.read("journal");
        if journal
            .lines()
            .last()
            .unwrap()
            .contains(r#""event":"finished""#)
        {
            self.write("journal", &journal[..journal.len() - 20]);
        }
    }
}

/// In a process that [`Job::kill`] started, runs the plan and kills itself at the requested point.
/// In the test's own process, returns at once.
pub(crate) fn serve_as_victim() {
    let Ok(order) = env::var(VICTIM) else { return };
    let [rollback, point, target] = order
        .split(' ')
        .map(str::to_owned)
        .collect::<Vec<_>>()
        .try_into()
        .unwrap();
    let options = Options::new().on_event(move |event| {
        let is_due = match event {
            Event::Started { step, .. } => *step == target && point == "Before",
            // A step that has nothing to do never starts.
            Event::Finished { step, .. } => *step == target,
            _ => false,
        };
        if is_due {
            _ = Command::new("kill")
                .args(["-KILL", &std::process::id().to_string()])
                .status();
        }
    });
    let plan = Plan::from_json(fs::read("plan.json").unwrap()).unwrap();
    let outcome = block_on(async {
        let cluster = Cluster::load("targets.yaml").await?;
        match rollback.as_str() {
            "true" => cluster.rollback(&plan, "journal", options).await,
            _ => cluster.apply(&plan, "journal", options).await,
        }
    });
    panic!("the run was to be killed, but ended with {outcome:?}");
}
