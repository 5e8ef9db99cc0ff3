//! A journal that is kept in the cluster, so that a pod which is rescheduled can resume its run.
//!
//! A ConfigMap holds at most 1 MiB, and each record rewrites it. So the journal is cut into parts, in
//! the ConfigMaps `NAME-0`, `NAME-1` and so on. The first part that is not full is the last.

use std::io;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use kuberefit::__runner::ApiPath;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::JournalStore;
use crate::BoxFuture;
use crate::api::Api;
use crate::error::{AttemptError, Error};
use crate::retry::with_retries;

const PART_BYTES: usize = 128 << 10;
const KEY: &str = "journal";
/// How long a write waits for an API server that the run has restarted.
const WRITE_TIMEOUT: Duration = Duration::from_mins(10);
const WRITE_RETRY_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct ConfigMaps {
    api: Api,
    namespace: String,
    name: String,
    /// The journal as this process last read or wrote it.
    content: Mutex<Vec<u8>>,
}

/// One part as the API server has it.
struct StoredPart {
    bytes: Vec<u8>,
    resource_version: Value,
}

fn part_of(content: &[u8], index: usize) -> &[u8] {
    content.chunks(PART_BYTES).nth(index).unwrap_or_default()
}

impl ConfigMaps {
    pub(crate) fn new(api: Api, namespace: &str, name: &str) -> Self {
        Self {
            api,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            content: Mutex::default(),
        }
    }

    fn collection(&self) -> ApiPath {
        ApiPath {
            api_version: "v1".into(),
            resource: "configmaps".into(),
            namespace: self.namespace.clone(),
            ..ApiPath::default()
        }
    }

    fn path_of_part(&self, index: usize) -> ApiPath {
        ApiPath {
            name: format!("{}-{index}", self.name),
            ..self.collection()
        }
    }

    async fn get_part(&self, index: usize) -> Result<Option<StoredPart>, AttemptError> {
        let path = self.path_of_part(index);
        let Some(json) = self.api.get(&path).await? else {
            return Ok(None);
        };
        let mut object: Value = serde_json::from_slice(&json).unwrap_or_default();
        let encoded = object["binaryData"][KEY].as_str();
        let Some(bytes) = encoded.and_then(|encoded| BASE64.decode(encoded).ok()) else {
            let message =
                format!("{path} exists, but is not part of a journal; choose another name");
            return Err(Error::new("journal-invalid", message).into());
        };
        let resource_version = object["metadata"]["resourceVersion"].take();
        Ok(Some(StoredPart {
            bytes,
            resource_version,
        }))
    }

    async fn read_all(&self) -> Result<Option<Vec<u8>>, AttemptError> {
        // The lock keeps a status from replacing the content in the middle of a run's write.
        let mut known_content = self.content.lock().await;
        let mut content = Vec::new();
        for index in 0.. {
            let Some(part) = with_retries(|| self.get_part(index)).await? else {
                break;
            };
            content.extend(&part.bytes);
            if part.bytes.len() < PART_BYTES {
                break;
            }
        }
        *known_content = content.clone();
        Ok((!content.is_empty()).then_some(content))
    }

    /// Changes one part from `old` to `new`. An earlier attempt may have done so already.
    async fn write_part(&self, index: usize, old: &[u8], new: &[u8]) -> Result<(), AttemptError> {
        let path = self.path_of_part(index);
        // With `binaryData`, a move does not find the journal's old addresses in its search for mentions.
        let data = json!({KEY: BASE64.encode(new)});
        let Some(stored) = self.get_part(index).await? else {
            let metadata = json!({"name": path.name, "labels": {"kuberefit/journal": "true"}});
            let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data});
            return self.api.create(&self.collection(), &manifest).await;
        };
        if stored.bytes == new {
            return Ok(());
        }
        // A part beyond the journal's end may be left from a record that was cut off.
        let is_beyond_end = index > 0 && old.is_empty();
        if stored.bytes != old && !is_beyond_end {
            let message = format!("another run has written to {path}; wait for it to finish");
            return Err(Error::new("busy", message).into());
        }
        let patch = json!([
            {"op": "add", "path": "/metadata/resourceVersion", "value": stored.resource_version},
            {"op": "add", "path": "/binaryData", "value": data},
        ]);
        self.api.patch(&path, &patch).await
    }

    async fn write_all_from(&self, offset: usize, bytes: &[u8]) -> Result<(), AttemptError> {
        let mut content = self.content.lock().await;
        let Some(kept) = content.get(..offset) else {
            let message = format!(
                "{} has been shortened during the run; resume the run",
                self.name()
            );
            return Err(Error::new("journal-mismatch", message).into());
        };
        let new_content = [kept, bytes].concat();
        let deadline = Instant::now() + WRITE_TIMEOUT;
        // If the last part is exactly full, an empty one follows it.
        for index in offset / PART_BYTES..=new_content.len() / PART_BYTES {
            let (old, new) = (part_of(&content, index), part_of(&new_content, index));
            loop {
                match self.write_part(index, old, new).await {
                    Err(AttemptError::Transient(_)) if Instant::now() < deadline => {
                        sleep(WRITE_RETRY_INTERVAL).await
                    }
                    outcome => break outcome?,
                }
            }
        }
        *content = new_content;
        Ok(())
    }
}

fn to_io_error(error: AttemptError) -> io::Error {
    io::Error::other(error.into_error())
}

impl JournalStore for ConfigMaps {
    fn name(&self) -> String {
        format!("ConfigMap {}/{}-0", self.namespace, self.name)
    }

    fn read(&self) -> BoxFuture<'_, io::Result<Option<Vec<u8>>>> {
        Box::pin(async { self.read_all().await.map_err(to_io_error) })
    }

    fn write_from<'a>(&'a self, offset: u64, bytes: &'a [u8]) -> BoxFuture<'a, io::Result<()>> {
        Box::pin(async move {
            self.write_all_from(offset as usize, bytes)
                .await
                .map_err(to_io_error)
        })
    }
}
