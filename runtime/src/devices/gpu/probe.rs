//! Finds out whether a Vulkan device rounds `Fma` once. Vulkan allows two roundings, which would break the maths library.

use std::sync::Arc;

use quadrille_targets::{Fma, GpuTarget, Shaders, Target, Vendor, VulkanFeatures};

use super::driver::{Driver, Handle, Module};
use crate::base::{Error, Result};
use crate::compile::Platform;

/// Returns the platform to compile for, which emulates `Fma` if the device does not fuse that.
pub(super) fn settle_fma(platform: Platform, driver: &Arc<Driver>, stream: Handle) -> Result<Platform> {
    let (Target::Gpu(target), Some(known)) = (platform.target, driver.fuses()) else { return Ok(platform) };
    let features = target.features();
    if features.fma != Fma::Probed || (platform.pack.is_none() && !cfg!(feature = "jit")) {
        return Ok(platform);
    }
    let fuses =
        known.get().copied().map_or_else(|| probe(driver, platform.builtins()?, features.has_f64, stream), Ok)?;
    // An answer that leaves `f64` out does not serve a device that is opened with it.
    if features.has_f64 || !fuses {
        let _ = known.set(fuses);
    }
    if fuses {
        return Ok(platform);
    }
    if platform.pack.is_some() {
        let reason = "it has no fused multiply-add, which the code in a pack needs".to_owned();
        return Err(Error::Unavailable { device: platform.name, reason, is_absent: false });
    }
    let vendor = Vendor::Vulkan(VulkanFeatures { fma: Fma::Emulated, ..features });
    Ok(platform.for_target(Target::Gpu(GpuTarget { vendor, ..target })))
}

/// Has the device compute `(1 + ε)(1 - ε) - 1`, which is `-ε²` if it is fused and otherwise 0.
fn probe(driver: &Arc<Driver>, code: Vec<u8>, has_f64: bool, stream: Handle) -> Result<bool> {
    let singles = [1.0 + f32::EPSILON, 1.0 - f32::EPSILON, -1.0, -f32::EPSILON.powi(2)].map(|x| x.to_bits().into());
    let doubles = [1.0 + f64::EPSILON, 1.0 - f64::EPSILON, -1.0, -f64::EPSILON.powi(2)].map(f64::to_bits);
    // SAFETY: the code was compiled for this GPU.
    let module = unsafe { Module::load(driver, code) }?;
    let address = driver.allocate(8)?.ok_or_else(|| Error::out_of_memory(&driver.info.model, 8))?;
    let mut cases = Shaders::PROBES.into_iter().zip([singles, doubles]).take(1 + usize::from(has_f64));
    let outcome = cases.try_fold(true, |fuses, (name, [a, b, c, fused])| {
        let config = module.function(name, 1, 0)?;
        let mut result = [0; 8];
        // SAFETY: those are the probe's parameters, and the read waits for it.
        unsafe {
            driver.clear(address, 8, stream)?;
            driver.launch(
                config,
                &mut [address, a, b, c].each_mut().map(|word| std::ptr::from_mut(word).cast()),
                stream,
            )?;
            driver.read(&mut result, address, stream)?;
        }
        Ok(fuses && u64::from_le_bytes(result) == fused)
    });
    // SAFETY: the work on it has ended.
    unsafe { driver.free(address) };
    outcome
}
