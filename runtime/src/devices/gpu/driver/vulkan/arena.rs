//! Hands out parts of a few large allocations. A Vulkan device may allow as few as 4,096 allocations, and makes each slowly.

use std::collections::BTreeMap;
use std::ops::Range;

use ash::prelude::VkResult;
use ash::vk;
use range_alloc::RangeAllocator;

/// The multiple of bytes at which each part starts, as on other GPUs.
const ALIGNMENT: u64 = 256;
/// The sizes of a block that several parts share. Between these it is a quarter of the blocks so far, so that little is unused.
const SHARED_BYTES: Range<u64> = 1 << 20..256 << 20;

/// One allocation, with a buffer over all of it.
struct Block {
    memory: vk::DeviceMemory,
    buffer: vk::Buffer,
    space: RangeAllocator<u64>,
    /// Where each part ends, by where it starts.
    parts: BTreeMap<u64, u64>,
}

/// The blocks of one kind of memory.
pub(super) struct Arena {
    /// Whether the memory is the host's. Its addresses are then the host's too.
    is_pinned: bool,
    types: vk::PhysicalDeviceMemoryProperties,
    /// The blocks, by their addresses.
    blocks: BTreeMap<u64, Block>,
}

impl Block {
    unsafe fn destroy(self, device: &ash::Device) {
        // SAFETY: no work uses the block, as the caller promises. A null handle is ignored.
        unsafe {
            device.destroy_buffer(self.buffer, None);
            device.free_memory(self.memory, None);
        }
    }
}

impl Arena {
    pub fn new(types: vk::PhysicalDeviceMemoryProperties, is_pinned: bool) -> Self {
        Self { is_pinned, types, blocks: BTreeMap::new() }
    }

    /// Returns the address of a new part.
    pub fn allocate(&mut self, device: &ash::Device, bytes: u64) -> VkResult<u64> {
        let bytes = bytes.max(1).next_multiple_of(ALIGNMENT);
        loop {
            for (&address, block) in &mut self.blocks {
                if let Ok(part) = block.space.allocate_range(bytes) {
                    block.parts.insert(part.start, part.end);
                    return Ok(address + part.start);
                }
            }
            let total: u64 = self.blocks.values().map(|block| block.space.initial_range().end).sum();
            let shared = (total / 4).clamp(SHARED_BYTES.start, SHARED_BYTES.end).next_multiple_of(ALIGNMENT);
            if bytes > shared / 4 || self.add_block(device, shared).is_err() {
                self.add_block(device, bytes)?;
            }
        }
    }

    /// Returns the best of the types of memory whose bits are set in `allowed`.
    fn memory_type(&self, allowed: u32) -> VkResult<u32> {
        use vk::MemoryPropertyFlags as Flags;
        let (needed, liked) = match self.is_pinned {
            true => (Flags::HOST_VISIBLE | Flags::HOST_COHERENT, Flags::HOST_CACHED),
            false => (Flags::DEVICE_LOCAL, Flags::empty()),
        };
        let all = (0..).zip(self.types.memory_types_as_slice());
        let suitable = all.filter(|&(number, own)| allowed >> number & 1 == 1 && own.property_flags.contains(needed));
        suitable
            .min_by_key(|(_, own)| !own.property_flags.contains(liked))
            .map(|(number, _)| number)
            .ok_or(vk::Result::ERROR_FEATURE_NOT_PRESENT)
    }

    fn add_block(&mut self, device: &ash::Device, bytes: u64) -> VkResult<()> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::STORAGE_BUFFER | Usage::SHADER_DEVICE_ADDRESS;
        // SAFETY: each structure is complete, and the memory suits the buffer. A block that fails has had no work.
        unsafe {
            let buffer = device.create_buffer(&vk::BufferCreateInfo::default().size(bytes).usage(usage), None)?;
            let space = RangeAllocator::new(0..bytes);
            let mut block = Block { memory: vk::DeviceMemory::null(), buffer, space, parts: BTreeMap::new() };
            let needs = device.get_buffer_memory_requirements(buffer);
            let address = self.memory_type(needs.memory_type_bits).and_then(|number| {
                let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
                let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(number);
                block.memory = device.allocate_memory(&info.push_next(&mut flags), None)?;
                device.bind_buffer_memory(buffer, block.memory, 0)?;
                if self.is_pinned {
                    let start = device.map_memory(block.memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?;
                    return Ok(start.expose_provenance() as u64);
                }
                Ok(device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer)))
            });
            match address {
                Ok(address) => _ = self.blocks.insert(address, block),
                Err(_) => block.destroy(device),
            }
            address.map(drop)
        }
    }

    /// Returns the buffer that holds an address, and the offset there.
    pub fn locate(&self, address: u64) -> Option<(vk::Buffer, u64)> {
        let (start, block) = self.blocks.range(..=address).next_back()?;
        Some((block.buffer, address - start)).filter(|own| own.1 < block.space.initial_range().end)
    }

    /// Frees a part. If that empties its block, it calls `finish` and then frees the block.
    ///
    /// # Safety
    /// `finish` must wait for all work that uses the part.
    pub unsafe fn free(&mut self, device: &ash::Device, address: u64, finish: impl FnOnce()) {
        let Some((&start, block)) = self.blocks.range_mut(..=address).next_back() else { return };
        if let Some(end) = block.parts.remove(&(address - start)) {
            block.space.free_range(address - start..end);
        }
        if block.parts.is_empty() {
            finish();
            // SAFETY: as the caller promises.
            self.blocks.remove(&start).into_iter().for_each(|block| unsafe { block.destroy(device) });
        }
    }

    /// Frees every block. No work may use any.
    pub unsafe fn destroy(&mut self, device: &ash::Device) {
        // SAFETY: as the caller promises.
        std::mem::take(&mut self.blocks).into_values().for_each(|block| unsafe { block.destroy(device) });
    }
}
