//! The reader and editor of flag files.
#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    kuberefit_fuzz::plan_with(&format!("{}/kube-proxy", kuberefit_fuzz::ARGS), content);
});
