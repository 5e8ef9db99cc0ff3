//! Saves a snapshot of etcd on a control plane, in a folder that only root can open.

use serde::{Deserialize, Serialize};

use crate::action::etcd::{EtcdClient, FIND_ETCDCTL};
use crate::action::kind::is_plain_path;
use crate::action::{
    ActionKind, Behavior, Context, Decision, Description, DiffLine, Executor, Operation, Query,
    Right, Settings, State, StepHistory, StepState, Subject,
};
use crate::error::Result;
use crate::snapshot::{MACHINE_ID, Snapshot};

/// Saves the snapshot. Its arguments are etcd's data folder, the file to write, and the flags of
/// etcdctl.
const SAVE_SCRIPT: &str = r#"set -e; umask 077; data=$1; file=$2; shift 2
if ! find_etcdctl "$data"; then
  echo "no etcd runs as root with $data; save a snapshot yourself, and skip this step" >&2; exit 1
fi
folder=$(dirname "$file"); mkdir -p "$folder"; chmod 700 "$folder"
trap 'rm -f "$file.new" "$file.new.part"' EXIT
"$etcdctl" "$@" snapshot save "$file.new"
mv --backup=numbered "$file.new" "$file"; sync "$folder""#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SaveEtcdSnapshot {
    pub node: String,
    /// The file's name in [`Self::FOLDER`]. An earlier file of that name gets a numbered suffix.
    pub file_name: String,
    pub data_folder: String,
    pub client: EtcdClient,
}

impl SaveEtcdSnapshot {
    const FOLDER: &str = "/var/lib/kuberefit";

    pub(crate) fn path(&self) -> String {
        format!("{}/{}", Self::FOLDER, self.file_name)
    }
}

impl ActionKind for SaveEtcdSnapshot {
    fn subject(&self) -> Subject<'_> {
        Subject::Host(&self.node)
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            is_harmless_if_needless: true,
            may_be_missing_from_stored_plan: true,
            ..Behavior::SLOW_CHANGE
        }
    }

    fn describe(&self) -> Description {
        let flags = self.client.etcdctl_flags().join(" ");
        Description::new(format!("Save a snapshot of etcd to {}", self.path())).with_diff([
            DiffLine::context(format!(
                "with the etcdctl of the etcd that has {}",
                self.data_folder
            )),
            DiffLine::context(flags),
        ])
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn guard(&self, _: &Snapshot) -> Result<State> {
        Ok(State::ToDo)
    }

    fn simulate(&self, _: &str, _: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    fn has_valid_fields(&self) -> bool {
        is_plain_path(&self.path())
            && !self.file_name.contains('/')
            && is_plain_path(&self.data_folder)
    }
}

impl Executor for &SaveEtcdSnapshot {
    // The file's content is not used. Reading anything on the host first waits for any command that
    // a killed run left running there, such as an earlier save.
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::file(&self.node, MACHINE_ID)]
    }

    // An existing file does not count as done. An earlier run of the same plan may have saved it,
    // so it could be out of date.
    fn decide(&mut self, _: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if context.state == StepState::Applied {
            return Ok(Decision::Done);
        }
        let path = self.path();
        let flags = self.client.etcdctl_flags();
        let script = format!("{FIND_ETCDCTL}\n{SAVE_SCRIPT}");
        let mut command = vec![
            "sh",
            "-c",
            &script,
            "save-etcd-snapshot",
            &self.data_folder,
            &path,
        ];
        command.extend(flags.iter().map(String::as_str));
        Ok(Decision::act(vec![Operation::run(&self.node, &command)]))
    }
}
