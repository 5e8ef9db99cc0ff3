//! Checks from a host that the cluster's API answers at an endpoint, and which names the certificate
//! that is really served there is valid for.

use serde::{Deserialize, Serialize};

use crate::action::executor::command_text;
use crate::action::wait::ConditionKind;
use crate::action::{Context, Decision, Description, Executor, Query, Right, Settings, Subject};
use crate::error::Result;
use crate::join::{Endpoint, url_host};
use crate::snapshot::Snapshot;
use crate::text::listed;

/// A name that every API server's certificate has.
pub(crate) const CLUSTER_INTERNAL_NAME: &str = "kubernetes";
const OUTPUT_NAME: &str = "api-answers";
/// curl's exit status for a certificate that is not valid for the name, or is not from the CA.
const CERTIFICATE_REFUSED: &str = "60";
/// What curl returns instead before 7.62, as on RHEL 8, if only the name is wrong.
const NAME_REFUSED: &str = "51";

/// Prints each name with curl's exit status. Its arguments are the CA's file, the endpoint and the
/// names. Any HTTP status counts as an answer, since the request carries no credentials.
const CONNECT_SCRIPT: &str = r#"ca=$1; endpoint=$2; shift 2
for name; do
  curl -qsg --noproxy '*' -m 5 -o /dev/null --cacert "$ca" --connect-to "::$endpoint" "https://$name/livez"
  echo "$endpoint $name $?"
done"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ApiAnswers {
    pub node: String,
    pub endpoint: Endpoint,
    pub ca_file: String,
    /// The names that the certificate must be valid for.
    pub names: Vec<String>,
    /// The names that it must not be valid for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_names: Vec<String>,
}

/// The host name with which to try a SAN. A wildcard is tried with a label of its own.
fn host_for(name: &str) -> String {
    url_host(&name.replace('*', "kuberefit-check"))
}

impl ApiAnswers {
    pub(crate) fn command(&self) -> Vec<String> {
        let endpoint = self.endpoint.to_string();
        let words = [
            "sh",
            "-c",
            CONNECT_SCRIPT,
            "connect-to-api",
            &self.ca_file,
            &endpoint,
        ];
        let mut command = Vec::from(words.map(String::from));
        command.extend(
            self.names
                .iter()
                .chain(&self.refused_names)
                .map(|name| host_for(name)),
        );
        command
    }

    /// What is wrong, according to the output of [`command`](Self::command).
    pub(crate) fn problem(&self, output: &str) -> Option<String> {
        let endpoint = &self.endpoint;
        let status_for = |name: &str| {
            let start = format!("{endpoint} {} ", host_for(name));
            output
                .lines()
                .find_map(|line| line.trim().strip_prefix(&start))
        };
        for name in &self.names {
            return Some(match status_for(name) {
                Some("0") => continue,
                Some("6") => format!("the name {} does not resolve", endpoint.host),
                Some("7" | "28") => format!("nothing accepts a connection at {endpoint}"),
                Some(CERTIFICATE_REFUSED) if name == CLUSTER_INTERNAL_NAME => {
                    format!(
                        "the server at {endpoint} has no valid certificate from this cluster's CA"
                    )
                }
                Some(CERTIFICATE_REFUSED | NAME_REFUSED) => {
                    format!("the certificate at {endpoint} is not valid for {name}")
                }
                Some("127") => "the host has no curl".into(),
                Some(status) => {
                    format!("no API server answers at {endpoint} (curl's status is {status})")
                }
                None => format!("{endpoint} was not tried; collect the snapshot again"),
            });
        }
        let mut refused = self.refused_names.iter();
        let name = refused
            .find(|name| !matches!(status_for(name), Some(CERTIFICATE_REFUSED | NAME_REFUSED)))?;
        Some(format!(
            "the certificate at {endpoint} is still valid for {name}"
        ))
    }
}

impl ConditionKind for ApiAnswers {
    fn subject(&self) -> Subject<'_> {
        Subject::Host(&self.node)
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn describe(&self) -> Description {
        let mut title = format!(
            "Check that the API answers at {}, with a certificate for {}",
            self.endpoint,
            listed(&self.names)
        );
        if !self.refused_names.is_empty() {
            title += &format!(", and not for {}", listed(&self.refused_names));
        }
        Description::new(title)
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }
}

impl Executor for &ApiAnswers {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let command = self.command();
        let words = Vec::from_iter(command.iter().map(String::as_str));
        vec![Query::output(&self.node, OUTPUT_NAME, &words)]
    }

    fn decide(&mut self, observed: &Snapshot, _: &Context<'_>) -> Result<Decision> {
        let output = command_text(observed, &self.node, OUTPUT_NAME)?;
        Ok(self.problem(&output).map_or(Decision::Done, Decision::Wait))
    }
}
