//! Tells the linker to leave the Node-API symbols unresolved. Node supplies them when it loads the
//! library.

fn main() {
    napi_build::setup();
}
