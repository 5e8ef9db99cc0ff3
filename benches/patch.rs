//! The library's own time for one edit, beside a bare parse.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use kuberefit::manifest::{Patch, PatchType, patch};
use kuberefit_benches::{bare_parse, change, large, manifest};

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let change =
        Patch::from_slice(PatchType::Strategic, change().as_bytes()).expect("the patch is valid");
    for (size, text) in [("250 KB", manifest()), ("10 MB", large(&manifest()))] {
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
