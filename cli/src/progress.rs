//! Shows the events of a run: as a progress bar on a terminal, or else as plain lines or JSON.

use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kuberefit::{Event, Plan, StepDetails};

use crate::output;

const REDRAW_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) type Listener = Box<dyn FnMut(&Event) + Send>;

/// Returns the function that shows each event. Dropping it removes the progress bar.
pub(crate) fn listener(plan: &Plan, as_json: bool) -> Listener {
    if as_json {
        return Box::new(|event| _ = output::print(&format!("{}\n", serde_json::json!(event))));
    }
    let is_dumb = std::env::var_os("TERM").is_none_or(|name| name == "dumb");
    if !io::stderr().is_terminal() || is_dumb {
        return Box::new(|event| line_for(event).into_iter().for_each(output::tell));
    }
    let mut bar = Bar::new(plan);
    Box::new(move |event| bar.show(event))
}

fn line_for(event: &Event) -> Option<String> {
    match event {
        Event::Phase { .. } => Some(format!("\n{event}")),
        Event::Checking { .. } => Some(event.to_string()),
        // The step was printed when it started.
        Event::Finished { acted: true, .. } => None,
        Event::Waiting { .. } => Some(format!("      {event}")),
        _ => Some(format!("  {event}")),
    }
}

/// The lines of the steps so far, and below them two lines that are redrawn.
struct Bar {
    bar: ProgressBar,
    /// The plan's steps, and then its rollback's.
    steps: Vec<StepDetails>,
    phase: String,
}

impl Bar {
    fn new(plan: &Plan) -> Self {
        // indicatif leaves the colour out if NO_COLOR is set.
        let style = ProgressStyle::with_template(
            "{bar:30.green} {pos}/{len}  {elapsed_precise}  {prefix}\n{msg}",
        )
        .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(plan.steps().count() as u64)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(REDRAW_INTERVAL);
        Self {
            bar,
            steps: [plan.step_details(), plan.rollback_details()].concat(),
            phase: String::new(),
        }
    }

    fn show(&mut self, event: &Event) {
        match event {
            Event::Waiting { .. } => return self.bar.set_message(event.to_string()),
            Event::Phase { number, .. } => self.phase = format!("phase {number}"),
            Event::Started {
                step, done, total, ..
            } => {
                self.bar.set_length(*total as u64);
                self.bar.set_position(*done as u64);
                self.bar
                    .set_prefix(self.describe_position(step, total - done));
            }
            _ => {}
        }
        self.bar.set_message("");
        if let Some(line) = line_for(event) {
            self.bar.println(line);
        }
    }

    /// The phase, the node and the time left, such as "phase 2, node w1, about 3 min left".
    fn describe_position(&self, step_id: &str, steps_left: usize) -> String {
        let from_here = self.steps.iter().skip_while(|step| step.id != step_id);
        let remaining = Vec::from_iter(from_here.take(steps_left));
        let mut parts = vec![self.phase.clone()];
        let node = remaining.first().and_then(|step| step.node.as_ref());
        parts.extend(node.map(|node| format!("node {}", node.escape_debug())));
        let seconds: u64 = remaining.iter().map(|step| step.estimated_seconds).sum();
        parts.push(format!("{} left", in_minutes(Duration::from_secs(seconds))));
        parts.join(", ")
    }
}

/// A rough duration, such as "about 3 min".
pub(crate) fn in_minutes(duration: Duration) -> String {
    match duration.as_secs() {
        0..60 => "under a minute".to_owned(),
        seconds => format!("about {} min", seconds.div_ceil(60)),
    }
}
