//! Loads shaders, makes a pipeline of each, and dispatches those. [`Shader`] says what their push constants hold.

use std::ffi::c_void;
use std::sync::OnceLock;

use ash::prelude::VkResult;
use ash::vk;
use quadrille_ir::limits::COMPILER_STACK_BYTES;
use quadrille_targets::{Disguises, Shader, Shaders};
use smallvec::SmallVec;

use super::super::calls::Calls;
use super::{Gpu, LaunchConfig};
use crate::base::{Error, Result};

/// The most bytes that one command can write to a buffer.
const UPDATE_BYTES: usize = 1 << 16;

/// Lavapipe ignores the condition of a branch that lies more than 80 deep. A stage and an operation add a few levels of their own.
const LAVAPIPE_DEPTH: usize = 72;

/// A kernel's shaders.
pub(super) struct Module {
    /// Each shader, and its pipeline once that has been asked for.
    stages: Vec<(Shader, OnceLock<Pipeline>)>,
    /// The device memory that holds the tables. The parameters that are not among the push constants follow them.
    memory: Option<u64>,
    table_bytes: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Pipeline {
    handle: vk::Pipeline,
    /// The addresses of the tables, and of the room for parameters. Launches run one after another, so they can share that.
    tables: u64,
    params: u64,
}

/// Creates the layout that all pipelines share.
pub(super) fn create_layout(device: &ash::Device) -> VkResult<vk::PipelineLayout> {
    let range = [vk::PushConstantRange::default()
        .stage_flags(vk::ShaderStageFlags::COMPUTE)
        .size(8 * Shader::PUSH_WORDS as u32)];
    // SAFETY: every device has that many push constants.
    unsafe {
        device.create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&range), None)
    }
}

impl Gpu {
    /// Writes commands that store whole words in a buffer. The data travels in the commands themselves.
    unsafe fn update(&self, commands: vk::CommandBuffer, (buffer, offset): (vk::Buffer, u64), bytes: &[u8]) {
        for (part, offset) in bytes.chunks(UPDATE_BYTES).zip((offset..).step_by(UPDATE_BYTES)) {
            // SAFETY: the caller is recording the commands, and vouches that the buffer has room.
            unsafe { self.device.cmd_update_buffer(commands, buffer, offset, part) };
        }
    }

    pub(super) fn load_module(&self, code: &[u8]) -> Result<Module> {
        let damaged = || Error::Internal { message: "a kernel's shaders cannot be decoded".to_owned() };
        let Shaders { stages, tables } = Shaders::decode(code).ok_or_else(damaged)?;
        let later = stages.iter().map(|shader| shader.params - Shader::pushed(shader.params)).max().unwrap_or(0);
        let bytes = tables.len() + 8 * later;
        let allocate = || self.allocate(bytes)?.ok_or_else(|| Error::out_of_memory(&self.name, bytes));
        let memory = (bytes > 0).then(allocate).transpose()?;
        if let Some(address) = memory.filter(|_| !tables.is_empty()) {
            let place = self.on_device(address)?;
            // SAFETY: the memory has room for the tables.
            self.enqueue(|commands| unsafe { self.update(commands, place, &tables) })?;
        }
        let stages = stages.into_iter().map(|shader| (shader, OnceLock::new())).collect();
        Ok(Module { stages, memory, table_bytes: tables.len() as u64 })
    }

    /// Destroys a module. No launch of it may be pending.
    pub(super) unsafe fn unload(&self, module: Module) -> Result<()> {
        for pipeline in module.stages.iter().filter_map(|(_, pipeline)| pipeline.get()) {
            // SAFETY: as the caller promises.
            unsafe { self.device.destroy_pipeline(pipeline.handle, None) };
        }
        // SAFETY: as the caller promises.
        module.memory.map_or(Ok(()), |address| unsafe { self.free(address) })
    }

    /// Returns the pipeline of the shader `name`, which this makes if need be. A module's pipelines are made by one thread.
    pub(super) fn pipeline<'m>(&self, module: &'m Module, name: &str) -> Result<&'m Pipeline> {
        let missing = || Error::Internal { message: format!("there is no shader `{name}`") };
        let (shader, place) = module.stages.iter().find(|(shader, _)| shader.symbol == name).ok_or_else(missing)?;
        if let Some(pipeline) = place.get() {
            return Ok(pipeline);
        }
        if self.offer.disguises == Disguises::Lavapipe && shader.depth > LAVAPIPE_DEPTH {
            return Err(Error::invalid(format!(
                "`{name}` nests branches and loops {} deep, and lavapipe gives wrong results beyond {LAVAPIPE_DEPTH}: \
                 replace a long `match` or `else if` chain by a table, or use another driver",
                shader.depth
            )));
        }
        // A driver's compiler recurses as deep as the shader nests.
        let handle = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
            let running = thread.spawn_scoped(scope, || self.compile(shader)).ok();
            running.and_then(|running| running.join().ok()).unwrap_or(Err(vk::Result::ERROR_OUT_OF_HOST_MEMORY))
        });
        if self.offer.disguises == Disguises::Nvidia && handle == Err(vk::Result::ERROR_UNKNOWN) {
            return Err(Error::invalid(format!(
                "NVIDIA's Vulkan driver cannot compile `{name}`, as happens with large local arrays and with large \
                 derivatives: use the device `cuda`"
            )));
        }
        let handle = self.checked("compiling a shader", handle)?;
        let tables = module.memory.unwrap_or(0);
        Ok(place.get_or_init(|| Pipeline { handle, tables, params: tables + module.table_bytes }))
    }

    fn compile(&self, shader: &Shader) -> VkResult<vk::Pipeline> {
        // SAFETY: the compiler has made the shader for the features that the device has enabled.
        unsafe {
            let module =
                self.device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&shader.words), None)?;
            let mut size = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default()
                .required_subgroup_size(self.offer.target.subgroup);
            let entry = [vk::SpecializationMapEntry { constant_id: Shader::DISGUISES, offset: 0, size: 4 }];
            let value = (self.offer.disguises as u32).to_ne_bytes();
            let constants = vk::SpecializationInfo::default().map_entries(&entry).data(&value);
            let mut stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .specialization_info(&constants)
                .name(c"main");
            if shader.uses_subgroups {
                stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
            }
            if shader.uses_subgroups && self.offer.pins_subgroups {
                stage = stage.push_next(&mut size);
            }
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout);
            let made = self.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            self.device.destroy_shader_module(module, None);
            made.map(|made| made[0]).map_err(|(_, error)| error)
        }
    }

    /// Enqueues a launch, as several dispatches if the device takes fewer groups in one.
    ///
    /// # Safety
    /// As for [`Calls::launch`].
    pub(super) unsafe fn dispatch(
        &self,
        pipeline: Pipeline,
        config: LaunchConfig,
        params: &[*mut c_void],
    ) -> Result<()> {
        // SAFETY: each leads to a word, as the caller promises.
        let words: SmallVec<[u64; 64]> = params.iter().map(|param| unsafe { param.cast::<u64>().read() }).collect();
        let (direct, later) = words.split_at(Shader::pushed(words.len()));
        let mut pushed = [pipeline.params; Shader::PUSH_WORDS];
        pushed[1] = pipeline.tables;
        pushed[Shader::FIRST_PARAM..][..direct.len()].copy_from_slice(direct);
        let room = (!later.is_empty()).then(|| self.on_device(pipeline.params)).transpose()?;
        let Self { device, layout, offer, .. } = self;
        // SAFETY: as the caller promises, and the module has room for the later parameters.
        self.enqueue(|commands| unsafe {
            if let Some(room) = room {
                self.update(commands, room, bytemuck::cast_slice(later));
                self.queue.barrier(commands);
            }
            device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipeline.handle);
            for first in (0..config.groups).step_by(offer.max_groups as usize) {
                pushed[0] = u64::from(config.threads) << 32 | u64::from(first);
                device.cmd_push_constants(
                    commands,
                    *layout,
                    vk::ShaderStageFlags::COMPUTE,
                    0,
                    bytemuck::cast_slice(&pushed),
                );
                device.cmd_dispatch(commands, (config.groups - first).min(offer.max_groups), 1, 1);
            }
        })
        .map(drop)
    }
}
