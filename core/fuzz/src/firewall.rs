//! The reader and editor of firewall dumps.
#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    kuberefit_fuzz::plan_with("nodes/alder/iptables-nft-save", content);
});
