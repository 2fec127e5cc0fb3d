//! The GPUs that can be compiled for, in one table.

use quadrille_ir::backend::{Barrier, Capabilities, GpuCapabilities};
use quadrille_ir::limits;

use crate::VulkanFeatures;

/// The bytes of shared memory that an NVIDIA kernel can have without opting in.
pub const NVIDIA_DEFAULT_SHARED: u64 = 48 << 10;

/// Whose driver runs a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vendor {
    /// NVIDIA's GPUs take PTX, which needs a driver for this CUDA version (12.3 is 12030) or a later one.
    Nvidia(u32),
    /// AMD's GPUs take a code object.
    Amd,
    /// Vulkan's devices take SPIR-V, which may use these features.
    Vulkan(VulkanFeatures),
}

/// A GPU architecture that LLVM knows, or a kind of Vulkan device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GpuTarget {
    /// Its name, which for an architecture is LLVM's.
    pub name: &'static str,
    /// Whose driver runs it.
    pub vendor: Vendor,
    /// The bytes of shared memory that a block may have, with opt-in. A real device is asked instead.
    pub shared_bytes: usize,
    /// The number of lanes in a warp or a wave.
    pub subgroup: u32,
    /// The most threads that a multiprocessor holds at once. A real device is asked instead.
    pub resident_threads: u32,
}

const fn nvidia(name: &'static str, cuda: u32, shared_kib: usize, resident_threads: u32) -> GpuTarget {
    GpuTarget { name, vendor: Vendor::Nvidia(cuda), shared_bytes: shared_kib << 10, subgroup: 32, resident_threads }
}

const fn amd(name: &'static str, subgroup: u32, shared_kib: usize) -> GpuTarget {
    GpuTarget { name, vendor: Vendor::Amd, shared_bytes: shared_kib << 10, subgroup, resident_threads: 32 * subgroup }
}

/// Returns one of Vulkan's profiles. Every desktop GPU has this much shared memory.
const fn vulkan(name: &'static str, subgroup: u32, features: VulkanFeatures) -> GpuTarget {
    GpuTarget { name, vendor: Vendor::Vulkan(features), shared_bytes: 32 << 10, subgroup, resident_threads: 1024 }
}

const BASIC: VulkanFeatures = VulkanFeatures::BASIC;
const FLUSH: VulkanFeatures = VulkanFeatures::FLUSH;
const FULL: VulkanFeatures = VulkanFeatures::FULL;

impl GpuTarget {
    /// Every target, with each vendor's from the oldest to the newest.
    #[rustfmt::skip]
    pub const ALL: &[Self] = &[
        nvidia("sm_70", 9000, 96, 2048), nvidia("sm_72", 9010, 96, 2048), nvidia("sm_75", 10000, 64, 1024),
        nvidia("sm_80", 11000, 163, 2048), nvidia("sm_86", 11010, 99, 1536), nvidia("sm_87", 11040, 163, 1536),
        nvidia("sm_89", 11080, 99, 1536), nvidia("sm_90", 12010, 227, 2048), nvidia("sm_100", 12070, 227, 2048),
        nvidia("sm_120", 12080, 99, 1536),
        amd("gfx900", 64, 64), amd("gfx906", 64, 64), amd("gfx908", 64, 64), amd("gfx90a", 64, 64),
        amd("gfx90c", 64, 64), amd("gfx942", 64, 64), amd("gfx950", 64, 160),
        amd("gfx1010", 32, 64), amd("gfx1011", 32, 64), amd("gfx1012", 32, 64), amd("gfx1030", 32, 64),
        amd("gfx1031", 32, 64), amd("gfx1032", 32, 64), amd("gfx1033", 32, 64), amd("gfx1034", 32, 64),
        amd("gfx1035", 32, 64), amd("gfx1036", 32, 64), amd("gfx1100", 32, 64), amd("gfx1101", 32, 64),
        amd("gfx1102", 32, 64), amd("gfx1103", 32, 64), amd("gfx1150", 32, 64), amd("gfx1151", 32, 64),
        amd("gfx1152", 32, 64), amd("gfx1153", 32, 64), amd("gfx1200", 32, 64), amd("gfx1201", 32, 64),
        vulkan("vulkan-8-basic", 8, BASIC), vulkan("vulkan-8-flush", 8, FLUSH), vulkan("vulkan-8", 8, FULL),
        vulkan("vulkan-16-basic", 16, BASIC), vulkan("vulkan-16-flush", 16, FLUSH), vulkan("vulkan-16", 16, FULL),
        vulkan("vulkan-32-basic", 32, BASIC), vulkan("vulkan-32-flush", 32, FLUSH), vulkan("vulkan-32", 32, FULL),
        vulkan("vulkan-64-basic", 64, BASIC), vulkan("vulkan-64-flush", 64, FLUSH), vulkan("vulkan-64", 64, FULL),
    ];

    /// Returns its optional features. NVIDIA's and AMD's own drivers give all that a Vulkan device can have.
    pub fn features(self) -> VulkanFeatures {
        if let Vendor::Vulkan(features) = self.vendor { features } else { FULL }
    }

    pub(crate) fn capabilities(self) -> Capabilities {
        let is_nvidia = matches!(self.vendor, Vendor::Nvidia(_));
        Capabilities::Gpu(GpuCapabilities {
            subgroup: self.subgroup,
            barrier: match self.vendor {
                Vendor::Nvidia(_) => Barrier::Votes,
                Vendor::Amd => Barrier::SkipsEnded,
                Vendor::Vulkan(_) => Barrier::NeedsAll,
            },
            has_f64: self.features().has_f64,
            shared_bytes: self.shared_bytes as u64,
            local_bytes: limits::GPU_LOCAL_BYTES,
            opt_in_above: is_nvidia.then_some(NVIDIA_DEFAULT_SHARED),
        })
    }

    /// Returns whether its code runs on `present`. PTX runs on every later GPU, and AMD's code only on its own.
    pub(crate) fn runs_on(self, present: Self) -> bool {
        match (self.vendor, present.vendor) {
            (Vendor::Nvidia(needed), Vendor::Nvidia(known)) => needed <= known && self.number() <= present.number(),
            (Vendor::Vulkan(needed), Vendor::Vulkan(offered)) => {
                needed.shared_with(offered) == needed
                    && self.subgroup == present.subgroup
                    && self.shared_bytes <= present.shared_bytes
            }
            _ => self == present,
        }
    }

    /// Returns the compute capability of an NVIDIA GPU, in which 8.6 is 86.
    pub fn number(self) -> Option<u32> {
        self.name.strip_prefix("sm_")?.parse().ok()
    }

    /// Returns the target of that name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|target| target.name == name).copied()
    }

    /// Returns the target for an NVIDIA GPU of compute capability `sm` (8.6 is 86), under a driver for CUDA version
    /// `driver`. PTX runs on later GPUs, so a GPU that is not in the table gets the newest target that it can run and
    /// the driver knows.
    ///
    /// # Errors
    /// The reason, if the GPU or the driver is too old.
    pub fn for_nvidia(sm: u32, driver: u32) -> Result<Self, String> {
        let needs = |target: &Self| if let Vendor::Nvidia(cuda) = target.vendor { cuda } else { u32::MAX };
        let runs = |target: &&Self| target.number().is_some_and(|own| own <= sm);
        let options: Vec<Self> = Self::named(&format!("sm_{sm}"))
            .map_or_else(|| Self::ALL.iter().filter(runs).copied().collect(), |exact| vec![exact]);
        let oldest =
            options.first().ok_or_else(|| format!("its architecture is sm_{sm}, and sm_70 or later is needed"))?;
        let version = |cuda: u32| format!("{}.{}", cuda / 1000, cuda % 1000 / 10);
        options.iter().rfind(|target| needs(target) <= driver).copied().ok_or_else(|| {
            let found = version(driver);
            let needed = version(needs(oldest));
            format!("the driver is for CUDA {found}, and PTX for {} needs {needed}: update the driver", oldest.name)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::GpuTarget;

    #[test]
    fn an_unknown_gpu_gets_the_newest_target_that_its_driver_knows() {
        let name = |sm, driver| GpuTarget::for_nvidia(sm, driver).map(|target| target.name);
        assert_eq!(name(86, 12030), Ok("sm_86"));
        assert_eq!(name(999, 13000), Ok("sm_120"));
        assert_eq!(name(999, 12040), Ok("sm_90"));
        assert_eq!(name(103, 13000), Ok("sm_100"));
    }

    #[test]
    fn what_is_too_old_is_named() {
        assert!(GpuTarget::for_nvidia(61, 12030).unwrap_err().contains("sm_61"));
        assert!(GpuTarget::for_nvidia(90, 11040).unwrap_err().contains("CUDA 11.4, and PTX for sm_90 needs 12.1"));
    }
}
