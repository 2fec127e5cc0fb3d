//! What the back end for Vulkan and the runtime must agree on: the optional features of a device, and the form of compiled code.
//!
//! Vulkan's devices have no architectures to compile for. A device that is present gets code for exactly its features. A plan
//! or a pack names a *profile* instead, such as `vulkan-32-basic`, and its code runs on every device that has those features.

use serde::{Deserialize, Serialize};

/// The features that a Vulkan device may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VulkanFeatures {
    /// Whether it computes with `f64`.
    pub has_f64: bool,
    /// Whether it has atomics on 64-bit integers, in global and in shared memory.
    pub has_wide_atomics: bool,
    /// Whether it has an instruction that adds to an `f32` in global memory.
    pub has_float_atomics: bool,
    /// Whether a shader can ask for rounding to the nearest even number. Otherwise it relies on that being the default.
    pub sets_rounding: bool,
    /// Whether a shader can ask for denormals to be kept.
    pub keeps_denormals: bool,
    /// How it rounds `a * b + c` once.
    pub fma: Fma,
}

/// The ways to get a fused multiply-add, from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Fma {
    /// It is computed with integers.
    Emulated,
    /// GLSL's `Fma` gives it. Vulkan does not promise that, so the runtime runs the [`Shaders::PROBES`] first.
    Probed,
    /// The extension `VK_KHR_shader_fma` promises it.
    Promised,
}

impl VulkanFeatures {
    /// The profile with no optional feature, which suits Apple's GPUs.
    pub const BASIC: Self = Self {
        has_f64: false,
        has_wide_atomics: false,
        has_float_atomics: false,
        sets_rounding: false,
        keeps_denormals: false,
        fma: Fma::Probed,
    };
    /// The profile that lacks only denormals.
    pub const FLUSH: Self =
        Self { has_f64: true, has_wide_atomics: true, has_float_atomics: true, sets_rounding: true, ..Self::BASIC };
    /// The profile that has everything.
    pub const FULL: Self = Self { keeps_denormals: true, ..Self::FLUSH };

    /// Returns the features that both have.
    #[must_use]
    pub fn shared_with(self, other: Self) -> Self {
        Self {
            has_f64: self.has_f64 && other.has_f64,
            has_wide_atomics: self.has_wide_atomics && other.has_wide_atomics,
            has_float_atomics: self.has_float_atomics && other.has_float_atomics,
            sets_rounding: self.sets_rounding && other.sets_rounding,
            keeps_denormals: self.keeps_denormals && other.keeps_denormals,
            fma: self.fma.min(other.fma),
        }
    }
}

/// A kernel's code for Vulkan.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Shaders {
    /// A SPIR-V module for each stage.
    pub stages: Vec<Shader>,
    /// The constant tables of all the stages, which the runtime copies to the device. Their size is a multiple of 8.
    pub tables: Vec<u8>,
}

/// One SPIR-V module, whose entry point is `main`.
///
/// Its push constants are [`Shader::PUSH_WORDS`] words of 64 bits:
///
/// | Word | Contents |
/// |---|---|
/// | 0 | The number of the dispatch's first group in the low half, and the threads of a group that have work in the high half |
/// | 1 | The address of [`Shaders::tables`] |
/// | 2 and up | The parameters. If they do not all fit, the last word is the address of the rest |
#[derive(Debug, Serialize, Deserialize)]
pub struct Shader {
    /// The name that the runtime knows it by.
    pub symbol: String,
    /// The module.
    pub words: Vec<u32>,
    /// The number of its parameters.
    pub params: usize,
    /// Whether the lanes of its subgroups exchange values, so that every subgroup must be whole.
    pub uses_subgroups: bool,
    /// How deep its branches and loops nest.
    pub depth: usize,
}

impl Shader {
    /// The push constants that every device has, in words.
    pub const PUSH_WORDS: usize = 16;
    /// The word of the push constants that holds the first parameter.
    pub const FIRST_PARAM: usize = 2;

    /// The specialisation constant in which the runtime gives the driver's [`Disguises`].
    pub const DISGUISES: u32 = 0;

    /// Returns how many of so many parameters are among the push constants.
    pub const fn pushed(params: usize) -> usize {
        let room = Self::PUSH_WORDS - Self::FIRST_PARAM;
        if params <= room { params } else { room - 1 }
    }
}

impl Shaders {
    /// The shaders beside the runtime's own kernels that try `Fma`, on `f32` and on `f64`. Each takes an address and three floats,
    /// and stores the result there. The second is absent if the target has no `f64`.
    pub const PROBES: [&str; 2] = ["quadrille_probe_f32", "quadrille_probe_f64"];

    /// Returns the bytes that a cache or a pack stores.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("a vector has room")
    }

    /// Undoes [`Shaders::encode`].
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// What a shader hides from its driver, which would otherwise compile it wrongly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disguises {
    /// Nothing.
    None,
    /// What Mesa's software driver gets wrong.
    Lavapipe,
    /// What NVIDIA's driver gets wrong.
    Nvidia,
}
