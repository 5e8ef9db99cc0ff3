//! The pod range move, killed before and after each of its steps. `make test-full` runs these.

use kuberefit::__runner::Reversible;

use crate::job::{Point, serve_as_victim};
use crate::microk8s::Move;

const POINTS: [Point; 2] = [Point::Before, Point::After];

/// How many labs share the rollbacks, which would take hours in one lab.
const LAB_COUNT: usize = 3;

/// Each resume is killed at the next point, so one pass in each direction covers every point.
#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_run_and_its_rollback_resume_from_every_point() {
    serve_as_victim();
    let moved = Move::new();
    for step in moved.plan.steps() {
        for point in POINTS {
            moved.job.kill(false, point, &step.id);
        }
    }
    moved.job.apply("").ok();
    moved.assert_applied();

    let step_ids = moved.plan.steps().map(|step| step.id.as_str());
    for step in moved.plan.rollback(step_ids).unwrap() {
        for point in POINTS {
            moved.job.kill(true, point, &step.id);
        }
    }
    moved.roll_back();
}

/// Kills a new run at both points of every third step, and rolls each run back.
fn roll_back_from_every_third_step(first_index: usize) {
    serve_as_victim();
    let plan = Move::new().plan;
    for step in plan.steps().skip(first_index).step_by(LAB_COUNT) {
        for point in POINTS {
            let moved = Move::new();
            moved.job.kill(false, point, &step.id);
            moved.roll_back();
            println!("rolled back from {point:?} {}", step.id);
        }
    }
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_rollback_restores_the_start_from_every_point_part_1() {
    roll_back_from_every_third_step(0);
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_rollback_restores_the_start_from_every_point_part_2() {
    roll_back_from_every_third_step(1);
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_rollback_restores_the_start_from_every_point_part_3() {
    roll_back_from_every_third_step(2);
}
