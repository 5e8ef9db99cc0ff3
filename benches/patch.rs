//! Times one patch inside this process, and compares it with only parsing the same text. See
//! `make bench`.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use kuberefit::manifest::{Patch, PatchType, patch};
use kuberefit_benches::{bare_parse, large_manifest, made_up_manifest, patch_text};

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let change = Patch::from_slice(PatchType::Strategic, patch_text().as_bytes())
        .expect("the patch is valid");
    let small = made_up_manifest();
    let large = large_manifest(&small);
    for (size, text) in [("250 KB", small), ("10 MB", large)] {
        let mut group = criterion.benchmark_group(size);
        group.throughput(Throughput::Bytes(text.len() as u64));
        group.bench_function("patch", |bencher| {
            bencher.iter(|| patch(black_box(&text), &change).expect("it applies"))
        });
        group.bench_function("bare parse", |bencher| {
            bencher.iter(|| bare_parse(black_box(&text)))
        });
    }
    criterion.final_summary();
}
