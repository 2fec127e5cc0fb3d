//! Opens Vulkan's loader, lists the physical devices, and finds out what each can do.

use std::ffi::{CStr, c_void};
use std::sync::{LazyLock, OnceLock};

use ash::{ext, khr, vk};
use quadrille_targets::{Disguises, Fma, GpuTarget, Vendor, VulkanFeatures};

use super::super::{GpuInfo, OpenError, library};
use crate::compile::Limits;

/// An extension that is newer than the crate `ash`.
const SHADER_FMA: &CStr = c"VK_KHR_shader_fma";
/// The most threads of a block that the compiler is tested with.
const MAX_BLOCK_DIM: u32 = 1024;
/// The widest subgroup whose votes fit in a `u64`.
const MAX_SUBGROUP: u32 = 64;
/// Before this version, Mesa's software driver ends every loop after 65,535 rounds, with no error.
const SOUND_LAVAPIPE: u32 = vk::make_api_version(0, 25, 0, 0);

/// `VkPhysicalDeviceShaderFmaFeaturesKHR`, whose flags are for 16, 32 and 64 bits.
#[repr(C)]
struct FmaFeatures(vk::StructureType, *mut c_void, [vk::Bool32; 3]);

impl FmaFeatures {
    fn new(flags: [bool; 3]) -> Self {
        Self(vk::StructureType::from_raw(1_000_579_000), std::ptr::null_mut(), flags.map(Into::into))
    }
}

// SAFETY: it begins as every such structure does, and the extension defines it for both chains.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for FmaFeatures {}
// SAFETY: as above.
unsafe impl vk::ExtendsDeviceCreateInfo for FmaFeatures {}

/// The process's instance, which is never destroyed.
pub(super) struct Loader {
    pub instance: ash::Instance,
    /// The physical devices, from the most capable kind to the least. Software comes last.
    pub adapters: Vec<Adapter>,
}

/// A physical device.
pub(super) struct Adapter {
    handle: vk::PhysicalDevice,
    pub name: String,
    pub is_software: bool,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    /// What it can do, or why it cannot be used.
    pub offer: Result<Offer, String>,
    /// Whether the probes have found its `Fma` fused, once they have run.
    pub fuses: OnceLock<bool>,
}

/// What a usable device can do.
pub(super) struct Offer {
    pub target: GpuTarget,
    /// Whether each pipeline must ask for the target's subgroup size, because the device has others too.
    pub pins_subgroups: bool,
    pub disguises: Disguises,
    pub max_block_dim: u32,
    pub max_groups: u32,
    pub max_allocation: u64,
    pub queue_family: u32,
    /// The bits that count in a timestamp, and the nanoseconds of its last.
    pub timestamps: (u32, f32),
    /// A guess at its multiprocessors, which Vulkan does not report.
    processors: u32,
    extensions: Vec<&'static CStr>,
}

pub(super) static LOADER: LazyLock<Result<Loader, OpenError>> = LazyLock::new(|| {
    let names = ["libvulkan.so.1", "libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib", "libMoltenVK.dylib"];
    let library = library::load("Vulkan's loader (libvulkan)", &names)?;
    let failed = |error: vk::Result| match error {
        vk::Result::ERROR_INCOMPATIBLE_DRIVER | vk::Result::ERROR_INITIALIZATION_FAILED => {
            OpenError::absent("Vulkan's loader found no driver".to_owned())
        }
        _ => OpenError::broken(format!("Vulkan does not start: {error}")),
    };
    // SAFETY: the function has the signature of Vulkan's header, and the library is never unloaded. Each structure is complete.
    unsafe {
        let get_instance_proc_addr =
            *library.get("vkGetInstanceProcAddr").map_err(|error| OpenError::broken(error.to_string()))?;
        let entry = ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr });
        let offered = entry.enumerate_instance_extension_properties(None).map_err(failed)?;
        let application = vk::ApplicationInfo::default().engine_name(c"Quadrille").api_version(vk::API_VERSION_1_3);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        // The loader lists MoltenVK only on request.
        let portability = [khr::portability_enumeration::NAME.as_ptr()];
        if has(&offered, khr::portability_enumeration::NAME) {
            info = info.enabled_extension_names(&portability).flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        let instance = entry.create_instance(&info, None).map_err(failed)?;
        let mut handles = instance.enumerate_physical_devices().map_err(failed)?;
        handles.sort_by_key(|&handle| kind(instance.get_physical_device_properties(handle).device_type).0);
        let adapters = handles.into_iter().map(|handle| Adapter::new(&instance, handle)).collect();
        Ok(Loader { instance, adapters })
    }
});

fn has(extensions: &[vk::ExtensionProperties], name: &CStr) -> bool {
    extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

/// Returns the rank of a kind of device, from 0 for the best, and the multiprocessors that such a device is taken to have.
fn kind(kind: vk::PhysicalDeviceType) -> (u8, u32) {
    match kind {
        vk::PhysicalDeviceType::DISCRETE_GPU => (0, 128),
        vk::PhysicalDeviceType::INTEGRATED_GPU => (1, 32),
        vk::PhysicalDeviceType::CPU => (3, 4),
        _ => (2, 32),
    }
}

impl Adapter {
    /// Describes a physical device of the instance.
    unsafe fn new(instance: &ash::Instance, handle: vk::PhysicalDevice) -> Self {
        // SAFETY: as the caller promises.
        let (properties, memory, offer) = unsafe {
            let memory = instance.get_physical_device_memory_properties(handle);
            (instance.get_physical_device_properties(handle), memory, Offer::new(instance, handle))
        };
        let name = properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned();
        let is_software = properties.device_type == vk::PhysicalDeviceType::CPU;
        Self { handle, name, is_software, memory, offer, fuses: OnceLock::new() }
    }

    /// Returns what the rest of the back end needs to know, if the device is used as `target`.
    pub fn info(&self, offer: &Offer, target: GpuTarget) -> GpuInfo {
        let heaps = self.memory.memory_heaps_as_slice().iter();
        let own = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        GpuInfo {
            model: self.name.clone(),
            target,
            limits: Limits { max_block_dim: offer.max_block_dim as usize, ..Limits::of_gpu(target) },
            memory_bytes: own.map(|heap| heap.size as usize).max().unwrap_or(0),
            processors: offer.processors,
            resident_threads: target.resident_threads,
        }
    }

    /// Creates a logical device with one queue, on which only `features` are enabled of the optional ones.
    pub fn create(
        &self,
        instance: &ash::Instance,
        offer: &Offer,
        features: VulkanFeatures,
    ) -> ash::prelude::VkResult<ash::Device> {
        let core = vk::PhysicalDeviceFeatures::default()
            .shader_int16(true)
            .shader_int64(true)
            .shader_float64(features.has_f64);
        let mut first = vk::PhysicalDeviceVulkan11Features::default().storage_buffer16_bit_access(true);
        let mut second = vk::PhysicalDeviceVulkan12Features::default()
            .storage_buffer8_bit_access(true)
            .shader_int8(true)
            .buffer_device_address(true)
            .timeline_semaphore(true)
            .vulkan_memory_model(true)
            .shader_buffer_int64_atomics(features.has_wide_atomics)
            .shader_shared_int64_atomics(features.has_wide_atomics);
        let mut third =
            vk::PhysicalDeviceVulkan13Features::default().subgroup_size_control(true).compute_full_subgroups(true);
        let mut controls = vk::PhysicalDeviceShaderFloatControls2FeaturesKHR::default().shader_float_controls2(true);
        let mut atomics =
            vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT::default().shader_buffer_float32_atomic_add(true);
        let mut fma = FmaFeatures::new([false, true, features.has_f64]);
        let queues =
            [vk::DeviceQueueCreateInfo::default().queue_family_index(offer.queue_family).queue_priorities(&[1.0])];
        let extensions: Vec<_> = offer.extensions.iter().map(|name| name.as_ptr()).collect();
        let mut info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .enabled_features(&core)
            .push_next(&mut first)
            .push_next(&mut second)
            .push_next(&mut third)
            .push_next(&mut controls);
        if features.has_float_atomics {
            info = info.push_next(&mut atomics);
        }
        if features.fma == Fma::Promised {
            info = info.push_next(&mut fma);
        }
        // SAFETY: the device has reported all of this.
        unsafe { instance.create_device(self.handle, &info, None) }
    }
}

/// Fails if the driver is one that is known to give wrong results.
fn check_driver(driver: &vk::PhysicalDeviceVulkan12Properties, version: u32) -> Result<(), String> {
    if driver.driver_id != vk::DriverId::MESA_LLVMPIPE || version >= SOUND_LAVAPIPE {
        return Ok(());
    }
    let found = driver.driver_info_as_c_str().unwrap_or_default().to_string_lossy();
    Err(format!("the lavapipe of {found} can end a long loop early, with no error: Mesa 25.0 or later is needed"))
}

/// Returns the subgroup size to compile for, and whether pipelines must ask for it.
fn subgroup_size(usual: u32, range: &vk::PhysicalDeviceVulkan13Properties) -> (u32, bool) {
    let wanted = 32.max(range.min_subgroup_size).min(range.max_subgroup_size);
    let can_ask = range.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE);
    if can_ask && range.min_subgroup_size < range.max_subgroup_size { (wanted, true) } else { (usual, false) }
}

impl Offer {
    /// Asks what a physical device of the instance can do.
    unsafe fn new(instance: &ash::Instance, handle: vk::PhysicalDevice) -> Result<Self, String> {
        // SAFETY: as the caller promises.
        let (properties, offered, families) = unsafe {
            let offered = instance.enumerate_device_extension_properties(handle).map_err(|error| error.to_string())?;
            (
                instance.get_physical_device_properties(handle),
                offered,
                instance.get_physical_device_queue_family_properties(handle),
            )
        };
        if properties.api_version < vk::API_VERSION_1_3 {
            return Err("its driver is older than Vulkan 1.3: update the driver".to_owned());
        }
        let wanted = [
            khr::shader_float_controls2::NAME,
            ext::shader_atomic_float::NAME,
            SHADER_FMA,
            khr::portability_subset::NAME,
        ];
        let extensions: Vec<&CStr> = wanted.into_iter().filter(|name| has(&offered, name)).collect();

        let mut subgroups = vk::PhysicalDeviceVulkan11Properties::default();
        let mut floats = vk::PhysicalDeviceVulkan12Properties::default();
        let mut sizes = vk::PhysicalDeviceVulkan13Properties::default();
        let mut chain = vk::PhysicalDeviceProperties2::default()
            .push_next(&mut subgroups)
            .push_next(&mut floats)
            .push_next(&mut sizes);
        // SAFETY: the device has Vulkan 1.3.
        unsafe { instance.get_physical_device_properties2(handle, &mut chain) };
        check_driver(&floats, properties.driver_version)?;

        let mut first = vk::PhysicalDeviceVulkan11Features::default();
        let mut second = vk::PhysicalDeviceVulkan12Features::default();
        let mut controls = vk::PhysicalDeviceShaderFloatControls2FeaturesKHR::default();
        let mut atomics = vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT::default();
        let mut fma = FmaFeatures::new([false; 3]);
        let mut chain = vk::PhysicalDeviceFeatures2::default().push_next(&mut first).push_next(&mut second);
        chain = chain.push_next(&mut controls).push_next(&mut atomics);
        if extensions.contains(&SHADER_FMA) {
            chain = chain.push_next(&mut fma);
        }
        // SAFETY: as above, and a driver leaves a structure that it does not know as it is.
        unsafe { instance.get_physical_device_features2(handle, &mut chain) };
        let core = chain.features;

        let (subgroup, pins_subgroups) = subgroup_size(subgroups.subgroup_size, &sizes);
        let exchanges =
            vk::SubgroupFeatureFlags::BASIC | vk::SubgroupFeatureFlags::BALLOT | vk::SubgroupFeatureFlags::SHUFFLE;
        let needs = [
            ("64-bit integers", core.shader_int64),
            ("16-bit integers", core.shader_int16 & first.storage_buffer16_bit_access),
            ("8-bit integers", second.shader_int8 & second.storage_buffer8_bit_access),
            ("buffer device addresses", second.buffer_device_address),
            ("Vulkan's memory model", second.vulkan_memory_model),
            ("strict floats (VK_KHR_shader_float_controls2)", controls.shader_float_controls2),
            ("shuffles and ballots", subgroups.subgroup_supported_operations.contains(exchanges).into()),
            ("subgroups of 64 lanes or fewer", (subgroup <= MAX_SUBGROUP).into()),
        ];
        let lacking: Vec<&str> = needs.into_iter().filter(|need| need.1 == vk::FALSE).map(|need| need.0).collect();
        if !lacking.is_empty() {
            return Err(format!("it lacks {}: a newer driver may have that", lacking.join(" and ")));
        }

        let has_f64 = core.shader_float64 == vk::TRUE;
        let for_both = |single: vk::Bool32, double: vk::Bool32| single == vk::TRUE && (double == vk::TRUE || !has_f64);
        let features = VulkanFeatures {
            has_f64,
            has_wide_atomics: second.shader_buffer_int64_atomics & second.shader_shared_int64_atomics == vk::TRUE,
            has_float_atomics: atomics.shader_buffer_float32_atomic_add == vk::TRUE,
            sets_rounding: for_both(floats.shader_rounding_mode_rte_float32, floats.shader_rounding_mode_rte_float64),
            keeps_denormals: for_both(floats.shader_denorm_preserve_float32, floats.shader_denorm_preserve_float64),
            fma: if for_both(fma.2[1], fma.2[2]) { Fma::Promised } else { Fma::Probed },
        };
        let limits = properties.limits;
        let in_subgroups =
            if pins_subgroups { sizes.max_compute_workgroup_subgroups.saturating_mul(subgroup) } else { u32::MAX };
        // A queue that cannot draw runs beside the desktop's work, so it is preferred.
        let computing = (0..).zip(&families).filter(|(_, family)| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
        let (queue_family, family) = computing
            .min_by_key(|(_, family)| {
                (family.timestamp_valid_bits == 0, family.queue_flags.contains(vk::QueueFlags::GRAPHICS))
            })
            .ok_or("it has no queue that computes")?;
        Ok(Self {
            target: GpuTarget {
                name: "vulkan",
                vendor: Vendor::Vulkan(features),
                shared_bytes: limits.max_compute_shared_memory_size as usize,
                subgroup,
                resident_threads: MAX_BLOCK_DIM,
            },
            pins_subgroups,
            disguises: match floats.driver_id {
                vk::DriverId::MESA_LLVMPIPE => Disguises::Lavapipe,
                vk::DriverId::NVIDIA_PROPRIETARY => Disguises::Nvidia,
                _ => Disguises::None,
            },
            max_block_dim: MAX_BLOCK_DIM
                .min(limits.max_compute_work_group_invocations)
                .min(limits.max_compute_work_group_size[0])
                .min(in_subgroups),
            max_groups: limits.max_compute_work_group_count[0],
            max_allocation: subgroups.max_memory_allocation_size.min(sizes.max_buffer_size),
            queue_family,
            timestamps: (family.timestamp_valid_bits, limits.timestamp_period),
            processors: kind(properties.device_type).1,
            extensions,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_lavapipe_is_refused_by_name() {
        let driver =
            |id| vk::PhysicalDeviceVulkan12Properties::default().driver_id(id).driver_info(c"Mesa 22.3.6").unwrap();
        let old = vk::make_api_version(0, 22, 3, 6);
        assert!(
            check_driver(&driver(vk::DriverId::MESA_LLVMPIPE), old).unwrap_err().contains("lavapipe of Mesa 22.3.6")
        );
        assert_eq!(check_driver(&driver(vk::DriverId::MESA_LLVMPIPE), SOUND_LAVAPIPE), Ok(()));
        assert_eq!(check_driver(&driver(vk::DriverId::MESA_RADV), old), Ok(()));
    }

    #[test]
    fn subgroups_are_pinned_to_32_where_the_size_can_vary() {
        let range = |least, most, stages| {
            let sizes =
                vk::PhysicalDeviceVulkan13Properties::default().min_subgroup_size(least).max_subgroup_size(most);
            sizes.required_subgroup_size_stages(stages)
        };
        assert_eq!(subgroup_size(64, &range(32, 64, vk::ShaderStageFlags::COMPUTE)), (32, true));
        assert_eq!(subgroup_size(128, &range(64, 128, vk::ShaderStageFlags::COMPUTE)), (64, true));
        assert_eq!(subgroup_size(8, &range(8, 8, vk::ShaderStageFlags::COMPUTE)), (8, false));
        assert_eq!(subgroup_size(32, &range(4, 32, vk::ShaderStageFlags::empty())), (32, false));
    }
}
