//! Finds the files and command outputs of a snapshot's nodes, and changes them for a simulation.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bytes::Bytes;
use ipnet::IpNet;
use memchr::memmem;

use super::Snapshot;
use super::layout::{PLAIN_DUMP, node_file, node_output};
use super::object::compact_bytes;
use crate::error::Result;
use crate::hostfile::firewall::Backend;
use crate::text;

/// What a snapshot says of a node's file.
pub(crate) enum Presence {
    Present,
    /// The header records that the node does not have the file.
    Absent,
    /// The snapshot has other files of the node, but not this one. It has no header, as when it was
    /// collected by hand, so nothing records whether this file was looked for.
    AssumedAbsent,
    /// The snapshot does not say whether the node has the file.
    Unknown,
}

impl Snapshot {
    /// A file, by its path in the snapshot folder.
    pub(crate) fn file(&self, path: &str) -> Option<&[u8]> {
        self.files.get(path).map(|bytes| &bytes[..])
    }

    /// The files whose paths in the snapshot folder start with `prefix`.
    pub(crate) fn files_under(&self, prefix: &str) -> impl Iterator<Item = (&str, &[u8])> {
        self.files
            .range(prefix.to_owned()..)
            .map(|(path, bytes)| (path.as_str(), &bytes[..]))
            .take_while(move |(path, _)| path.starts_with(prefix))
    }

    /// A node's files, by their absolute paths on the node.
    pub(crate) fn files_of(&self, node: &str) -> impl Iterator<Item = (&str, &[u8])> + use<'_> {
        let root = node_file(node, "/");
        let leading_slash = root.len() - 1;
        self.files
            .range(root.clone()..)
            .take_while(move |(path, _)| path.starts_with(&root))
            .map(move |(path, bytes)| (&path[leading_slash..], &bytes[..]))
    }

    /// Gives a node's file to `read` as text, if the file is there. An error names the file.
    pub(crate) fn read_node_file<T>(
        &self,
        node: &str,
        path: &str,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let path = node_file(node, path);
        let Some(bytes) = self.file(&path) else {
            return Ok(None);
        };
        let outcome = text::node_file_text(bytes).and_then(read);
        outcome.map(Some).map_err(|error| error.in_file(&path))
    }

    pub(crate) fn presence(&self, node: &str, path: &str) -> Presence {
        if self.files.contains_key(&node_file(node, path)) {
            return Presence::Present;
        }
        match &self.header {
            Some(header) if header.found_absent(node, path) => Presence::Absent,
            None if self.files_of(node).next().is_some() => Presence::AssumedAbsent,
            _ => Presence::Unknown,
        }
    }

    /// Whether the snapshot has any file or output of this node.
    pub(crate) fn has_read_host(&self, node: &str) -> bool {
        self.files_under(&node_output(node, "")).next().is_some()
    }

    /// The names of the folders under `nodes/`.
    pub(crate) fn node_folders(&self) -> BTreeSet<&str> {
        self.files
            .keys()
            .filter_map(|path| path.strip_prefix("nodes/")?.split('/').next())
            .collect()
    }

    /// The path and the text of a node's `iptables-save` output for one backend.
    pub(crate) fn firewall(
        &self,
        node: &str,
        backend: Backend,
    ) -> Result<Option<(String, Cow<'_, str>)>> {
        let path = node_output(node, &format!("{backend}-save"));
        if let Some(dump) = self.decoded_file(&path)? {
            return Ok(Some((path, dump)));
        }
        // A file that is named just `iptables-save` may be of either backend. Its text says which.
        let path = node_output(node, PLAIN_DUMP);
        let Some(dump) = self.decoded_file(&path)? else {
            return Ok(None);
        };
        if dump.trim().is_empty() {
            return Ok(None);
        }
        let dump_backend = Backend::of_dump(&dump).map_err(|error| error.in_file(&path))?;
        Ok((dump_backend == backend).then_some((path, dump)))
    }

    /// Like [`firewall`](Self::firewall), for the address family of a range.
    pub(crate) fn firewall_of_family(
        &self,
        node: &str,
        backend: Backend,
        family: IpNet,
    ) -> Result<Option<(String, Cow<'_, str>)>> {
        if family.addr().is_ipv4() {
            return self.firewall(node, backend);
        }
        let path = node_output(node, &backend.program(family, "save"));
        Ok(self.decoded_file(&path)?.map(|dump| (path, dump)))
    }

    fn decoded_file(&self, path: &str) -> Result<Option<Cow<'_, str>>> {
        let Some(bytes) = self.file(path) else {
            return Ok(None);
        };
        let text = text::decode(bytes).map_err(|error| error.in_file(path))?;
        Ok(Some(text))
    }

    /// Stores a file, by its path in the snapshot folder.
    pub(crate) fn set_file(&mut self, path: String, content: String) {
        self.files.insert(path, compact_bytes(content));
    }

    /// Writes a node's file. With no content, removes it and records that it is absent.
    pub(crate) fn write_node_file(&mut self, node: &str, path: &str, content: Option<String>) {
        let stored_path = node_file(node, path);
        if let Some(content) = content {
            self.set_file(stored_path, content);
            if let Some(header) = &mut self.header {
                header.note_present(node, path);
            }
        } else {
            self.files.remove(&stored_path);
            if let Some(header) = &mut self.header {
                header.note_absent(node, path);
            }
        }
    }

    /// Moves a node's files and outputs, and the record of its absent files, to a new node name.
    pub(crate) fn rename_host(&mut self, old: &str, new: &str) {
        let old_folder = node_output(old, "");
        let moved: Vec<(String, Bytes)> = self
            .files
            .extract_if(.., |path, _| path.starts_with(&old_folder))
            .collect();
        for (path, bytes) in moved {
            let new_path = node_output(new, &path[old_folder.len()..]);
            self.files.insert(new_path, bytes);
        }
        if let Some(header) = &mut self.header
            && let Some(paths) = header.absent.remove(old)
        {
            header.absent.insert(new.to_owned(), paths);
        }
    }
}

/// Whether a file has a private key, as PEM or in a kubeconfig. A snapshot keeps no such file.
pub(super) fn holds_private_key(bytes: &[u8]) -> bool {
    let markers = [
        "PRIVATE KEY-----",
        "client-key-data:",
        "\"client-key-data\"",
    ];
    markers
        .iter()
        .any(|marker| memmem::find(bytes, marker.as_bytes()).is_some())
}
