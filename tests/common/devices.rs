//! The devices that the suites run on.

use std::sync::LazyLock;

use quadrille::Device;

pub const ON_HOST: [&str; 6] = [
    "cpu",
    "cpu,simd=off",
    "cpu,simd=threads,lanes=16",
    "cpu,simd=blocks,threads=3",
    "cpu,simd=threads,lanes=4,indices=64",
    "check",
];

/// The specs that `QUADRILLE_TEST_DEVICES` lists between semicolons. If it is unset: the CPU in each
/// of its modes, the checking device, and any GPU that opens. Vulkan's is among them only if it is the default device.
pub static SPECS: LazyLock<Vec<String>> = LazyLock::new(|| match std::env::var("QUADRILLE_TEST_DEVICES") {
    Ok(list) => list.split(';').map(str::to_owned).collect(),
    Err(_) => ON_HOST
        .into_iter()
        .chain(["cuda", "hip"].into_iter().filter(|gpu| Device::open(gpu).is_ok()))
        .chain(Device::from_env().is_ok_and(|device| device.to_string().starts_with("vulkan")).then_some("vulkan"))
        .map(str::to_owned)
        .collect(),
});
