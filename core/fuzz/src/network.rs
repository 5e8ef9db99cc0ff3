//! The readers of `ip -j` output.
#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    kuberefit_fuzz::plan_with("nodes/alder/ip-route.json", content);
    kuberefit_fuzz::plan_with("nodes/alder/ip-addr.json", content);
});
