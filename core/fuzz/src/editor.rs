//! The manifest editor. The input is a patch on its first line, and then the text.
#![no_main]

use kuberefit::manifest::{Patch, PatchType, patch};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((change, text)) = input.split_once('\n') else {
        return;
    };
    let nothing = Patch::from_slice(PatchType::Merge, b"{}")
        .unwrap()
        .name("no such name");
    for kind in [PatchType::Strategic, PatchType::Merge, PatchType::Json] {
        let Ok(change) = Patch::from_slice(kind, change.as_bytes()) else {
            continue;
        };
        // Each document is checked alone as it is edited. This checks that they still parse
        // together.
        if let Ok(out) = patch(text, &change)
            && let Err(error) = patch(&out, &nothing)
        {
            assert_eq!(error.code(), "patch-no-target", "{out:?}");
        }
    }
});
