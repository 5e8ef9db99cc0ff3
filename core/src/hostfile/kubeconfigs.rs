//! Reads the listing of a kubeadm host's kubeconfigs.
//!
//! These files hold private keys, so they are never copied from their host. A script there prints
//! only each file's server and client certificate, as lines of the form `PATH FIELD VALUE`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::certificate::{self, Details};
use crate::error::{Error, Result};
use crate::text;

pub(crate) const KUBELET_KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
/// The link to the kubelet's newest client certificate and its key.
pub(crate) const KUBELET_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

pub(crate) const LIST_KUBECONFIGS: [&str; 4] = ["sh", "-c", LIST_SCRIPT, "list-kubeconfigs"];
const LIST_SCRIPT: &str = r#"for name in admin super-admin controller-manager scheduler kubelet; do
  file=/etc/kubernetes/$name.conf
  [ ! -f "$file" ] || sed -nE "s#^ *(server|client-certificate-data): *#$file \1 #p" "$file" || exit
done
file=/var/lib/kubelet/pki/kubelet-client-current.pem
[ -f "$file" ] || exit 0
echo "$file client-certificate-data $(sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$file" | base64 -w 0)""#;

const SERVER: &str = "server";
const CERTIFICATE: &str = "client-certificate-data";

#[derive(Clone, Default)]
pub(crate) struct Kubeconfigs(Vec<Entry>);

#[derive(Clone)]
struct Entry {
    path: String,
    field: String,
    value: String,
}

impl Kubeconfigs {
    pub(crate) fn parse(output: &[u8]) -> Result<Self> {
        let mut entries = Vec::new();
        for line in text::lines(&text::decode(output)?) {
            match Vec::from_iter(line.text.split_whitespace())[..] {
                [] => {}
                // Any further words are a comment.
                [path, field @ (SERVER | CERTIFICATE), value, ..] => entries.push(Entry {
                    path: path.into(),
                    field: field.into(),
                    value: value.trim_matches(['"', '\'']).into(),
                }),
                _ => return Err(unreadable().on_line(line.number)),
            }
        }
        Ok(Self(entries))
    }

    /// Each file's path, with the URL of its server.
    pub(crate) fn servers(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.0.iter().filter(|entry| entry.field == SERVER);
        entries.map(|entry| (entry.path.as_str(), entry.value.as_str()))
    }

    pub(crate) fn server(&self, path: &str) -> Option<&str> {
        let mut servers = self.servers();
        servers
            .find(|(listed, _)| *listed == path)
            .map(|(_, url)| url)
    }

    /// The client certificate that a file has, or that `kubelet.conf` refers to.
    pub(crate) fn certificate(&self, path: &str) -> Result<Option<Details>> {
        let mut entries = self.0.iter();
        match entries.find(|entry| entry.path == path && entry.field == CERTIFICATE) {
            Some(entry) => {
                let pem = BASE64.decode(&entry.value).map_err(|_| unreadable())?;
                certificate::details(&pem).map(Some)
            }
            None if path == KUBELET_KUBECONFIG => self.certificate(KUBELET_CERTIFICATE),
            None => Ok(None),
        }
    }

    /// The listing as it is once a file has the server `after` in place of `before`.
    pub(crate) fn with_server(&self, path: &str, before: &str, after: &str) -> String {
        let mut listing = String::new();
        for entry in &self.0 {
            let is_edited = entry.path == path && entry.value == before;
            let value = if is_edited { after } else { &entry.value };
            listing += &format!("{} {} {value}\n", entry.path, entry.field);
        }
        listing
    }
}

fn unreadable() -> Error {
    let message = "this is not a listing of kubeconfigs; collect it again";
    Error::new("snapshot-invalid", message)
}
