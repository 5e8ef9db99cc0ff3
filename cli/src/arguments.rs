//! The subcommands and their flags. The doc comments are the text of `--help`.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use kuberefit::cidr::{self, IpNet};
use kuberefit::manifest::PatchType;

use crate::connection::Connection;

const EXAMPLES: &str = "\
Examples:
  kuberefit inspect --ssh ubuntu --free 16
  echo '{kind: ChangeCidr, pods: 10.50.0.0/16}' > intent.yaml
  kuberefit plan intent.yaml --ssh ubuntu --out plan.json
  kuberefit apply plan.json
  kuberefit rollback plan.json

The exit code is 0 on success, 1 after an error or Ctrl-C, 2 for wrong usage, 3 if a plan is blocked,
and 4 if `plan --check` finds something to do.";

/// Plans a Kubernetes change for you to review, and applies it with resume and rollback.
#[derive(Parser)]
#[command(name = "kuberefit", version, after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show the cluster's platform, ranges and certificates, and any run in progress
    #[command(
        after_help = "Example:\n  kuberefit inspect --ssh ubuntu --free 16 --avoid 10.8.0.0/16"
    )]
    Inspect(Inspect),
    /// Save what is needed to plan an intent into a folder
    #[command(after_help = "Example:\n  kuberefit capture intent.yaml snapshot --ssh ubuntu")]
    Capture(Capture),
    /// Show the plan for an intent. It changes nothing in the cluster
    #[command(
        after_help = "Examples:\n  kuberefit plan intent.yaml --ssh ubuntu --out plan.json\n  \
        kuberefit plan intent.yaml --snapshot snapshot --markdown --summary"
    )]
    Plan(MakePlan),
    /// Show a stored plan
    #[command(after_help = "Example:\n  kuberefit show plan.json --markdown > ticket.md")]
    Show(Show),
    /// Apply a stored plan, or resume it
    ///
    /// Ctrl-C stops the run after the current step. A second Ctrl-C stops it at once.
    #[command(
        after_help = "Examples:\n  kuberefit apply plan.json\n  kuberefit apply plan.json \
            --until 2 --yes"
    )]
    Apply(Apply),
    /// Show how far a plan has been applied, and what it waits for
    #[command(after_help = "Example:\n  kuberefit status plan.json")]
    Status(Status),
    /// Undo what a plan has changed
    #[command(
        after_help = "Examples:\n  kuberefit rollback plan.json --check\n  kuberefit rollback plan.json"
    )]
    Rollback(Rollback),
    /// Explain the code of a finding or an error
    #[command(after_help = "Example:\n  kuberefit explain old-range-mentioned")]
    Explain {
        /// A code such as range-overlap
        code: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Patch manifests, and keep their comments and layout
    #[command(
        after_help = "Example:\n  kuberefit patch replicas.yaml deploy/*.yaml --kind Deployment \
            --in-place"
    )]
    Patch(Patch),
    /// Bring a folder of manifests into line with a plan that moves a range
    #[command(
        after_help = "Examples:\n  kuberefit rewrite plan.json gitops --beside --in-place   # \
            before the move\n  kuberefit rewrite plan.json gitops --in-place            # after \
            it"
    )]
    Rewrite(Rewrite),
    /// Print a script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(kuberefit completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub(crate) struct Inspect {
    /// Read this snapshot folder instead of the cluster
    #[arg(long, value_name = "DIR", conflicts_with = "Connection")]
    pub snapshot: Option<PathBuf>,
    /// Print only a free range with this prefix length, such as 16
    #[arg(long, value_name = "PREFIX", value_parser = prefix_length)]
    pub free: Option<u8>,
    /// A network that the free range must not overlap. This flag may be repeated
    #[arg(long, value_name = "RANGE", requires = "free", value_delimiter = ',', value_parser = cidr::parse)]
    pub avoid: Vec<IpNet>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub connection: Connection,
}

fn prefix_length(text: &str) -> Result<u8, &'static str> {
    let length = text.trim().trim_start_matches('/').parse().ok();
    length
        .filter(|&length| length <= 128)
        .ok_or("give a prefix length such as 16")
}

#[derive(Args)]
pub(crate) struct Capture {
    /// An intent file, in YAML or JSON
    pub intent: PathBuf,
    /// The folder to write. It must be new, or hold an earlier capture, which is replaced
    pub dir: PathBuf,
    #[command(flatten)]
    pub connection: Connection,
}

/// How a plan is printed.
#[derive(Args)]
pub(crate) struct PlanForm {
    /// Print Markdown
    #[arg(long)]
    pub markdown: bool,
    /// Leave the steps out. With --markdown, the text fits a comment on a pull request
    #[arg(long)]
    pub summary: bool,
    /// Print the plan in its stored form
    #[arg(long, conflicts_with_all = ["markdown", "summary"])]
    pub json: bool,
}

#[derive(Args)]
pub(crate) struct MakePlan {
    /// An intent file, in YAML or JSON
    pub intent: PathBuf,
    /// Plan from this snapshot folder instead of capturing the cluster
    #[arg(long, value_name = "DIR")]
    pub snapshot: Option<PathBuf>,
    /// Store the plan in this file, for `apply`
    #[arg(long, short, value_name = "PLAN")]
    pub out: Option<PathBuf>,
    /// Exit with code 4 if the plan has any steps
    #[arg(long)]
    pub check: bool,
    #[command(flatten)]
    pub form: PlanForm,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub(crate) struct Show {
    /// A plan that `plan --out` has stored
    pub plan: PathBuf,
    #[command(flatten)]
    pub form: PlanForm,
}

/// A stored plan and its journal.
#[derive(Args)]
pub(crate) struct RunFiles {
    /// A plan that `plan --out` has stored
    pub plan: PathBuf,
    /// The file that records the run. For plan.json, the default is plan.journal
    #[arg(long, value_name = "FILE")]
    pub journal: Option<PathBuf>,
}

/// The flags that `apply` and `rollback` share.
#[derive(Args)]
pub(crate) struct RunFlags {
    /// Do not ask for confirmation
    #[arg(long, short)]
    pub yes: bool,
    /// Skip the step with this id. This flag may be repeated
    #[arg(long, value_name = "STEP", value_delimiter = ',')]
    pub skip: Vec<String>,
    /// Use this timeout for every step, instead of the step's own
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    pub timeout: Option<u64>,
    /// Print each event, and then the status, as a line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub(crate) struct Apply {
    #[command(flatten)]
    pub files: RunFiles,
    /// Only run the checks that come before the first change
    #[arg(long)]
    pub check: bool,
    /// Stop after the phase with this number or title
    #[arg(long, value_name = "PHASE")]
    pub until: Option<String>,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub(crate) struct Status {
    #[command(flatten)]
    pub files: RunFiles,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub(crate) struct Rollback {
    #[command(flatten)]
    pub files: RunFiles,
    /// Only show what the rollback would do
    #[arg(long)]
    pub check: bool,
    /// Accept the rollback's risk with this code. This flag may be repeated
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    pub accept: Vec<String>,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub(crate) struct Patch {
    /// The patch, in YAML or JSON
    pub patch: PathBuf,
    /// The manifests. One in which the patch selects nothing stays as it is
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Change the files, instead of printing the result
    #[arg(long, short)]
    pub in_place: bool,
    /// The type of patch: strategic, merge or json, as in `kubectl patch`, or tolerations
    #[arg(long = "type", value_name = "TYPE", default_value = "strategic")]
    pub patch_type: PatchType,
    /// Patch only objects of this kind
    #[arg(long)]
    pub kind: Option<String>,
    /// Patch only objects with this name
    #[arg(long)]
    pub name: Option<String>,
    /// Patch only objects whose metadata names this namespace
    #[arg(long, short)]
    pub namespace: Option<String>,
    /// Patch only objects whose labels match this selector, as in `kubectl get -l`
    #[arg(long, short = 'l')]
    pub selector: Option<String>,
    /// A file of CustomResourceDefinitions, which say how to merge the lists of their kinds
    #[arg(long, value_name = "FILE")]
    pub crds: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Rewrite {
    /// The plan that was made before the move
    pub plan: PathBuf,
    /// The folder of manifests
    pub folder: PathBuf,
    /// Add each new range beside the old one, instead of replacing it
    #[arg(long)]
    pub beside: bool,
    /// Change the files, instead of only printing the difference
    #[arg(long, short)]
    pub in_place: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
