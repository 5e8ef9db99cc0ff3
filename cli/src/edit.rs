//! The subcommands that edit local manifests: `patch` and `rewrite`.

use kuberefit::RewriteMode;
use kuberefit::manifest::{self, MAX_BYTES};
use kuberefit_runner::RewrittenFile;
use similar::TextDiff;

use crate::arguments::{Patch, Rewrite};
use crate::files::{self, in_file};
use crate::output::{self, tell};
use crate::{Exit, Outcome};

fn read_patch(arguments: &Patch) -> Outcome<manifest::Patch> {
    let bytes = files::read(&arguments.patch, "patch", MAX_BYTES)?;
    let mut patch = manifest::Patch::from_slice(arguments.patch_type, &bytes)
        .map_err(in_file(&arguments.patch))?;
    if let Some(kind) = &arguments.kind {
        patch = patch.kind(kind);
    }
    if let Some(name) = &arguments.name {
        patch = patch.name(name);
    }
    if let Some(namespace) = &arguments.namespace {
        patch = patch.namespace(namespace);
    }
    if let Some(selector) = &arguments.selector {
        patch = patch.selector(selector)?;
    }
    if let Some(path) = &arguments.crds {
        patch = patch
            .crds(files::read(path, "file of CRDs", MAX_BYTES)?)
            .map_err(in_file(path))?;
    }
    Ok(patch)
}

/// Every file is patched before any is written, so that an error changes nothing.
pub(crate) fn patch(arguments: Patch) -> Outcome {
    let patch = read_patch(&arguments)?;
    let mut patched_files = Vec::new();
    let mut first_miss = None;
    for path in &arguments.files {
        let bytes = files::read(path, "manifest", MAX_BYTES)?;
        match manifest::patch(&bytes, &patch).map_err(in_file(path)) {
            Ok(text) => patched_files.push((path, text.as_bytes() != bytes, text)),
            Err(error) if error.code() == "patch-no-target" => _ = first_miss.get_or_insert(error),
            Err(error) => return Err(error.into()),
        }
    }
    if let Some(error) = first_miss.filter(|_| patched_files.is_empty()) {
        return Err(error.into());
    }
    for (index, (path, has_changed, text)) in patched_files.iter().enumerate() {
        if !arguments.in_place {
            let separator = if index == 0 { "" } else { "\n---\n" };
            output::print(&format!("{separator}{text}"))?;
        } else if *has_changed {
            files::replace(path, text)?;
            tell(format_args!("Patched {}", path.display()));
        }
    }
    Ok(Exit::Success)
}

pub(crate) async fn rewrite(arguments: Rewrite) -> Outcome {
    let plan = files::read_plan(&arguments.plan)?;
    files::require(&arguments.folder, "folder")?;
    let mode = if arguments.beside {
        RewriteMode::Beside
    } else {
        RewriteMode::Replace
    };
    let rewritten = kuberefit_runner::rewrite_folder(&plan, &arguments.folder, mode).await?;
    if arguments.in_place {
        for file in rewritten.iter().filter(|file| file.after != file.before) {
            files::replace(&file.path, &file.after)?;
        }
    }
    if arguments.json {
        return output::print(&format!("{}\n", serde_json::to_string_pretty(&rewritten)?));
    }
    output::print(&String::from_iter(rewritten.iter().map(difference)))?;
    for file in &rewritten {
        for left in &file.left {
            tell(format_args!(
                "Not rewritten: {}, {left}",
                file.path.display()
            ));
        }
    }
    if rewritten.is_empty() {
        tell("No file needs a change.");
    }
    Ok(Exit::Success)
}

/// The change as a unified diff, which `patch -p0` can apply.
fn difference(file: &RewrittenFile) -> String {
    let name = file.path.display().to_string();
    let diff = TextDiff::from_lines(&file.before, &file.after);
    diff.unified_diff().header(&name, &name).to_string()
}
