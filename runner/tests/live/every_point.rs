//! The pod range move, killed before and after each of its steps. `make test-full` runs these.

use kuberefit::__runner::Reversible;

use crate::job::{Point, serve_as_victim};
use crate::microk8s::Move;

const POINTS: [Point; 2] = [Point::Before, Point::After];

/// Each resume is killed at the next point, so one pass in each direction covers every point.
#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_run_and_its_rollback_resume_from_every_point() {
    serve_as_victim();
    let moved = Move::new();
    for step in moved.plan.steps() {
        POINTS
            .into_iter()
            .for_each(|point| moved.job.kill(false, point, &step.id));
    }
    moved.job.apply("").ok();
    moved.assert_applied();
    for step in moved
        .plan
        .rollback(moved.plan.steps().map(|step| step.id.as_str()))
        .unwrap()
    {
        POINTS
            .into_iter()
            .for_each(|point| moved.job.kill(true, point, &step.id));
    }
    moved.roll_back();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_rollback_restores_the_start_from_every_point() {
    serve_as_victim();
    for step in Move::new().plan.steps() {
        for point in POINTS {
            let moved = Move::new();
            moved.job.kill(false, point, &step.id);
            moved.roll_back();
            println!("rolled back from {point:?} {}", step.id);
        }
    }
}
