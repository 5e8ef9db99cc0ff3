//! One run of the soak, and what an operator does when it stops.

use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::time::Duration;

use kuberefit::Plan;

use crate::job::{Job, example};

/// Shorter than the steps' own timeouts, so that a run which is stuck does not hold up the soak.
const TIMEOUT: &str = "--timeout 180";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Applied,
    RolledBack,
    /// The rollback was refused before it changed anything, so the run was resumed.
    AppliedAfterRefusedRollback,
    /// The run stopped with an error, and was rolled back.
    RolledBackAfterError,
    /// The run stopped with an error and its rollback was refused, so a new plan finished the job.
    AppliedByNewPlan,
}

impl Ending {
    pub(super) fn is_applied(self) -> bool {
        !matches!(self, Self::RolledBack | Self::RolledBackAfterError)
    }
}

pub(super) struct Run {
    job: Job,
    plan: Plan,
    process: Option<Child>,
}

/// Plans until the passing risks are gone, such as that of a pod which is not ready yet.
fn plan_without_open_risks(job: &Job) -> Plan {
    let mut plan = job.plan().1;
    let is_ready = |plan: &Plan| !plan.is_blocked() && plan.open_risks().count() == 0;
    for _ in 0..12 {
        if is_ready(&plan) {
            break;
        }
        std::thread::sleep(Duration::from_secs(5));
        plan = job.plan().1;
    }
    assert!(is_ready(&plan), "{plan}");
    plan
}

impl Run {
    pub(super) fn plan(intent: &str) -> Self {
        let job = Job::on_all_hosts(intent);
        let plan = plan_without_open_risks(&job);
        Self {
            job,
            plan,
            process: None,
        }
    }

    pub(super) fn step_count(&self) -> usize {
        self.plan.steps().count()
    }

    fn journal(&self) -> String {
        fs::read_to_string(self.job.path("journal")).unwrap_or_default()
    }

    /// The process that applies the plan. It is started if there is none.
    fn process(&mut self) -> &mut Child {
        self.process.get_or_insert_with(|| {
            let arguments = format!("targets.yaml plan.json journal {TIMEOUT}");
            let log = File::create(self.job.path("log")).unwrap();
            let mut command = self.job.command(example("apply"), &arguments);
            command.stdout(Stdio::null()).stderr(log).spawn().unwrap()
        })
    }

    /// Lets the run go on until this many steps have finished. Returns false if it ends earlier.
    pub(super) fn continue_until(&mut self, finished_steps: usize) -> bool {
        while self.process().try_wait().unwrap().is_none() {
            if self.journal().matches(r#""event":"finished""#).count() >= finished_steps {
                return true;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        false
    }

    pub(super) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Lets the run go on to its end, and returns whether it has succeeded.
    fn finish(&mut self) -> bool {
        let has_succeeded = self.process().wait().unwrap().success();
        self.process = None;
        if !has_succeeded {
            let log = self.job.read("log");
            println!("  the run has stopped: {}", log.lines().last().unwrap());
        }
        has_succeeded
    }

    /// Returns false if the rollback is refused. A rollback that has begun must succeed.
    fn roll_back(&mut self) -> bool {
        let rollback = self.job.apply(&format!("--rollback {TIMEOUT}"));
        if rollback.code == Some(0) {
            return true;
        }
        let error = rollback.errors.lines().last().unwrap();
        println!("  the rollback has stopped: {error}");
        let has_begun = self.journal().contains(r#""event":"rollingBack""#);
        assert!(!has_begun, "{}", rollback.errors);
        false
    }

    fn finish_by_new_plan(&mut self) -> Ending {
        fs::remove_file(self.job.path("journal")).unwrap();
        self.plan = plan_without_open_risks(&self.job);
        assert!(self.finish(), "{}", self.job.read("log"));
        Ending::AppliedByNewPlan
    }

    pub(super) fn finish_or_roll_back(&mut self) -> Ending {
        if self.finish() {
            Ending::Applied
        } else if self.roll_back() {
            Ending::RolledBackAfterError
        } else if self.finish() {
            Ending::AppliedAfterRefusedRollback
        } else {
            self.finish_by_new_plan()
        }
    }

    pub(super) fn roll_back_or_finish(&mut self) -> Ending {
        self.kill();
        if self.roll_back() {
            Ending::RolledBack
        } else if self.finish() {
            Ending::AppliedAfterRefusedRollback
        } else {
            self.finish_by_new_plan()
        }
    }

    pub(super) fn assert_nothing_is_left_to_do(&self) {
        let (_, plan) = self.job.plan();
        assert!(plan.is_empty() && !plan.is_blocked(), "{plan}");
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.kill();
    }
}
