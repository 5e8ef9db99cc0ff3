//! The reader and editor of env files.
#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    kuberefit_fuzz::plan_with(&format!("{}/containerd-env", kuberefit_fuzz::ARGS), content);
});
